/* The steps from a best match and percentiles to a complete struct fit_result. */
#pragma once

#include "galmap/kernels/fit/point_sources.h"
#include "galmap/kernels/fit/row.h"
#include "galmap/kernels/fit/search.h"

/* Below this signal-to-noise ratio the amplitude's interval includes zero, and its logarithm is
 * undefined. */
constexpr float FIT_MIN_DETECTION_SNR = 1;
/* Below this signal-to-noise ratio the amplitude, and so the mass, is close to an upper limit. */
constexpr float FIT_FAINT_SNR = 3;
/* More massive galaxies are far rarer than the stars and quasars that imitate them. */
constexpr float FIT_MAX_PLAUSIBLE_LOG_MASS = 12;

/* Whether `match` exists and its amplitude is distinct from zero. */
ELEMENTWISE bool fit_is_detected(const struct fit_galaxy *galaxy, struct fit_match match)
{
    return match.slot >= 0 && match.amplitude > 1e-30f &&
           fit_compute_squared_snr(galaxy, match.chi2) >=
               FIT_MIN_DETECTION_SNR * FIT_MIN_DETECTION_SNR;
}

/* No match with a larger chi2 is a detection. */
ELEMENTWISE float fit_get_max_detection_chi2(const struct fit_galaxy *galaxy)
{
    return galaxy->hinge_count
               ? INFINITY
               : galaxy->squared_norm - FIT_MIN_DETECTION_SNR * FIT_MIN_DETECTION_SNR;
}

/* Stores `match` in the row's result. Without a detection, marks it unfitted and returns false. */
ELEMENTWISE bool fit_record_match(const struct fit_parameters *parameters,
                                  const struct fit_row *row, size_t slice, struct fit_match match)
{
    struct fit_result *result = row->result;
    if (!fit_is_detected(&row->galaxy, match)) {
        fit_mark_unfitted(parameters, result, FIT_FLAG_NO_FLUX);
        return false;
    }
    result->flags = 0;
    result->cell = (int32_t)fit_bvh_get_value(&parameters->bvhs[slice], match.slot, FIT_ROW_CELL);
    result->chi2 = match.chi2 > 0 ? match.chi2 : 0;
    result->fixed_slice = result->slice = (int32_t)slice;
    result->slot = match.slot;
    result->amplitude = match.amplitude * row->record[FIT_RECORD_FLUX_UNIT];
    return true;
}

/* Sets the values to those of the recorded template. `distance_factor` is
 * 10^(0.4 distance modulus). */
ELEMENTWISE void fit_copy_template_values(const struct fit_parameters *parameters,
                                          struct fit_result *result, double distance_factor)
{
    const struct fit_bvh *bvh = &parameters->bvhs[result->slice];
    float log_amplitude = (float)(log(result->amplitude * distance_factor) * M_LOG10E) -
                          fit_bvh_get_log_mean_flux(bvh, result->slot);
    for (int p = 0; p < bvh->property_count; p++)
        result->values[p] = fit_bvh_get_value(bvh, result->slot, FIT_ROW_PROPERTIES + 2 * p) +
                            (bvh->scaled_mask >> p & 1 ? log_amplitude : 0);
}

ELEMENTWISE void fit_clamp_property(float *values, int percentile_count, int property, float min,
                                    float max)
{
    for (int i = property * percentile_count; i < (property + 1) * percentile_count; i++) {
        float value = values[i] > min ? values[i] : min;
        values[i] = value < max ? value : max;
    }
}

