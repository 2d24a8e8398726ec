/* The units of galmap's columns, and conversion to them from the units that users write. */
#pragma once

#include "galmap/core/error.h"

enum unit {
    UNIT_NONE,
    UNIT_DEX, /* a base-10 logarithm; the description names its argument */
    UNIT_MAG,
    UNIT_MSUN,
    UNIT_MSUN_PER_YEAR,
    UNIT_PER_YEAR,
    UNIT_YEAR,
    UNIT_KM_PER_S,
    UNIT_KPC_KM_PER_S, /* physical */
    UNIT_COMOVING_MPC_PER_H,
    UNIT_MSUN_PER_MPC,       /* comoving */
    UNIT_MSUN_PER_CUBIC_MPC, /* comoving */
    UNIT_ANGSTROM,
    UNIT_MICROJANSKY,
    UNIT_SECOND,
    UNIT_DEGREE,
    UNIT_COUNT,
};

/* value * cgs_factor * h^h_exponent * a^a_exponent is physical, in cgs. */
struct unit_info {
    const char *symbol;
    double cgs_factor;
    int h_exponent, a_exponent;
};

const struct unit_info *unit_get_info(enum unit unit);

/* Returns false if no unit has this symbol. */
bool unit_find_by_symbol(const char *symbol, enum unit *unit);

struct unit_conversion {
    bool is_logarithmic; /* raise ten to the value first */
    double factor;
    int h_exponent, a_exponent; /* further powers of h and of the scale factor in `factor` */
};

/* Finds the conversion from the unit `text`, such as "1e10 Msun/h", "ckpc/h", "(kpc/h) km/s" or
 * "log10(Msun)", to `unit`. The syntaxes of FITS and CDS, such as "km s-1", are accepted. A length
 * that is marked neither comoving (ckpc) nor physical (pkpc) is of the same kind as in `unit`. */
bool unit_parse_conversion(const char *text, enum unit unit, struct unit_conversion *conversion,
                           struct error *error);

/* Whether `text` is a unit that unit_parse_conversion can parse, of any dimension. */
bool unit_is_recognised(const char *text);

/* Whether `text` is nullptr, empty, or a file's placeholder for no unit, such as "---". */
bool unit_is_blank(const char *text);

/* Whether `text` is a spelling of magnitudes, such as "mag", "mag(AB)" or "ABmag". */
bool unit_is_magnitude(const char *text);
