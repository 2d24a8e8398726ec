#include "galmap/core/units.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "galmap/core/memory.h"

enum dimension {
    MASS,
    LENGTH,
    TIME,
    LITTLE_H,
    COMOVING, /* lengths that are explicitly comoving or physical */
    PHYSICAL,
    DIMENSION_COUNT,
};

constexpr int MAX_DEPTH = 8;
constexpr int MAX_EXPONENT = 40;

/* A scale in Msun, kpc and s, with the exponent of each dimension. */
struct scaled_dimensions {
    double scale;
    int exponent[DIMENSION_COUNT];
};

#define KM_IN_KPC 3.240779289e-17
#define YEAR_IN_S 3.15576e7
#define MSUN_IN_G 1.98841e33
#define MPC_IN_CM 3.0856775814913673e24

/* astropy parses these symbols, apart from h. */
const struct unit_info *unit_get_info(enum unit unit)
{
    static const struct unit_info units[] = {
        [UNIT_NONE] = {"", 1},
        [UNIT_DEX] = {"dex", 1},
        [UNIT_MAG] = {"mag", 1},
        [UNIT_MSUN] = {"Msun", MSUN_IN_G},
        [UNIT_MSUN_PER_YEAR] = {"Msun/yr", MSUN_IN_G / YEAR_IN_S},
        [UNIT_PER_YEAR] = {"1/yr", 1 / YEAR_IN_S},
        [UNIT_YEAR] = {"yr", YEAR_IN_S},
        [UNIT_KM_PER_S] = {"km/s", 1e5},
        [UNIT_KPC_KM_PER_S] = {"kpc km/s", MPC_IN_CM * 1e2},
        [UNIT_COMOVING_MPC_PER_H] = {"Mpc/h", MPC_IN_CM, -1, 1},
        [UNIT_MSUN_PER_MPC] = {"Msun/Mpc", MSUN_IN_G / MPC_IN_CM, 0, -1},
        [UNIT_MSUN_PER_CUBIC_MPC] = {"Msun/Mpc^3", MSUN_IN_G / (MPC_IN_CM * MPC_IN_CM * MPC_IN_CM),
                                     0, -3},
        [UNIT_ANGSTROM] = {"Angstrom", 1e-8},
        [UNIT_MICROJANSKY] = {"uJy", 1e-29},
        [UNIT_SECOND] = {"s", 1},
        [UNIT_DEGREE] = {"deg", M_PI / 180},
    };
    return &units[unit];
}

bool unit_find_by_symbol(const char *symbol, enum unit *unit)
{
    for (enum unit candidate = 0; candidate < UNIT_COUNT; candidate++)
        if (!strcmp(unit_get_info(candidate)->symbol, symbol)) {
            *unit = candidate;
            return true;
        }
    return false;
}

#define CM_IN_KPC (KM_IN_KPC * 1e-5)
#define ERG (CM_IN_KPC * CM_IN_KPC / MSUN_IN_G)
#define JANSKY (1e-23 / MSUN_IN_G)
#define MAGGY (3630.780547701 * JANSKY)
#define FLUX_DENSITY {[MASS] = 1, [TIME] = -2}

