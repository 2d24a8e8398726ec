/* The record of a galaxy: its fluxes and inverse-variance weights. Shared by the CPU and GPU. */
#pragma once

#include "galmap/kernels/fit/galaxy.h"

#include "simd/elementwise.h"

INLINE size_t get_flux_index(const struct fit_photometry *photometry, int band, size_t galaxy)
{
    return photometry->band_rows[band] * photometry->stride + galaxy;
}

/* hypot(error, error_floor * flux) * zero-point factor, or 0 where the band is not measured. */
INLINE vfloat compute_total_error(const struct fit_photometry *photometry, int band, size_t first)
{
    size_t index = get_flux_index(photometry, band, first);
#ifndef __cplusplus
    /* There are more streams than the hardware prefetcher tracks. */
    __builtin_prefetch(photometry->flux + index + 64);
    __builtin_prefetch(photometry->flux_error + index + 64);
#endif
    vfloat error = vfloat_load(photometry->flux_error + index);
    vfloat floor = vfloat_abs(vfloat_load(photometry->flux + index)) * photometry->error_floor;
    vfloat larger = vfloat_max(error, floor), ratio = vfloat_min(error, floor) / larger;
    vfloat total = larger * vfloat_sqrt(vfloat_fma(ratio, ratio, vfloat_splat(1)));
    return vfloat_select(error > 0, total * photometry->zero_point_factors[band], vfloat_splat(0));
}

/* For the vector of galaxies that starts at `first`. */
INLINE void compute_records(const struct fit_photometry *photometry, size_t first, vfloat *record)
{
    const int band_count = photometry->band_count;
    const vfloat zero = {}, one = vfloat_splat(1);
    vfloat *flux = record + FIT_RECORD_FLUX, *weight = flux + band_count;
    vfloat unit = vfloat_splat(INFINITY), squared_norm = zero;
    vfloat measured_count = zero, limit_count = zero;
    for (int b = 0; b < band_count; b++) {
        vfloat error = weight[b] = compute_total_error(photometry, b, first);
        unit = vfloat_select(error > 0, vfloat_min(error, unit), unit);
        measured_count += vfloat_select(error > 0, one, zero);
        vfloat input_error =
            vfloat_load(photometry->flux_error + get_flux_index(photometry, b, first));
        limit_count += vfloat_select(input_error < 0, one, zero);
    }
    for (int b = 0; b < band_count; b++) {
        vint is_measured = weight[b] > 0;
        vfloat input_flux = vfloat_load(photometry->flux + get_flux_index(photometry, b, first));
        vfloat inverse_error = vfloat_select(is_measured, unit / weight[b], zero);
        flux[b] =
            vfloat_select(is_measured, input_flux * photometry->zero_point_factors[b] / unit, zero);
        weight[b] = inverse_error * inverse_error;
        squared_norm = vfloat_fma(weight[b] * flux[b], flux[b], squared_norm);
    }
    record[FIT_RECORD_SQUARED_NORM] = squared_norm;
    record[FIT_RECORD_FLUX_UNIT] = unit;
    record[FIT_RECORD_MEASURED_COUNT] = measured_count;
    record[FIT_RECORD_LIMIT_COUNT] = limit_count;
}
