/* A galaxy's posterior as weighted templates, and its percentiles. */
#pragma once

#include <math.h>

#include "galmap/kernels/fit/search.h"

/* Whole tiles of templates, each template with a weight (possibly 0) and an amplitude. The caller
 * owns the arrays. */
struct fit_samples {
    size_t tile_count;
    int property_count;
    uint64_t scaled_mask;          /* as in struct fit_bvh */
    float amplitude_width_squared; /* added to the squared width of scaled properties, dex^2 */
    const float **values;          /* [tile], pointers into fit_bvh.values */
    float *weight, *log_amplitude; /* [tile][16] */
    float *scratch;                /* 32 floats per tile and property */
};

/* Returns an empty sample set that uses the arrays of `buffer` from tile `first_tile` on. */
static inline struct fit_samples fit_samples_get_tail(const struct fit_samples *buffer,
                                                      size_t first_tile)
{
    struct fit_samples samples = *buffer;
    samples.tile_count = 0;
    samples.values += first_tile;
    samples.weight += first_tile * FIT_TILE_SIZE;
    samples.log_amplitude += first_tile * FIT_TILE_SIZE;
    samples.scratch += first_tile * 2 * FIT_TILE_SIZE * buffer->property_count;
    return samples;
}

ELEMENTWISE float fit_samples_get_value(const struct fit_samples *samples, size_t sample, int row)
{
    const float *values = samples->values[sample / FIT_TILE_SIZE];
    return values[(size_t)row * FIT_TILE_SIZE + sample % FIT_TILE_SIZE];
}

struct fit_interval {
    double low, width;
};

/* Returns the support of one sample's uniform distribution in `property`. */
static inline struct fit_interval fit_samples_get_interval(const struct fit_samples *samples,
                                                           size_t sample, int property)
{
    int row = FIT_ROW_PROPERTIES + 2 * property;
    double centre = fit_samples_get_value(samples, sample, row);
    double encoded_width = fit_samples_get_value(samples, sample, row + 1);
    int is_scaled = samples->scaled_mask >> property & 1;
    double width =
        is_scaled ? sqrt(encoded_width + samples->amplitude_width_squared) : 1 / encoded_width;
    centre += is_scaled ? samples->log_amplitude[sample] : 0;
    return (struct fit_interval){centre - width / 2, width};
}

/* A sample's weight is its prior weight times exp((reference_chi2 - chi2) / 2). */
struct fit_weighting {
    float reference_chi2;
    float max_chi2;      /* templates with a larger chi2 get weight 0 */
    float log_flux_unit; /* added to log10(amplitude) */
};

/* Converts `scores` to samples, leaving out the tiles beyond weighting->max_chi2. Overwrites
 * candidates->blocks. */
KERNEL_DECLARE(void, fit_collect_samples,
               (const struct fit_bvh *bvh, const struct fit_candidates *candidates,
                const struct fit_scores *scores, const struct fit_weighting *weighting,
                struct fit_samples *samples));

/* Writes the 16th, 50th and 84th percentiles, percentiles[posterior][property][3], of
 * `posterior_count` <= FIT_MAX_GROUP_SIZE posteriors of positive total weight. Each root search
 * ends one step after it is within `tolerance` in cumulative probability (tolerance / 3 where the
 * density is low) or in standard deviations. */
KERNEL_DECLARE(void, fit_compute_percentiles,
               (const struct fit_samples *posteriors, int posterior_count, float tolerance,
                float *const *percentiles));
