#include "galmap/sed/filter.h"

#include <math.h>
#include <string.h>

#include "curve_file.h"
#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/io/tokenizer.h"
#include "galmap/sed/dust.h"
#include "galmap/sed/ssp.h"

constexpr double SPEED_OF_LIGHT = 2.99792458e18; /* Angstrom/s */
constexpr double TEN_PARSECS = 3.085677581e19;   /* cm */
constexpr double AB_ZERO_FLUX = 3.630780548e-20; /* erg/s/cm2/Hz */

/* In Angstrom. No real filter is bluer, so a smaller pivot wavelength indicates another unit. */
constexpr double MIN_PIVOT_WAVELENGTH = 1000;

static const char *const unit_names[] = {"angstrom", "nm", "um", nullptr};
static const double angstroms_per_unit[] = {
    [FILTER_UNIT_ANGSTROM] = 1, [FILTER_UNIT_NANOMETRE] = 10, [FILTER_UNIT_MICRON] = 1e4};

#define OFFSET(field) offsetof(struct filter_options, field)
static const struct param params[] = {
    {"file", PARAM_INPUT, OFFSET(path),
     "A table of wavelength and filter response, or EAZY's FILTER.RES", .is_required = true},
    {"number", PARAM_INTEGER, OFFSET(number),
     "The filter's number in EAZY's FILTER.RES, counted from 1", .min = 1, .max = 1e6},
    {"unit", PARAM_CHOICE, OFFSET(unit), "The unit of wavelength, unless the file states it",
     "angstrom", .choices = unit_names},
    {"energy", PARAM_BOOL, OFFSET(is_energy_response),
     "Whether the response is per unit energy instead of per photon, if the file does not state it",
     "false"},
    {"column", PARAM_INTEGER, OFFSET(column),
     "The column that has the response, counted from 1; by default 2", .min = 2,
     .max = TOKENIZER_MAX_VALUES},
    {"ignore_file_units", PARAM_BOOL, OFFSET(ignores_file_units),
     "Use `unit` and `energy` even if the file states otherwise", "false"},
    {},
};
const struct param_block filter_block = {params, sizeof(struct filter_options),
                                         .positional_count = 1};

/* The integral of response x function(wavelength) / wavelength, by the midpoint rule. */
static double integrate_response(const struct sed_curve *filter, double (*function)(double))
{
    double sum = 0;
    for (int i = 0; i + 1 < filter->point_count; i++) {
        double width = filter->wavelength[i + 1] - filter->wavelength[i];
        double midpoint = filter->wavelength[i] + width / 2;
        sum +=
            (filter->value[i] + filter->value[i + 1]) / 2 * function(midpoint) * width / midpoint;
    }
    return sum;
}

static double return_one(double)
{
    return 1;
}

static double compute_square(double wavelength)
{
    return wavelength * wavelength;
}

static double compute_pivot_wavelength(const struct sed_curve *filter)
{
    return sqrt(integrate_response(filter, compute_square) /
                integrate_response(filter, return_one));
}

static void trim_zeros(struct sed_curve *curve)
{
    int first = 0, last = curve->point_count - 1;
    while (last - first > 1 && curve->value[first] == 0 && curve->value[first + 1] == 0)
        first++;
    while (last - first > 1 && curve->value[last] == 0 && curve->value[last - 1] == 0)
        last--;
    curve->point_count = last - first + 1;
    memmove(curve->wavelength, curve->wavelength + first, curve->point_count * sizeof(double));
    memmove(curve->value, curve->value + first, curve->point_count * sizeof(double));
}

/* Completes `metadata` from the parameters. Fails if they contradict it. */
static bool resolve_metadata(const struct settings *settings, const struct filter_options *options,
                             struct sed_curve_metadata *metadata, struct error *error)
{
    const char *remedy = "remove that key or, if the file is wrong, set `ignore_file_units: true`";
    const double specified_scale = angstroms_per_unit[options->unit];
    const enum sed_response_kind specified_kind =
        options->is_energy_response ? SED_RESPONSE_ENERGY : SED_RESPONSE_PHOTON;
    if (options->ignores_file_units || isnan(metadata->angstroms_per_unit))
        metadata->angstroms_per_unit = specified_scale;
    if (options->ignores_file_units || metadata->response_kind == SED_RESPONSE_UNSTATED)
        metadata->response_kind = specified_kind;
    if (fabs(metadata->angstroms_per_unit / specified_scale - 1) > 1e-6 && settings &&
        param_is_specified(settings, &options->unit))
        return param_set_error(
            settings, &options->unit, error,
            "%s states wavelengths in units of %g nm, but the parameters specify `unit: %s`; %s",
            options->path, metadata->angstroms_per_unit / 10, unit_names[options->unit], remedy);
    if (metadata->response_kind != specified_kind && settings &&
        param_is_specified(settings, &options->is_energy_response))
        return param_set_error(settings, &options->is_energy_response, error,
                               "%s states `# %s`, but the parameters specify `energy: %s`; %s",
                               options->path, options->is_energy_response ? "photon" : "energy",
                               options->is_energy_response ? "true" : "false", remedy);
    return true;
}