/* An exact match is preferred to one that ignores case, as for mJy and MJy. */
static const struct {
    const char *names; /* separated by spaces */
    struct scaled_dimensions unit;
} known_units[] = {
    {"Msun M_sun Msol solMass", {1, {[MASS] = 1}}},
    {"g", {1 / MSUN_IN_G, {[MASS] = 1}}},
    {"kg", {1e3 / MSUN_IN_G, {[MASS] = 1}}},
    {"pc", {1e-3, {[LENGTH] = 1}}},
    {"kpc", {1, {[LENGTH] = 1}}},
    {"Mpc", {1e3, {[LENGTH] = 1}}},
    {"Gpc", {1e6, {[LENGTH] = 1}}},
    {"ckpc", {1, {[LENGTH] = 1, [COMOVING] = 1}}},
    {"cMpc", {1e3, {[LENGTH] = 1, [COMOVING] = 1}}},
    {"pkpc", {1, {[LENGTH] = 1, [PHYSICAL] = 1}}},
    {"pMpc", {1e3, {[LENGTH] = 1, [PHYSICAL] = 1}}},
    {"km", {KM_IN_KPC, {[LENGTH] = 1}}},
    {"m", {KM_IN_KPC * 1e-3, {[LENGTH] = 1}}},
    {"cm", {CM_IN_KPC, {[LENGTH] = 1}}},
    {"mm", {CM_IN_KPC * 1e-1, {[LENGTH] = 1}}},
    {"um \u00b5m \u03bcm micron microns", {CM_IN_KPC * 1e-4, {[LENGTH] = 1}}},
    {"nm", {CM_IN_KPC * 1e-7, {[LENGTH] = 1}}},
    {"Angstrom Angstroms AA A", {CM_IN_KPC * 1e-8, {[LENGTH] = 1}}},
    {"s", {1, {[TIME] = 1}}},
    {"Hz", {1, {[TIME] = -1}}},
    {"yr year years", {YEAR_IN_S, {[TIME] = 1}}},
    {"Myr", {YEAR_IN_S * 1e6, {[TIME] = 1}}},
    {"Gyr", {YEAR_IN_S * 1e9, {[TIME] = 1}}},
    {"erg ergs", {ERG, {[MASS] = 1, [LENGTH] = 2, [TIME] = -2}}},
    {"W", {ERG * 1e7, {[MASS] = 1, [LENGTH] = 2, [TIME] = -3}}},
    {"nJy nanoJy nanojansky", {JANSKY * 1e-9, FLUX_DENSITY}},
    {"uJy \u00b5Jy \u03bcJy muJy microJy microjansky", {JANSKY * 1e-6, FLUX_DENSITY}},
    {"mJy milliJy millijansky", {JANSKY * 1e-3, FLUX_DENSITY}},
    {"Jy jansky", {JANSKY, FLUX_DENSITY}},
    {"MJy", {JANSKY * 1e6, FLUX_DENSITY}},
    {"mgy maggy maggies", {MAGGY, FLUX_DENSITY}},
    {"nmgy nanomaggy nanomaggie nanomaggies", {MAGGY * 1e-9, FLUX_DENSITY}},
    {"h littleh", {1, {[LITTLE_H] = 1}}},
    {"mag", {1, {}}},
};

static const char *const canonical_units[] = {
    [UNIT_NONE] = "1",
    [UNIT_MAG] = "mag",
    [UNIT_MSUN] = "Msun",
    [UNIT_MSUN_PER_YEAR] = "Msun/yr",
    [UNIT_KM_PER_S] = "km/s",
    [UNIT_KPC_KM_PER_S] = "pkpc km/s",
    [UNIT_COMOVING_MPC_PER_H] = "cMpc/h",
    [UNIT_MSUN_PER_MPC] = "Msun/cMpc",
    [UNIT_MSUN_PER_CUBIC_MPC] = "Msun/cMpc^3",
    [UNIT_YEAR] = "yr",
    [UNIT_ANGSTROM] = "Angstrom",
    [UNIT_MICROJANSKY] = "uJy",
};

typedef int string_comparator(const char *, const char *, size_t);

/* Whether the first `length` bytes of `word` are one of the space-separated `names`. */
static bool contains_word(const char *names, const char *word, size_t length,
                          string_comparator *compare)
{
    for (; *names; names += strspn(names, " ")) {
        const size_t name_length = strcspn(names, " ");
        if (name_length == length && compare(names, word, length) == 0)
            return true;
        names += name_length;
    }
    return false;
}

static bool find_unit(const char *word, size_t length, string_comparator *compare,
                      struct scaled_dimensions *unit)
{
    for (size_t i = 0; i < COUNT_OF(known_units); i++)
        if (contains_word(known_units[i].names, word, length, compare)) {
            *unit = known_units[i].unit;
            return true;
        }
    return false;
}

static bool parse_product(const char **cursor, int depth, struct scaled_dimensions *product);

/* A number, a name, or a product in parentheses. */
static bool parse_term(const char **cursor, int depth, struct scaled_dimensions *term)
{
    if (**cursor == '(') {
        ++*cursor;
        return depth < MAX_DEPTH && parse_product(cursor, depth + 1, term) && *(*cursor)++ == ')';
    }
    if (isdigit((unsigned char)**cursor) || **cursor == '.') {
        char *end;
        *term = (struct scaled_dimensions){strtod(*cursor, &end), {}};
        *cursor = end;
        return term->scale > 0;
    }
    size_t length = 0;
    while (isalpha((unsigned char)(*cursor)[length]) || (*cursor)[length] == '_' ||
           !isascii((*cursor)[length]))
        length++;
    const char *word = *cursor;
    *cursor += length;
    return find_unit(word, length, strncmp, term) || find_unit(word, length, strncasecmp, term);
}

