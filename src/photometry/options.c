#include "options_private.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "galmap/core/log.h"
#include "galmap/core/memory.h"
#include "galmap/core/string.h"

static const char *const unit_names[] = {"nJy", "uJy", "mJy", "Jy", "cgs", "AB", nullptr};

static const struct param unit_params[] = {
    {"name", PARAM_CHOICE, offsetof(struct photometry_unit, name),
     "The unit's name. `cgs` is erg/s/cm2/Hz, and `AB` is AB magnitudes", .choices = unit_names},
    {"zero_point", PARAM_DOUBLE, offsetof(struct photometry_unit, zero_point),
     "The AB magnitude that corresponds to a flux of 1; replaces `name`", .min = -60, .max = 60},
    {},
};
static const struct param_block unit_block = {unit_params, sizeof(struct photometry_unit),
                                              .positional_count = 1};

#define OFFSET(field) offsetof(struct photometry_band_options, field)
static const struct param band_params[] = {
    {"flux", PARAM_STRING, OFFSET(flux_column), "The column of flux or magnitude",
     .is_required = true},
    {"error", PARAM_STRING, OFFSET(error_column), "The column of errors", .is_required = true},
    {"limit", PARAM_STRING, OFFSET(limit_column),
     "A column that is positive where the flux is an upper limit"},
    {"factor", PARAM_DOUBLE, OFFSET(factor), "Zero-point correction that multiplies flux and error",
     "1", .min = 1e-3, .max = 1e3},
    {"offset", PARAM_DOUBLE, OFFSET(offset), "Zero-point correction that is added to the magnitude",
     "0", "mag", .min = -7.5, .max = 7.5},
    {"milky_way", PARAM_DOUBLE, OFFSET(milky_way),
     "Galactic extinction in this band per unit E(B-V); by default computed from the filter curve",
     .unit = "mag", .max = 100},
    {"unit", PARAM_OPTIONAL_BLOCK, OFFSET(unit), "Overrides the catalogue's unit for this band",
     .block = &unit_block},
    {},
};
static const struct param_block band_block = {band_params, sizeof(struct photometry_band_options),
                                              .positional_count = 2};
#undef OFFSET

#define OFFSET(field) offsetof(struct photometry_redshift_options, field)
static const struct param redshift_params[] = {
    {"column", PARAM_STRING, OFFSET(column),
     "The column of redshift. A value that is not positive means unknown", .is_required = true},
    {"error", PARAM_STRING, OFFSET(error_column),
     "The column of the redshift's standard deviation, which makes the redshift a Gaussian prior"},
    {"path", PARAM_INPUT_LIST, OFFSET(paths),
     "A second table that has `column` and `error`; its rows are matched by id"},
    {"id", PARAM_STRING, OFFSET(id_column),
     "The second table's column of ids; by default the same name as in the photometry"},
    {},
};
static const struct param_block redshift_block = {
    redshift_params, sizeof(struct photometry_redshift_options), .positional_count = 1};
#undef OFFSET

static const char *const aperture_kind_names[] = {"magnitude", "factor", nullptr};

#define OFFSET(field) offsetof(struct photometry_aperture_options, field)
static const struct param aperture_params[] = {
    {"column", PARAM_STRING, OFFSET(column), "The column of aperture-to-total corrections",
     .is_required = true},
    {"kind", PARAM_CHOICE, OFFSET(kind),
     "`magnitude` adds the correction to the magnitude; `factor` multiplies the flux by it",
     .is_required = true, .choices = aperture_kind_names},
    {"bands", PARAM_STRING_LIST, OFFSET(band_names), "The bands to correct; by default all"},
    {},
};
static const struct param_block aperture_block = {aperture_params,
                                                  sizeof(struct photometry_aperture_options)};
#undef OFFSET

static const char *const error_kind_names[] = {"sigma", "inverse_variance", nullptr};

