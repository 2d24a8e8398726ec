/* The features by which painted galaxies and library models are compared. Each is a quantity over
 * its tolerance, so that their squared distance is a chi-square. */
#pragma once

#include "galmap/kernels/sed/observation.h"
#include "galmap/kernels/simd/scalar_math.h"

/* In dex. The painted metallicity is that of the gas, and so only a guide to that of the stars. */
constexpr float SED_SSFR_TOLERANCE = 0.2f;
constexpr float SED_METALLICITY_TOLERANCE = 0.25f;
constexpr float SED_MASS_TO_LIGHT_TOLERANCE = 0.1f;

/* Per year. It is added to every sSFR, because simulations do not resolve lower rates. */
constexpr float SED_SSFR_FLOOR = 3e-12f;

/* `value` must not be NaN. */
ELEMENTWISE float sed_clamp_value(float value, float min, float max)
{
    value = value > min ? value : min;
    return value < max ? value : max;
}

ELEMENTWISE float sed_compute_log_ssfr(float ssfr)
{
    return portable_log10f(sed_clamp_value(ssfr, 0, 1) + SED_SSFR_FLOOR);
}

/* Sets features[feature * stride], and returns the weighted mean of `magnitudes`. */
[[gnu::always_inline]] ELEMENTWISE float
sed_compute_features(const struct sed_matcher *matcher, float log_stellar_mass, float ssfr,
                     float metallicity, const float *magnitudes, float *features, size_t stride)
{
    float mean_magnitude = 0;
    for (int b = 0; b < SED_PAINTED_BAND_COUNT; b++)
        mean_magnitude += matcher->band_weights[b] * magnitudes[b];
    for (int b = 0; b < SED_PAINTED_BAND_COUNT; b++)
        features[(SED_FEATURE_COLOUR + b) * stride] =
            matcher->colour_scales[b] * (magnitudes[b] - mean_magnitude);
    features[SED_FEATURE_MASS_TO_LIGHT * stride] =
        (log_stellar_mass + 0.4f * mean_magnitude) * (1 / SED_MASS_TO_LIGHT_TOLERANCE);
    features[SED_FEATURE_SSFR * stride] = sed_compute_log_ssfr(ssfr) * (1 / SED_SSFR_TOLERANCE);
    features[SED_FEATURE_METALLICITY * stride] =
        portable_log10f(
            sed_clamp_value(metallicity, matcher->min_metallicity, matcher->max_metallicity)) *
        (1 / SED_METALLICITY_TOLERANCE);
    return mean_magnitude;
}

/* The coordinate on the matcher's photometric axis. */
[[gnu::always_inline]] ELEMENTWISE float sed_project_features(const struct sed_matcher *matcher,
                                                              const float *features, size_t stride)
{
    float sum = 0;
    for (int f = SED_FEATURE_MASS_TO_LIGHT; f < SED_FEATURE_COUNT; f++)
        sum += matcher->photometric_direction[f] * features[f * stride];
    return sum;
}