/* The optional integer power after a term: ^2, **2, **(-2), or as in FITS, 2 or -2. */
static bool parse_power(const char **cursor, long *power)
{
    const size_t operator_length = **cursor == '^' ? 1 : strncmp(*cursor, "**", 2) == 0 ? 2 : 0;
    *power = 1;
    if (operator_length == 0 && !isdigit((unsigned char)(*cursor)[strspn(*cursor, "+-")]))
        return true;
    const bool is_bracketed = (*cursor)[operator_length] == '(';
    const char *digits = *cursor + operator_length + is_bracketed;
    char *end;
    *power = strtol(digits, &end, 10);
    if (end == digits || (*end == '.' && isdigit((unsigned char)end[1])) ||
        (is_bracketed && *end != ')'))
        return false;
    *cursor = end + is_bracketed;
    return *power >= -MAX_EXPONENT && *power <= MAX_EXPONENT;
}

/* Terms with optional powers; a slash inverts the one term after it. */
static bool parse_product(const char **cursor, int depth, struct scaled_dimensions *product)
{
    *product = (struct scaled_dimensions){1, {}};
    for (*cursor += strspn(*cursor, " *"); **cursor && **cursor != ')';
         *cursor += strspn(*cursor, " *")) {
        long exponent = 1, power;
        if (**cursor == '/') {
            exponent = -1;
            *cursor += 1 + strspn(*cursor + 1, " ");
        } else if (**cursor == '.' && isalpha((unsigned char)(*cursor)[1])) {
            ++*cursor;
        }
        struct scaled_dimensions term;
        if (!parse_term(cursor, depth, &term) || !parse_power(cursor, &power))
            return false;
        exponent *= power;
        product->scale *= pow(term.scale, (double)exponent);
        for (int d = 0; d < DIMENSION_COUNT; d++) {
            product->exponent[d] += (int)exponent * term.exponent[d];
            if (abs(product->exponent[d]) > MAX_EXPONENT)
                return false;
        }
    }
    return isnormal(product->scale);
}

static bool parse_unit(const char *text, struct scaled_dimensions *unit)
{
    return parse_product(&text, 0, unit) && !*text;
}

static size_t get_logarithm_prefix_length(const char *text)
{
    if (strncasecmp(text, "log10", 5) == 0)
        return 5;
    return strncasecmp(text, "log(", 4) == 0 || strncasecmp(text, "dex(", 4) == 0 ? 3 : 0;
}

bool unit_is_recognised(const char *text)
{
    return parse_unit(text + get_logarithm_prefix_length(text), &(struct scaled_dimensions){});
}

bool unit_is_blank(const char *text)
{
    return !text || !text[strspn(text, " -")] ||
           contains_word("none null unitless dimensionless n/a", text, strlen(text), strncasecmp);
}

bool unit_is_magnitude(const char *text)
{
    return strcasestr(text, "mag") && !strcasestr(text, "magg");
}

bool unit_parse_conversion(const char *text, enum unit unit, struct unit_conversion *conversion,
                           struct error *error)
{
    struct scaled_dimensions source, target;
    if ((size_t)unit >= COUNT_OF(canonical_units) || !canonical_units[unit] ||
        !parse_unit(canonical_units[unit], &target))
        fatal("no conversion to unit %d", (int)unit);

    const size_t prefix_length = get_logarithm_prefix_length(text);
    if (!parse_unit(text + prefix_length, &source))
        return error_set(error,
                         "cannot read the unit '%s'; write it like 1e10 Msun/h, ckpc/h, km/s, "
                         "Msun/Gyr or log10(Msun)",
                         text);
    if (memcmp(source.exponent, target.exponent, LITTLE_H * sizeof *source.exponent) != 0)
        return error_set(error, "the unit '%s' cannot be converted to %s", text,
                         canonical_units[unit]);

    *conversion = (struct unit_conversion){
        .is_logarithmic = prefix_length > 0,
        .factor = source.scale / target.scale,
        .h_exponent = source.exponent[LITTLE_H] - target.exponent[LITTLE_H],
        .a_exponent =
            target.exponent[COMOVING] ? -source.exponent[PHYSICAL] : source.exponent[COMOVING],
    };
    return true;
}