/* Clamps fit_result.values to the library's range and to `log_universe_age` (log10 years). */
ELEMENTWISE void fit_clamp_values(const struct fit_parameters *parameters, float *values,
                                  double log_universe_age)
{
    const int count = parameters->percentile_count;

    /* Each percentile has its own numerical error, so they can be out of order. */
    for (int i = 0; count == 3 && i < 3 * parameters->property_count; i += 3) {
        values[i] = values[i] < values[i + 1] ? values[i] : values[i + 1];
        values[i + 2] = values[i + 2] > values[i + 1] ? values[i + 2] : values[i + 1];
    }
    double max_log_age = log_universe_age - 1e-6;
    max_log_age = parameters->log_age.max < max_log_age ? parameters->log_age.max : max_log_age;
    fit_clamp_property(values, count, SOM_PROPERTY_AGE, (float)parameters->log_age.min,
                       (float)max_log_age);
    fit_clamp_property(values, count, SOM_PROPERTY_EBV, (float)parameters->ebv.min,
                       (float)parameters->ebv.max);

    /* A cell's uniform distribution can extend beyond the sSFR of any model. */
    fit_clamp_property(values, count, SOM_PROPERTY_SSFR, -INFINITY, parameters->max_log_ssfr);
    for (int q = 0; q < count; q++) {
        float max_log_sfr = values[SOM_PROPERTY_MASS * count + q] + parameters->max_log_ssfr;
        float *log_sfr = &values[SOM_PROPERTY_SFR * count + q];
        *log_sfr = *log_sfr < max_log_sfr ? *log_sfr : max_log_sfr;
    }

    if (parameters->first_rest_band > SOM_PROPERTY_METALLICITY)
        fit_clamp_property(values, count, SOM_PROPERTY_METALLICITY,
                           (float)parameters->metallicity.min, (float)parameters->metallicity.max);
}

/* Multiplies the rest-frame bands' values by a negative `factor`, which reverses the order of their
 * percentiles. */
ELEMENTWISE void fit_scale_rest_bands(const struct fit_parameters *parameters, float *values,
                                      float factor)
{
    const int count = parameters->percentile_count;
    for (int i = parameters->first_rest_band * count; i < parameters->property_count * count;
         i += count) {
        float first = values[i];
        values[i] = values[i + count - 1];
        values[i + count - 1] = first;
        for (int q = 0; q < count; q++)
            values[i + q] *= factor;
    }
}

/* E(B-V) = 0 and the age of the Universe are physical limits, and do not count as grid edges. */
ELEMENTWISE bool fit_is_at_grid_edge(const struct fit_parameters *parameters,
                                     const struct fit_result *result, double log_universe_age)
{
    const struct fit_axis *age = &parameters->log_age, *ebv = &parameters->ebv;
    float log_age = fit_get_median(parameters, result, SOM_PROPERTY_AGE);
    float reddening = fit_get_median(parameters, result, SOM_PROPERTY_EBV);
    return log_age < age->low_threshold || reddening > ebv->high_threshold ||
           (log_age > age->high_threshold && age->max < log_universe_age - 0.05) ||
           (reddening < ebv->low_threshold && ebv->min > 0);
}

/* The flags that follow from a result's chi2 values and properties. */
ELEMENTWISE uint32_t fit_compute_quality_flags(const struct fit_parameters *parameters,
                                               const struct fit_row *row, double log_universe_age,
                                               float squared_snr)
{
    const struct fit_result *result = row->result;
    float band_count = row->record[FIT_RECORD_MEASURED_COUNT] + row->record[FIT_RECORD_LIMIT_COUNT];
    bool is_poor = result->chi2 > parameters->poor_fit_chi2 * (band_count - 1);
    bool is_faint = squared_snr < FIT_FAINT_SNR * FIT_FAINT_SNR;
    uint32_t flags =
        fit_is_at_grid_edge(parameters, result, log_universe_age) * FIT_FLAG_GRID_EDGE |
        is_poor * FIT_FLAG_POOR_FIT | is_faint * FIT_FLAG_FAINT;
    if (parameters->has_population_prior &&
        fit_get_median(parameters, result, SOM_PROPERTY_MASS) > FIT_MAX_PLAUSIBLE_LOG_MASS)
        flags |= FIT_FLAG_IMPLAUSIBLE_MASS;
    for (int kind = 0; kind < FIT_POINT_SOURCE_KIND_COUNT; kind++)
        if (parameters->point_sources[kind].count > 0 &&
            result->point_source_chi2[kind] < result->chi2)
            flags |= kind == 0 ? FIT_FLAG_STAR : FIT_FLAG_QUASAR;
    return flags;
}

/* Clamps the values, converts luminosities to magnitudes, fits the point sources and sets the
 * quality flags. */
ELEMENTWISE void fit_finalise_values(const struct fit_parameters *parameters,
                                     const struct fit_row *row, double log_universe_age,
                                     float squared_snr)
{
    struct fit_result *result = row->result;
    fit_clamp_values(parameters, result->values, log_universe_age);
    fit_scale_rest_bands(parameters, result->values, -2.5f);
    if (result->fixed_slice >= 0)
        result->redshift_mode = result->redshift[1];
    for (int kind = 0; kind < FIT_POINT_SOURCE_KIND_COUNT; kind++)
        if (parameters->point_sources[kind].count > 0)
            result->point_source_chi2[kind] = fit_compute_point_source_chi2(
                parameters, &row->galaxy, parameters->point_sources[kind]);
    result->flags |= fit_compute_quality_flags(parameters, row, log_universe_age, squared_snr);
}

