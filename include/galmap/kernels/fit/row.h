/* The steps from a row's record to the input of its search. */
#pragma once

#include "galmap/kernels/fit/result.h"

/* A row's squared signal-to-noise ratio must be between this and its inverse. */
constexpr float FIT_MAX_SQUARED_NORM = 1e20f;

struct fit_row {
    size_t index;
    const float *record;
    struct fit_galaxy galaxy;
    struct fit_result *result;
};

/* Whether `z`, a row's redshift in the catalogue, is used. With its error, it is a Gaussian prior.
 */
ELEMENTWISE bool fit_uses_redshift(const struct fit_parameters *parameters, float z)
{
    return parameters->uses_catalogue_redshifts && !isnan(z);
}

/* Returns the row's slice, FIT_SLICE_FREE, or FIT_SLICE_NONE after marking `result` as unfitted. */
ELEMENTWISE int32_t fit_select_slice(const struct fit_parameters *parameters, const float *record,
                                     float z, float z_error, struct fit_result *result)
{
    float squared_norm = record[FIT_RECORD_SQUARED_NORM];
    int32_t slice = FIT_SLICE_FREE;
    uint32_t flags = 0;
    if (record[FIT_RECORD_MEASURED_COUNT] < parameters->min_band_count)
        flags = FIT_FLAG_FEW_BANDS;
    else if (!(squared_norm < FIT_MAX_SQUARED_NORM && squared_norm > 1 / FIT_MAX_SQUARED_NORM))
        flags = FIT_FLAG_NO_FLUX;

    if (!fit_uses_redshift(parameters, z)) {
        flags |= parameters->fits_redshifts ? 0 : FIT_FLAG_NO_REDSHIFT;
    } else if (z < parameters->min_redshift || z > parameters->max_redshift) {
        flags |= FIT_FLAG_OFF_GRID;
    } else if (parameters->uses_index) {
        slice = (int32_t)distance_table_find_slice(parameters->distances, z);
        flags |= parameters->slices[slice].template_count == 0 ? FIT_FLAG_OFF_GRID : 0;
        if (parameters->has_redshift_errors && z_error > parameters->min_redshift_error * (1 + z))
            slice = FIT_SLICE_FREE;
    }
    if (!flags)
        return slice;
    fit_mark_unfitted(parameters, result, flags);
    return FIT_SLICE_NONE;
}

/* Writes the hinges of a row's upper limits, and returns their number. */
ELEMENTWISE int fit_compute_row_hinges(const struct fit_photometry *photometry, size_t row,
                                       float flux_unit, struct fit_hinge *hinges)
{
    int hinge_count = 0;
    for (int b = 0; b < photometry->band_count; b++) {
        struct fit_measurement measurement = fit_get_measurement(photometry, row, b);
        if (measurement.flux_error < 0) {
            float limit = measurement.flux / flux_unit;
            float flux_error =
                hypotf(measurement.flux_error / flux_unit, photometry->error_floor * limit);
            fit_compute_limit_hinges(b, limit, flux_error, hinges + hinge_count);
            hinge_count += FIT_HINGES_PER_LIMIT;
        }
    }
    return hinge_count;
}

/* fit_galaxy.mass_scale. A row at a fixed redshift `z` has its own distance instead of that of its
 * `slice`. */
ELEMENTWISE float fit_compute_mass_scale(const struct fit_parameters *parameters, float flux_unit,
                                         int32_t slice, float z)
{
    if (!parameters->has_population_prior)
        return 0;
    if (slice < 0)
        return flux_unit;
    double factor = distance_table_interpolate_value(parameters->distances, z).distance_factor;
    return (float)(flux_unit * factor / parameters->slices[slice].distance_factor);
}

/* fit_weighting.log_flux_unit at a fixed redshift `z`. */
ELEMENTWISE float fit_compute_log_flux_unit(const struct fit_parameters *parameters,
                                            float flux_unit, float z)
{
    double factor = distance_table_interpolate_value(parameters->distances, z).distance_factor;
    return (float)(log(flux_unit * factor) * M_LOG10E);
}

/* 10^(0.4 distance modulus) at redshift_grid_get_redshift. */
ELEMENTWISE double fit_compute_slice_distance_factor(const struct fit_parameters *parameters,
                                                     size_t slice)
{
    double z = redshift_grid_get_redshift(parameters->grid, slice);
    return distance_table_interpolate_value(parameters->distances, z).distance_factor;
}
