#include "band_unit.h"

#include <math.h>
#include <strings.h>

#include "galmap/core/string.h"

/* Relative. A zero point that is rounded to 0.01 mag is within it. */
constexpr double UNIT_TOLERANCE = 5e-3;

enum file_unit_kind {
    FILE_UNIT_UNKNOWN, /* absent, or uncalibrated like `count` */
    FILE_UNIT_FLUX,
    FILE_UNIT_INVERSE_SQUARED_FLUX,
    FILE_UNIT_MAGNITUDE, /* of an unstated system */
    FILE_UNIT_AB_MAGNITUDE,
    FILE_UNIT_UNSUPPORTED, /* such as a flux per wavelength, or Vega magnitudes */
};

struct file_unit {
    const char *column, *text;
    enum file_unit_kind kind;
    double scale; /* uJy */
};

static bool parse_flux_unit(const char *text, double *scale)
{
    struct unit_conversion conversion;
    if (!unit_parse_conversion(text, UNIT_MICROJANSKY, &conversion, &(struct error){}) ||
        conversion.is_logarithmic || conversion.h_exponent != 0)
        return false;
    *scale = conversion.factor;
    return true;
}

static enum file_unit_kind classify_unit(const char *text, double *scale)
{
    if (unit_is_blank(text))
        return FILE_UNIT_UNKNOWN;
    if (unit_is_magnitude(text)) {
        if (strcasestr(text, "vega") || strstr(text, "ST") || strstr(text, "Jy"))
            return FILE_UNIT_UNSUPPORTED;
        return strstr(text, "AB") || strcasecmp(text, "abmag") == 0 ? FILE_UNIT_AB_MAGNITUDE
                                                                    : FILE_UNIT_MAGNITUDE;
    }
    if (parse_flux_unit(text, scale))
        return FILE_UNIT_FLUX;
    AUTO_FREE char *product = string_format("(%s) uJy^3", text);
    if (parse_flux_unit(product, scale)) {
        *scale = 1 / sqrt(*scale);
        return FILE_UNIT_INVERSE_SQUARED_FLUX;
    }
    /* A unit such as uJy/beam cannot be parsed, but certainly concerns the flux's scale. */
    return unit_is_recognised(text) || strstr(text, "Jy") ? FILE_UNIT_UNSUPPORTED
                                                          : FILE_UNIT_UNKNOWN;
}

static struct file_unit read_file_unit(const struct photometry_options *options,
                                       const struct table_reader *table, const char *column)
{
    struct file_unit unit = {column};
    if (!options->ignores_file_units)
        unit.text = table_reader_describe_column(table, column).unit;
    unit.kind = classify_unit(unit.text, &unit.scale);
    return unit;
}

static bool is_consistent(struct file_unit stated, struct photometry_band_unit unit)
{
    if (stated.kind == FILE_UNIT_FLUX || stated.kind == FILE_UNIT_INVERSE_SQUARED_FLUX)
        return !unit.is_magnitude && fabs(stated.scale / unit.scale - 1) < UNIT_TOLERANCE;
    return stated.kind == FILE_UNIT_UNKNOWN ||
           (stated.kind != FILE_UNIT_UNSUPPORTED && unit.is_magnitude);
}

static bool set_contradiction_error(const struct context *context,
                                    const struct photometry_options *options, const void *field,
                                    struct file_unit stated, const char *expectation,
                                    struct error *error)
{
    return param_set_error(context->settings, field, error,
                           "%s states the unit '%s' for the column '%s', but %s; correct the "
                           "parameters or, if the file is wrong, set `ignore_file_units: true`",
                           options->paths.count == 1 ? options->paths.items[0] : "one of the files",
                           stated.text, stated.column, expectation);
}

bool photometry_resolve_band_unit(const struct context *context,
                                  const struct photometry_options *options,
                                  const struct photometry_band_options *band,
                                  const struct table_reader *table,
                                  struct photometry_band_unit *unit, struct error *error)
{
    const struct file_unit flux_unit = read_file_unit(options, table, band->flux_column);
    const struct file_unit error_unit = read_file_unit(options, table, band->error_column);
    struct photometry_unit *const *field = band->unit ? &band->unit : &options->unit;
    AUTO_FREE char *expectation = nullptr;
    if (*field) {
        *unit = (struct photometry_band_unit){(*field)->name == PHOTOMETRY_UNIT_AB,
                                              photometry_get_unit_scale(*field)};
        AUTO_FREE char *unit_text = photometry_format_unit(*field);
        expectation = string_format("the parameters specify `unit: %s`", unit_text);
    } else if (flux_unit.kind == FILE_UNIT_FLUX || flux_unit.kind == FILE_UNIT_AB_MAGNITUDE) {
        const bool is_magnitude = flux_unit.kind == FILE_UNIT_AB_MAGNITUDE;
        *unit = (struct photometry_band_unit){
            is_magnitude,
            is_magnitude ? exp10(0.4 * PHOTOMETRY_MICROJANSKY_ZERO_POINT) : flux_unit.scale};
        expectation = string_format("'%s' for the column '%s'", flux_unit.text, flux_unit.column);
    } else {
        return param_set_error(context->settings, field, error,
                               "is required, since %s states %s%s for the column '%s'; specify a "
                               "name such as uJy or AB, or {zero_point: 25}",
                               options->paths.items[0], flux_unit.text ? "only " : "no unit",
                               flux_unit.text ? flux_unit.text : "", flux_unit.column);
    }
    if (!is_consistent(flux_unit, *unit) || flux_unit.kind == FILE_UNIT_INVERSE_SQUARED_FLUX)
        return set_contradiction_error(context, options, field, flux_unit, expectation, error);

    const bool is_inverse_variance = options->error_kind == PHOTOMETRY_ERROR_INVERSE_VARIANCE;
    if (error_unit.kind == (is_inverse_variance ? FILE_UNIT_FLUX : FILE_UNIT_INVERSE_SQUARED_FLUX))
        return set_contradiction_error(context, options, &options->error_kind, error_unit,
                                       is_inverse_variance
                                           ? "`error_kind` is inverse_variance"
                                           : "`error_kind` is sigma, not inverse_variance",
                                       error);
    return is_consistent(error_unit, *unit) ||
           set_contradiction_error(context, options, field, error_unit, expectation, error);
}
