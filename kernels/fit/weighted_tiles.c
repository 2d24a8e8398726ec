#include "galmap/kernels/fit/weighted_tiles.h"

#include "galmap/kernels/prefetch.h"

#include "sample_math.h"
#include "scored_tiles.h"
#include "tile_math.h"

constexpr int PREFETCH_TILE_DISTANCE = 6;
constexpr int TILES_PER_CHUNK = 32;

/* Within one tile. Likelihood ratios beyond this are negligible in single precision. */
constexpr float MAX_TILE_DELTA_CHI2 = 60;

float KERNEL(fit_resample_candidates)(const struct fit_bvh *shared_bvh, int32_t bvh_index,
                                      const struct fit_candidates *candidates,
                                      const struct fit_scores *shared_scores,
                                      const struct fit_weighting *shared_weighting,
                                      struct fit_weighted_tiles *shared_tiles)
{
    const struct fit_weighting weighting = *shared_weighting;
    const struct fit_bvh bvh = {.property_count = shared_bvh->property_count,
                                .values = shared_bvh->values,
                                .prior = shared_bvh->prior};
    const struct fit_scores scores = *shared_scores;
    const int32_t *candidate_tiles = candidates->tiles, *selected = candidates->blocks;
    size_t end = list_tiles_in_window(*candidates, scores.chi2, weighting.max_chi2);
    struct fit_weighted_tiles tiles = *shared_tiles;
    float total = 0;
    /* Separate short loops let the processor overlap the work on several tiles. */
    for (size_t first = 0; first < end; first += TILES_PER_CHUNK) {
        size_t count = end - first < TILES_PER_CHUNK ? end - first : TILES_PER_CHUNK;
        vfloat sums[TILES_PER_CHUNK];
        float weights[TILES_PER_CHUNK];
        for (size_t i = 0; i < count; i++) {
            const float *values =
                fit_bvh_get_values(&bvh, candidate_tiles[selected[first + i]] * FIT_TILE_SIZE);
            for (size_t lane = 0, index = (size_t)selected[first + i] * FIT_TILE_SIZE;
                 lane < FIT_TILE_SIZE; lane += LANE_COUNT, index += LANE_COUNT) {
                vfloat weight = compute_sample_weight(&bvh, values + lane, &weighting,
                                                      vfloat_load(scores.chi2 + index),
                                                      vfloat_load(scores.amplitude + index));
                sums[i] = lane ? sums[i] + weight : weight;
            }
        }
        for (size_t i = 0; i < count; i++)
            weights[i] = vfloat_reduce_add(sums[i]);
        for (size_t i = 0; i < count; i++) {
            fit_resample_tile(
                &tiles, (struct fit_weighted_tile){bvh_index, candidate_tiles[selected[first + i]],
                                                   weights[i]});
            total += weights[i];
        }
    }
    *shared_tiles = tiles;
    return total;
}

/* Prefetches the tile's fluxes, and its values for the percentile search that follows. */
INLINE void prefetch_tile(const struct fit_bvh *bvh, int32_t tile)
{
    for (size_t b = 0; b < (size_t)bvh->band_count; b++)
        prefetch_address(bvh->flux + ((size_t)tile * bvh->band_count + b) * FIT_TILE_SIZE);
    for (size_t row = 0; bvh->prior && row < FIT_PRIOR_ROW_COUNT; row++)
        prefetch_address(bvh->prior + ((size_t)tile * FIT_PRIOR_ROW_COUNT + row) * FIT_TILE_SIZE);
    if (bvh->log_mean_flux)
        prefetch_address(bvh->log_mean_flux + (size_t)tile * FIT_TILE_SIZE);
    const float *values = fit_bvh_get_values(bvh, tile * FIT_TILE_SIZE);
    for (size_t row = 0; row < fit_count_tile_rows(bvh->property_count); row++)
        prefetch_address(values + row * FIT_TILE_SIZE);
}

void KERNEL(fit_expand_weighted_tiles)(const struct fit_bvh_set *bvh_set,
                                       const struct fit_galaxy *galaxy, float log_flux_unit,
                                       const struct fit_weighted_tiles *tiles,
                                       struct fit_samples *samples)
{
    samples->tile_count = tiles->count;
    if (tiles->count == 0)
        return;
    float band_weights[bvh_set->bvhs[tiles->items[0].bvh_index].band_count];
    struct fit_galaxy slice_galaxy = {};
    for (size_t t = 0; t < tiles->count; t++) {
        const struct fit_weighted_tile *item = tiles->items + t;
        if (t + PREFETCH_TILE_DISTANCE < tiles->count)
            prefetch_tile(bvh_set->bvhs + item[PREFETCH_TILE_DISTANCE].bvh_index,
                          item[PREFETCH_TILE_DISTANCE].tile);
        const struct fit_bvh *bvh = bvh_set->bvhs + item->bvh_index;
        if (t == 0 || item[-1].bvh_index != item->bvh_index)
            slice_galaxy = fit_apply_model_errors(bvh, galaxy, band_weights);
        const float *values = samples->values[t] =
            fit_bvh_get_values(bvh, item->tile * FIT_TILE_SIZE);
        vfloat chi2[VECTORS_PER_STEP], amplitude[VECTORS_PER_STEP];
        vfloat min_chi2 = vfloat_splat(INFINITY);
        score_tiles(bvh, &item->tile, 1, &slice_galaxy, chi2, amplitude);
        for (int v = 0; v < VECTORS_PER_TILE; v++)
            min_chi2 = vfloat_min(vfloat_select(amplitude[v] > 0, chi2[v], min_chi2), min_chi2);

        float reference_chi2 = vfloat_reduce_min(min_chi2);
        struct fit_weighting weighting = {reference_chi2, reference_chi2 + MAX_TILE_DELTA_CHI2};
        vfloat weight[VECTORS_PER_TILE], sum = {};
        for (int v = 0; v < VECTORS_PER_TILE; v++)
            sum += weight[v] = compute_sample_weight(bvh, values + v * LANE_COUNT, &weighting,
                                                     chi2[v], amplitude[v]);
        float scale = item->weight / vfloat_reduce_add(sum);
        for (int v = 0; v < VECTORS_PER_TILE; v++) {
            size_t index = t * FIT_TILE_SIZE + (size_t)v * LANE_COUNT;
            vfloat_store(samples->weight + index, weight[v] * scale);
            vfloat_store(samples->log_amplitude + index,
                         compute_log_amplitude(bvh, item->tile * FIT_TILE_SIZE + v * LANE_COUNT,
                                               weight[v], amplitude[v],
                                               log_flux_unit +
                                                   bvh_set->log_distance_factors[item->bvh_index]));
        }
    }
}