static bool read_filter(const struct settings *settings, struct sed_curve *curve,
                        const struct filter_options *options, struct sed_curve_metadata *metadata,
                        struct error *error)
{
    if (options->number && options->column)
        return param_set_error(settings, &options->column, error,
                               "does not apply to EAZY's format; remove `column` or `number`");
    if (!sed_curve_read_selection(curve, options->path,
                                  (struct sed_curve_selection){options->number, options->column},
                                  metadata, error) ||
        !resolve_metadata(settings, options, metadata, error))
        return false;
    for (int i = 0; i < curve->point_count; i++) {
        curve->wavelength[i] *= metadata->angstroms_per_unit;
        /* Measurement noise gives negative responses outside the passband. */
        curve->value[i] =
            fmax(0, curve->value[i]) /
            (metadata->response_kind == SED_RESPONSE_ENERGY ? curve->wavelength[i] : 1);
    }
    trim_zeros(curve);
    double pivot_wavelength = compute_pivot_wavelength(curve);
    if (!isfinite(pivot_wavelength))
        return error_set(error, "%s: the filter has no positive response", options->path);
    if (pivot_wavelength < MIN_PIVOT_WAVELENGTH)
        return error_set(error,
                         "%s: the pivot wavelength is %.4g Angstrom, below the minimum of %g; if "
                         "the wavelengths have another unit, add `unit: nm` or `unit: um`",
                         options->path, pivot_wavelength, MIN_PIVOT_WAVELENGTH);
    return true;
}

bool filter_set_read_files(const struct settings *settings, struct filter_set *filters,
                           const struct block_list *list, struct error *error)
{
    const struct filter_options *options = list->items;
    *filters =
        (struct filter_set){list->count, list->names, NEW_ZEROED(struct sed_curve, list->count)};
    for (size_t i = 0; i < list->count; i++) {
        struct sed_curve_metadata metadata;
        if (!read_filter(settings, &filters->curves[i], &options[i], &metadata, error))
            return false;
        /* A table with a column for each band would otherwise give them all the same curve. */
        for (size_t j = 0; j < i && metadata.column_count > 2 && !options[i].column; j++)
            if (strcmp(options[j].path, options[i].path) == 0)
                return param_set_error(settings, &options[i].path, error,
                                       "%s has %d columns, and is the file of both %s and %s; "
                                       "specify each band's `column`",
                                       options[i].path, metadata.column_count, list->names[j],
                                       list->names[i]);
    }
    return true;
}

struct library_bands filter_set_compute_bands(const struct filter_set *filters)
{
    struct library_bands bands = library_bands_new(filters->names, filters->count);
    for (size_t i = 0; i < filters->count; i++) {
        const struct sed_curve *curve = &filters->curves[i];
        bands.wavelength[i] = compute_pivot_wavelength(curve);
        bands.milky_way[i] = integrate_response(curve, dust_evaluate_milky_way) /
                             integrate_response(curve, return_one);
    }
    return bands;
}

void filter_set_free(struct filter_set *filters)
{
    if (!filters)
        return;
    for (size_t i = 0; i < filters->count; i++)
        sed_curve_free(&filters->curves[i]);
    free(filters->curves);
    *filters = (struct filter_set){};
}

struct filter_weights filter_compute_weights(const struct sed_curve *filter,
                                             const double *wavelengths, int wavelength_count,
                                             double z, const struct igm_table *igm)
{
    const double one_plus_z = 1 + z, *x = filter->wavelength, *y = filter->value;
    double step_start = fmax(x[0] / one_plus_z, wavelengths[0]);
    double filter_end = x[filter->point_count - 1] / one_plus_z;
    int first = sed_find_interval(wavelengths, wavelength_count, step_start);
    int last = MAX(first, sed_find_interval(wavelengths, wavelength_count, filter_end)) + 1;
    AUTO_FREE double *sums = NEW_ZEROED(double, last - first + 1);

    /* Steps through the union of the spectrum's points (i) and the filter's points (j), in the rest
     * frame. Both are linear within a step, so two-point Gauss quadrature is exact except for the
     * IGM transmission, for which steps below Lyman alpha are limited to 2 Angstrom. */
    double normalisation = 0;
    for (int i = first, j = 0; j + 1 < filter->point_count; j++) {
        double low = x[j] / one_plus_z, high = x[j + 1] / one_plus_z;
        if (high == low)
            continue;
        double slope = (y[j + 1] - y[j]) / (high - low);
        normalisation += (y[j] - slope * low) * log1p((high - low) / low) + slope * (high - low);
        while (step_start < high && i < last) {
            double step_end = fmin(high, wavelengths[i + 1]);
            if (step_start < IGM_LYMAN_ALPHA)
                step_end = fmin(step_end, fmin(step_start + 2, IGM_LYMAN_ALPHA));
            for (int sign = -1; sign <= 1; sign += 2) {
                double node =
                    (step_start + step_end) / 2 + sign * (step_end - step_start) / sqrt(12);
                double fraction = (node - wavelengths[i]) / (wavelengths[i + 1] - wavelengths[i]);
                double weight = (y[j] + slope * (node - low)) * node *
                                igm_get_transmission(igm, node) * (step_end - step_start) / 2;
                sums[i - first] += weight * (1 - fraction);
                sums[i - first + 1] += weight * fraction;
            }
            i += step_end == wavelengths[i + 1];
            step_start = step_end;
        }
    }

    double scale = one_plus_z * SSP_SOLAR_LUMINOSITY / (4 * M_PI * TEN_PARSECS * TEN_PARSECS) /
                   (SPEED_OF_LIGHT * AB_ZERO_FLUX * normalisation);
    struct filter_weights weights = {first, last - first + 1, NEW(float, last - first + 1)};
    for (int i = 0; i < weights.count; i++)
        weights.values[i] = (float)(sums[i] * scale);
    return weights;
}
