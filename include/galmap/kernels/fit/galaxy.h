/* One galaxy's fluxes, inverse-variance weights and upper limits, as the fit kernels take them. */
#pragma once

#include <stddef.h>

#include "galmap/kernels/fit/bvh.h"

constexpr int FIT_HINGES_PER_LIMIT = 3;

/* A squared hinge loss: adds weight * max(model - threshold, 0)^2 to chi2. */
struct fit_hinge {
    int band;
    float threshold, weight;
};

/* Fluxes are in units of the galaxy's smallest flux error, to prevent overflow. */
struct fit_galaxy {
    const float *flux, *weight; /* [band]; weight = 1 / error^2, or 0 if not measured */
    float squared_norm;         /* sum of weight * flux^2 */
    int hinge_count;
    const struct fit_hinge *hinges;
    float mass_scale; /* amplitude * mass_scale is in uJy at the slice's distance */
};

/* The factor by which a template's squared fractional error raises the variance of a band. */
ELEMENTWISE float fit_compute_variance_ratio(const struct fit_galaxy *galaxy, int band,
                                             float model_variance)
{
    return 1 + galaxy->weight[band] * galaxy->flux[band] * galaxy->flux[band] * model_variance;
}

/* Returns the galaxy to compare with `bvh`. If that has model_variances, the result borrows
 * weights[band], which this overwrites. */
ELEMENTWISE struct fit_galaxy
fit_apply_model_errors(const struct fit_bvh *bvh, const struct fit_galaxy *galaxy, float *weights)
{
    struct fit_galaxy result = *galaxy;
    if (!bvh->model_variances)
        return result;
    result.weight = weights;
    result.squared_norm = 0;
    for (int b = 0; b < bvh->band_count; b++) {
        float weight =
            galaxy->weight[b] / fit_compute_variance_ratio(galaxy, b, bvh->model_variances[b]);
        result.squared_norm += weight * galaxy->flux[b] * galaxy->flux[b];
        weights[b] = weight;
    }
    return result;
}

/* Returns (amplitude / its error)^2 for a fit with this `chi2`. Upper limits increase chi2 without
 * reducing the signal, so chi2 is not subtracted if there are any. */
ELEMENTWISE float fit_compute_squared_snr(const struct fit_galaxy *galaxy, float chi2)
{
    return galaxy->hinge_count ? galaxy->squared_norm : galaxy->squared_norm - chi2;
}

/* Returns the squared width (dex^2) that the amplitude's error adds to the scaled properties.
 * `variance_factor` is half-width^2 / variance of the uniform distribution that models it. */
ELEMENTWISE float fit_compute_amplitude_width_squared(const struct fit_galaxy *galaxy, float chi2,
                                                      float variance_factor)
{
    const float log10_e_squared = 0.18861170f;
    float squared_snr = fit_compute_squared_snr(galaxy, chi2);
    return 4 * variance_factor * log10_e_squared / (squared_snr > 1 ? squared_snr : 1);
}

/* Writes the FIT_HINGES_PER_LIMIT hinges of an upper limit. Their sum approximates -2 ln Phi(u),
 * with u = (limit - model) / flux_error, to 0.03 for u > -2 and to 2% for u > -30. */
ELEMENTWISE void fit_compute_limit_hinges(int band, float limit, float flux_error,
                                          struct fit_hinge *hinges)
{
    const float knots[FIT_HINGES_PER_LIMIT] = {-2.227f, -0.531f, 1.760f};
    const float weights[FIT_HINGES_PER_LIMIT] = {0.247f, 0.485f, 0.243f};
    for (int i = 0; i < FIT_HINGES_PER_LIMIT; i++) {
        hinges[i].band = band;
        hinges[i].threshold = limit + knots[i] * flux_error;
        hinges[i].weight = weights[i] / (flux_error * flux_error);
    }
}

/* Offsets in a galaxy's record of FIT_RECORD_FLUX + 2 * band_count floats. */
enum {
    FIT_RECORD_SQUARED_NORM,
    FIT_RECORD_FLUX_UNIT,      /* the unit of the record's fluxes, in input units */
    FIT_RECORD_MEASURED_COUNT, /* measured bands */
    FIT_RECORD_LIMIT_COUNT,    /* bands with an upper limit */
    FIT_RECORD_FLUX,           /* band_count fluxes, then band_count weights */
};

/* Band b of galaxy i is at [band_rows[b] * stride + i]. A positive error marks a measurement, and a
 * negative one an upper limit. The arrays may be read up to 15 values past the last galaxy. */
struct fit_photometry {
    const float *flux, *flux_error;
    size_t stride;
    int band_count;
    const size_t *band_rows;
    const float *zero_point_factors; /* [band], multiplies flux and error */
    float error_floor;               /* fraction of the flux added to the error in quadrature */
};

/* In uJy, after the zero-point factor. `flux_error` is encoded as in struct fit_photometry. */
struct fit_measurement {
    float flux, flux_error;
};

ELEMENTWISE struct fit_measurement fit_get_measurement(const struct fit_photometry *photometry,
                                                       size_t galaxy, int band)
{
    size_t index = photometry->band_rows[band] * photometry->stride + galaxy;
    float factor = photometry->zero_point_factors[band];
    return (struct fit_measurement){photometry->flux[index] * factor,
                                    photometry->flux_error[index] * factor};
}

/* Writes the records of galaxies [first, first + count) contiguously. */
KERNEL_DECLARE(void, fit_compute_flux_weights,
               (const struct fit_photometry *photometry, size_t first, size_t count,
                float *records));
