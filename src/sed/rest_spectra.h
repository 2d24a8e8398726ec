/* The steps from an SSP to the rest-frame spectra of models. Arrays are on the SSP's wavelengths.
 * All functions are local. */
#pragma once

#include "galmap/kernels/sed/synthesis.h"
#include "galmap/sed/correction.h"
#include "galmap/sed/ssp.h"

/* The dust-free spectra of a tile of histories, as [wavelength][SYNTHESIS_TILE_SIZE]. */
struct tile_spectra {
    float *embedded; /* of the stars in birth clouds; nullptr if there are no clouds */
    float *exposed;  /* of the other stars */
};

/* Up to SYNTHESIS_TILE_SIZE star formation histories. */
struct history_tile {
    size_t count;
    const double *mass_fractions; /* [history][SSP age] */
    double log_ssfr[SYNTHESIS_TILE_SIZE];
};

/* Includes the sSFR term of `correction`, which may be nullptr. */
struct tile_spectra tile_spectra_compute(enum isa isa, const struct ssp *ssp,
                                         const struct history_tile *histories,
                                         bool has_birth_clouds,
                                         const struct template_correction *correction);

/* Returns the light that leaves the birth clouds, which may be in `buffer`. */
const float *tile_spectra_combine(const struct tile_spectra *spectra, const struct ssp *ssp,
                                  const float *cloud_transmission, float *restrict buffer);

void tile_spectra_free(struct tile_spectra *spectra);

/* The transmission of `ebv_factor` times the reddening `ebv`. `dust_curve` is in mag per unit
 * E(B-V). Includes the constant and E(B-V) terms of `correction`, which may be nullptr. */
void screen_compute_transmission(const struct ssp *ssp, const double *dust_curve, double ebv,
                                 double ebv_factor, const struct template_correction *correction,
                                 float *transmission);
