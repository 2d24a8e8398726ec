#include "galmap/kernels/fit/posterior.h"

#include "sample_math.h"
#include "scored_tiles.h"

void KERNEL(fit_collect_samples)(const struct fit_bvh *shared_bvh,
                                 const struct fit_candidates *shared_candidates,
                                 const struct fit_scores *shared_scores,
                                 const struct fit_weighting *shared_weighting,
                                 struct fit_samples *shared_samples)
{
    /* Local copies cannot alias the stores, and so can stay in registers. */
    const struct fit_bvh bvh = {.property_count = shared_bvh->property_count,
                                .values = shared_bvh->values,
                                .log_mean_flux = shared_bvh->log_mean_flux,
                                .prior = shared_bvh->prior};
    const struct fit_candidates candidates = *shared_candidates;
    const struct fit_scores scores = *shared_scores;
    const struct fit_samples samples = *shared_samples;
    const struct fit_weighting weighting = *shared_weighting;

    size_t tile_count = list_tiles_in_window(candidates, scores.chi2, weighting.max_chi2);
    for (size_t t = 0; t < tile_count; t++) {
        size_t candidate = candidates.blocks[t];
        int32_t slot = candidates.tiles[candidate] * FIT_TILE_SIZE;
        const float *values = samples.values[t] = fit_bvh_get_values(&bvh, slot);
        for (size_t lane = 0; lane < FIT_TILE_SIZE; lane += LANE_COUNT) {
            size_t source = candidate * FIT_TILE_SIZE + lane, target = t * FIT_TILE_SIZE + lane;
            vfloat amplitude = vfloat_load(scores.amplitude + source);
            vfloat weight = compute_sample_weight(&bvh, values + lane, &weighting,
                                                  vfloat_load(scores.chi2 + source), amplitude);
            vfloat_store(samples.weight + target, weight);
            vfloat_store(samples.log_amplitude + target,
                         compute_log_amplitude(&bvh, slot + lane, weight, amplitude,
                                               weighting.log_flux_unit));
        }
    }
    shared_samples->tile_count = tile_count;
}
