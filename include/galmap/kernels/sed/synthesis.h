/* Model photometry as matrix products, on one tile of star formation histories at a time. */
#pragma once

#include <stddef.h>

#include "galmap/kernels/isa.h"

constexpr int SYNTHESIS_TILE_SIZE = 64;

/* spectra[w][t] = sum over a of ssp_spectra[a][w] mass_fractions[a][t], for age a, wavelength w and
 * history t < SYNTHESIS_TILE_SIZE. */
KERNEL_DECLARE(void, synthesis_mix_spectra,
               (const float *ssp_spectra, size_t age_count, size_t wavelength_count,
                const float *mass_fractions, float *spectra));

/* magnitudes[t] = min(max_magnitude, -2.5 log10(flux)), where flux is the sum over w of
 * filter_weights[w] transmission[w] spectra[w][t]. */
KERNEL_DECLARE(void, synthesis_compute_magnitudes,
               (const float *filter_weights, const float *transmission, const float *spectra,
                size_t wavelength_count, float max_magnitude, float *magnitudes));