#define OFFSET(field) offsetof(struct photometry_options, field)
static const struct param params[] = {
    {"path", PARAM_INPUT_LIST, OFFSET(paths), "The catalogue, in one or more files",
     .is_required = true},
    {"hdu", PARAM_STRING, OFFSET(hdu),
     "Which table of a FITS file to read: its number (the primary HDU is 0), its name, or `all`"},
    {"id", PARAM_STRING, OFFSET(id_column),
     "The column of ids or names; by default `id` if it exists. `none` numbers the rows from 0"},
    {"id_is_text", PARAM_BOOL, OFFSET(is_id_text),
     "Keep the ids as text even if they look like integers, so that 007 does not become 7",
     "false"},
    {"carry", PARAM_STRING_LIST, OFFSET(carried_columns),
     "Columns to copy to the output, such as RA and Dec"},
    {"redshift", PARAM_OPTIONAL_BLOCK, OFFSET(redshift),
     "Known redshifts; by default redshifts are fitted", .block = &redshift_block},
    {"unit", PARAM_OPTIONAL_BLOCK, OFFSET(unit),
     "The unit of fluxes and errors, as in `uJy` or `{zero_point: 25}`; required unless the files "
     "state it",
     .block = &unit_block},
    {"ignore_file_units", PARAM_BOOL, OFFSET(ignores_file_units),
     "Ignore the units that the files state; use this if they are wrong", "false"},
    {"bands", PARAM_NAMED_BLOCKS, OFFSET(bands),
     "The columns of each band, under the library's name for it, as in `{u: [f_u, e_u]}`",
     .is_required = true, .block = &band_block},
    {"error_kind", PARAM_CHOICE, OFFSET(error_kind), "What the bands' error columns contain",
     "sigma", .choices = error_kind_names},
    {"aperture", PARAM_OPTIONAL_BLOCK, OFFSET(aperture), "An aperture correction per object",
     .block = &aperture_block},
    {"milky_way", PARAM_STRING, OFFSET(ebv_column),
     "The column of Galactic E(B-V), in mag; the fluxes are corrected for this reddening"},
    {"negative_error_is_limit", PARAM_BOOL, OFFSET(negative_error_is_limit),
     "Treat a valid flux with a negative error as an upper limit, instead of as a missing band",
     "false"},
    {"limit_sigma", PARAM_DOUBLE, OFFSET(limit_sigma),
     "The significance of an upper limit that has no positive error; 3 means a 3-sigma limit", "3",
     .min = 0.1, .max = 1000},
    {"depth_sigma", PARAM_DOUBLE, OFFSET(depth_sigma),
     "For a non-detection written as magnitude 99, with the depth in the error column: the "
     "significance of that depth, in sigma",
     "1", .min = 0.1, .max = 1000},
    {},
};
const struct param_block photometry_block = {params, sizeof(struct photometry_options)};

double photometry_get_unit_scale(const struct photometry_unit *unit)
{
    static const double scales[] = {[PHOTOMETRY_UNIT_NANOJANSKY] = 1e-3,
                                    [PHOTOMETRY_UNIT_MICROJANSKY] = 1,
                                    [PHOTOMETRY_UNIT_MILLIJANSKY] = 1e3,
                                    [PHOTOMETRY_UNIT_JANSKY] = 1e6,
                                    [PHOTOMETRY_UNIT_CGS] = 1e29};
    if (unit->name != PHOTOMETRY_UNIT_UNSPECIFIED && unit->name != PHOTOMETRY_UNIT_AB)
        return scales[unit->name];
    double zero_point = unit->name == PHOTOMETRY_UNIT_AB ? 0 : unit->zero_point;
    return exp10(0.4 * (PHOTOMETRY_MICROJANSKY_ZERO_POINT - zero_point));
}

char *photometry_format_unit(const struct photometry_unit *unit)
{
    return unit->name != PHOTOMETRY_UNIT_UNSPECIFIED
               ? string_format("%s", unit_names[unit->name])
               : string_format("{zero_point: %g}", unit->zero_point);
}

static bool check_unit(const struct context *context, struct photometry_unit *const *field,
                       struct error *error)
{
    const struct photometry_unit *unit = *field;
    if (unit && (unit->name != PHOTOMETRY_UNIT_UNSPECIFIED) == !isnan(unit->zero_point))
        return param_set_error(context->settings, field, error,
                               "specify either a unit name or {zero_point: ...}");
    return true;
}

/* As in FLUX_IVAR_G or psfFluxIvar. */
static bool is_inverse_variance_name(const char *column)
{
    const char *match = strcasestr(column, "ivar");
    return match && !isalpha((unsigned char)match[strlen("ivar")]);
}