/* Completes the result of a row of fixed redshift `z`, which already holds any percentiles. */
ELEMENTWISE void fit_finalise_fixed_result(const struct fit_parameters *parameters,
                                           const struct fit_row *row, float z, size_t slice,
                                           struct fit_match match)
{
    if (!fit_record_match(parameters, row, slice, match))
        return;
    struct fit_result *result = row->result;
    struct distance_table_value distance =
        distance_table_interpolate_value(parameters->distances, z);
    result->redshift[0] = result->redshift[1] = result->redshift[2] = z;
    if (parameters->percentile_count == 1)
        fit_copy_template_values(parameters, result, distance.distance_factor);
    fit_finalise_values(parameters, row, distance.log_age,
                        fit_compute_squared_snr(&row->galaxy, result->chi2));
}

/* Records the match and the redshifts of a row of free redshift. With a posterior, normalises
 * weights[slice]. Returns false if the row is unfitted. */
ELEMENTWISE bool fit_record_free_match(const struct fit_parameters *parameters,
                                       const struct fit_row *row, size_t slice,
                                       struct fit_match match, double *weights)
{
    struct fit_result *result = row->result;
    if (!fit_record_match(parameters, row, slice, match))
        return false;
    if (parameters->percentile_count == 1) {
        float z = (float)redshift_grid_get_redshift(parameters->grid, slice);
        result->redshift[0] = result->redshift[1] = result->redshift[2] = z;
        fit_copy_template_values(parameters, result,
                                 fit_compute_slice_distance_factor(parameters, slice));
        return true;
    }
    double total = 0;
    for (size_t s = 0; s < parameters->grid.count; s++)
        total += weights[s];
    if (!(total > 0)) {
        fit_mark_unfitted(parameters, result, FIT_FLAG_NO_FLUX);
        return false;
    }
    for (size_t s = 0; s < parameters->grid.count; s++)
        weights[s] /= total;
    redshift_grid_compute_percentiles(parameters->grid, weights, result->redshift);
    result->fixed_slice = -1;
    return true;
}

/* Replaces the match and the redshifts by those of refined, normalised probabilities[slice]. */
ELEMENTWISE void fit_record_refined_match(const struct fit_parameters *parameters,
                                          const struct fit_row *row, size_t slice,
                                          struct fit_match match, const double *probabilities)
{
    fit_record_match(parameters, row, slice, match);
    redshift_grid_compute_percentiles(parameters->grid, probabilities, row->result->redshift);
}

/* Whether the median `z` of a free redshift is in the first or last slice. z = 0 is no edge. */
ELEMENTWISE bool fit_is_at_redshift_edge(const struct fit_parameters *parameters, float z)
{
    size_t slice = distance_table_find_slice(parameters->distances, z);
    return slice == parameters->grid.count - 1 || (slice == 0 && parameters->grid.redshifts[0] > 0);
}

/* Completes a result after fit_record_free_match, given its normalised probabilities[slice]. It
 * already holds any percentiles of its properties. */
ELEMENTWISE void fit_complete_free_result(const struct fit_parameters *parameters,
                                          const struct fit_row *row, const double *probabilities)
{
    struct fit_result *result = row->result;
    if (parameters->percentile_count > 1) {
        size_t mode = redshift_grid_find_mode(parameters->grid, probabilities);
        result->fixed_slice = -1;
        result->redshift_mode = (float)redshift_grid_get_redshift(parameters->grid, mode);
        if (redshift_grid_has_several_peaks(parameters->grid, probabilities, mode))
            result->flags |= FIT_FLAG_SEVERAL_PEAKS;
    }
    if (fit_is_at_redshift_edge(parameters, result->redshift[1]))
        result->flags |= FIT_FLAG_GRID_EDGE;
    double log_age =
        distance_table_interpolate_value(parameters->distances, result->redshift[0]).log_age;
    fit_finalise_values(parameters, row, log_age,
                        fit_compute_squared_snr(&row->galaxy, result->chi2));
}
