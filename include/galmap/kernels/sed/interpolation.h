/* Model fluxes, interpolated in magnitude between two redshifts of a library. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/kernels/isa.h"

/* Models per tile of sed_interpolate_flux_tiles. */
constexpr int SED_FLUX_TILE_SIZE = 16;

struct sed_interpolation {
    /* At the lower and the upper redshift, [model][band]. Up to 15 values past the end are read. */
    const float *lower_magnitudes, *upper_magnitudes;
    int band_count;
    float fraction;   /* 0 at the lower redshift, 1 at the upper */
    float zero_point; /* the magnitude of a unit flux */
};

/* For each index in `models`, writes log10 of the mean flux over the bands to log_mean_flux[model],
 * and the fluxes divided by that mean to flux[model][band]. Each output needs capacity for 15 more
 * values. */
KERNEL_DECLARE(void, sed_interpolate_fluxes,
               (const struct sed_interpolation *interpolation, const int32_t *models,
                size_t model_count, float *flux, float *log_mean_flux));

/* As sed_interpolate_fluxes, with the layout flux[tile][band][SED_FLUX_TILE_SIZE]. The last tile is
 * padded with fluxes of 0. */
KERNEL_DECLARE(void, sed_interpolate_flux_tiles,
               (const struct sed_interpolation *interpolation, const int32_t *models,
                size_t model_count, float *flux, float *log_mean_flux));