static bool check_band(const struct context *context, const struct photometry_options *options,
                       size_t index, struct error *error)
{
    const struct photometry_band_options *bands = options->bands.items, *band = &bands[index];
    if (!check_unit(context, &band->unit, error))
        return false;
    if (!isnan(band->milky_way) && !options->ebv_column)
        return param_set_error(context->settings, &band->milky_way, error,
                               "requires photometry.milky_way, the column of E(B-V)");
    if (is_inverse_variance_name(band->error_column) &&
        !param_is_specified(context->settings, &options->error_kind))
        return param_set_error(context->settings, &band->error_column, error,
                               "the name `%s` indicates an inverse variance; set "
                               "photometry.error_kind to inverse_variance, or else to sigma",
                               band->error_column);
    for (size_t i = 0; i <= index; i++)
        if (strcmp(band->flux_column, bands[i].error_column) == 0 ||
            (i < index && strcmp(band->flux_column, bands[i].flux_column) == 0))
            return param_set_error(context->settings, &band->flux_column, error,
                                   "the column `%s` is specified twice", band->flux_column);
    return true;
}

static bool check_aperture_bands(const struct context *context,
                                 const struct photometry_options *options, struct error *error)
{
    const struct string_list known_names = photometry_get_band_names(options);
    const struct string_list *names = &options->aperture->band_names;
    for (size_t i = 0; i < names->count; i++)
        if (!string_list_contains(&known_names, names->items[i]))
            return param_set_error(
                context->settings, names, error,
                "`%s` is not one of the photometry's bands; the nearest name is `%s`",
                names->items[i],
                string_find_nearest(names->items[i], known_names.items, known_names.count));
    return true;
}

bool photometry_check_options(const struct context *context,
                              const struct photometry_options *options, struct error *error)
{
    const struct block_list *bands = &options->bands;
    if (bands->count < 1 || bands->count > PHOTOMETRY_MAX_BANDS)
        return param_set_error(context->settings, bands, error,
                               "%zu bands are specified, but between 1 and %d are required",
                               bands->count, PHOTOMETRY_MAX_BANDS);
    if (!check_unit(context, &options->unit, error))
        return false;
    for (size_t i = 0; i < bands->count; i++)
        if (!check_band(context, options, i, error))
            return false;
    const struct photometry_redshift_options *redshift = options->redshift;
    if (redshift && redshift->id_column && redshift->paths.count == 0)
        return param_set_error(context->settings, &redshift->id_column, error,
                               "applies only to a second table; specify its `path`");
    return !options->aperture || check_aperture_bands(context, options, error);
}

bool photometry_has_redshift(const struct photometry_options *options)
{
    return options->redshift;
}

bool photometry_has_redshift_error(const struct photometry_options *options)
{
    return options->redshift && options->redshift->error_column;
}

bool photometry_has_redshift_table(const struct photometry_options *options)
{
    return options->redshift && options->redshift->paths.count > 0;
}

struct string_list photometry_get_band_names(const struct photometry_options *options)
{
    return (struct string_list){options->bands.count, options->bands.names};
}

struct string_list photometry_get_paths(const struct photometry_options *options)
{
    return options->paths;
}

void photometry_warn_if_mass_is_implausible(const struct context *context,
                                            const struct photometry_options *options,
                                            double mean_log_mass)
{
    /* This range includes surveys of dwarfs and of the brightest galaxies. */
    constexpr double MIN_LOG_MASS = 7;
    constexpr double MAX_LOG_MASS = 11.9;
    if (!(mean_log_mass < MIN_LOG_MASS || mean_log_mass > MAX_LOG_MASS))
        return;
    AUTO_FREE char *unit_text = options->unit ? photometry_format_unit(options->unit) : nullptr;
    log_warning(context,
                "the typical stellar mass is 10^%.1f Msun, which is implausibly %s for galaxies; "
                "check that the catalogue's flux unit is %s%s%s",
                mean_log_mass, mean_log_mass < MIN_LOG_MASS ? "low" : "high",
                unit_text ? "`unit: " : "the one that its files state", unit_text ? unit_text : "",
                unit_text ? "`" : "");
}
