#include "galmap/sed/point_sources.h"

#include <math.h>

#include "curve_file.h"
#include "galmap/core/range.h"

/* Steps of 0.01 in ln(1 + z) resolve broad lines, and reach z = 7. */
constexpr double QUASAR_REDSHIFT_STEP = 0.01;
constexpr int QUASAR_REDSHIFT_COUNT = 209;

/* The Rayleigh-Jeans tail that continues a spectrum reaches 3e5 times its last wavelength. */
constexpr int TAIL_POINT_COUNT = 260;
constexpr double TAIL_WAVELENGTH_RATIO = 1.05;
/* The tail is scaled to this last fraction of the wavelengths, to average over lines and noise. */
constexpr double TAIL_ANCHOR_FRACTION = 0.02;

/* Scales a spectrum to a maximum of 1, sets negative values to 0, and removes repeated wavelengths
 * and the zeros that pad its red end. */
static bool clean_spectrum(struct sed_curve *spectrum, const char *path, struct error *error)
{
    double max_value = 0;
    int count = 0, positive_end = 0;
    for (int i = 0; i < spectrum->point_count; i++)
        max_value = fmax(max_value, spectrum->value[i]);
    for (int i = 0; i < spectrum->point_count && max_value > 0; i++)
        if (count == 0 || spectrum->wavelength[i] > spectrum->wavelength[count - 1]) {
            spectrum->wavelength[count] = spectrum->wavelength[i];
            spectrum->value[count] = fmax(spectrum->value[i] / max_value, 0);
            positive_end = spectrum->value[count] > 0 ? count + 1 : positive_end;
            count++;
        }
    spectrum->point_count = positive_end;
    if (positive_end < 2)
        return error_set(
            error, "%s: the spectrum has no positive flux; f_lambda must be the second column",
            path);
    if (spectrum->wavelength[positive_end - 1] < 3000)
        return error_set(
            error,
            "%s: the spectrum ends at a wavelength of %g; convert the first column to Angstrom",
            path, spectrum->wavelength[positive_end - 1]);
    return true;
}

static void append_tail(struct sed_curve *spectrum)
{
    int count = spectrum->point_count, anchor_count = 0;
    double last_wavelength = spectrum->wavelength[count - 1], sum = 0;
    for (int i = count - 1;
         i >= 0 && spectrum->wavelength[i] >= (1 - TAIL_ANCHOR_FRACTION) * last_wavelength;
         i--, anchor_count++)
        sum += spectrum->value[i] * pow(spectrum->wavelength[i] / last_wavelength, 4);
    spectrum->point_count += TAIL_POINT_COUNT;
    RESIZE(spectrum->wavelength, spectrum->point_count);
    RESIZE(spectrum->value, spectrum->point_count);
    for (int i = count; i < spectrum->point_count; i++) {
        spectrum->wavelength[i] = spectrum->wavelength[i - 1] * TAIL_WAVELENGTH_RATIO;
        spectrum->value[i] =
            sum / anchor_count * pow(spectrum->wavelength[i] / last_wavelength, -4);
    }
}

/* Writes fluxes[band], scaled to a mean of 1, or all 0 if no band has flux. */
static void integrate_spectrum(const struct sed_curve *spectrum, const struct filter_set *filters,
                               double z, const struct igm_table *igm, float *fluxes)
{
    double sums[LIBRARY_MAX_BANDS] = {}, total = 0;
    for (size_t b = 0; b < filters->count; b++) {
        struct filter_weights weights = filter_compute_weights(
            &filters->curves[b], spectrum->wavelength, spectrum->point_count, z, igm);
        for (int i = 0; i < weights.count; i++)
            sums[b] += weights.values[i] * spectrum->value[weights.first_index + i];
        total += sums[b];
        free(weights.values);
    }
    for (size_t b = 0; b < filters->count; b++)
        fluxes[b] = total > 0 ? (float)(sums[b] / total * (double)filters->count) : 0;
}

bool point_sources_compute_templates(enum point_source_kind kind, const struct string_list *paths,
                                     const struct filter_set *filters, enum igm_model igm,
                                     struct point_source_templates *templates, struct error *error)
{
    size_t redshift_count = kind == POINT_SOURCE_QUASAR ? QUASAR_REDSHIFT_COUNT : 1;
    templates->count = paths->count * redshift_count;
    templates->flux = NEW(float, templates->count * filters->count);
    for (size_t i = 0; i < paths->count; i++) {
        AUTO_CLEANUP(sed_curve_free) struct sed_curve spectrum = {};
        if (!sed_curve_read_file(&spectrum, paths->items[i], error) ||
            !clean_spectrum(&spectrum, paths->items[i], error))
            return false;
        append_tail(&spectrum);
        for (size_t step = 0; step < redshift_count; step++) {
            double z = expm1(QUASAR_REDSHIFT_STEP * (double)step);
            struct igm_table transmission;
            igm_tabulate_transmission(&transmission, step > 0 ? igm : IGM_NONE, z);
            integrate_spectrum(&spectrum, filters, z, &transmission,
                               templates->flux + (i * redshift_count + step) * filters->count);
        }
    }
    return true;
}
