/* A posterior over many redshift slices. During the search only each tile's total weight is
 * stored. The tiles that remain after resampling are then scored again, template by template. */
#pragma once

#include <float.h>

#include "galmap/kernels/fit/posterior.h"

struct fit_weighted_tile {
    int32_t bvh_index, tile; /* bvh_index is an index into struct fit_bvh_set */
    float weight;
};

/* Systematic resampling. Tiles with weight >= threshold are kept. The other weights are summed;
 * whenever the sum crosses a multiple of `threshold`, the current tile is kept with
 * weight = threshold. */
struct fit_weighted_tiles {
    size_t count;
    struct fit_weighted_tile *items;
    float threshold;      /* 0 keeps every tile */
    uint32_t accumulator; /* the sum modulo `threshold`, in units of threshold / 2^32 */
};

/* Appends `tile` if resampling keeps it. items[count] is written in either case. */
static inline void fit_resample_tile(struct fit_weighted_tiles *tiles,
                                     struct fit_weighted_tile tile)
{
    float fraction = tile.weight / (tiles->threshold + FLT_MIN);
    uint64_t sum =
        tiles->accumulator + (uint64_t)(int64_t)(0x1p32f * (fraction < 1 ? fraction : 1));
    tile.weight = tile.weight > tiles->threshold ? tile.weight : tiles->threshold;
    tiles->items[tiles->count] = tile;
    tiles->count += sum >> 32;
    tiles->accumulator = (uint32_t)sum;
}

/* Passes each candidate tile to fit_resample_tile, and returns their total weight. `tiles` needs
 * capacity for all of them. weighting->log_flux_unit is not used. */
KERNEL_DECLARE(float, fit_resample_candidates,
               (const struct fit_bvh *bvh, int32_t bvh_index,
                const struct fit_candidates *candidates, const struct fit_scores *scores,
                const struct fit_weighting *weighting, struct fit_weighted_tiles *tiles));

/* The hierarchies of all slices. */
struct fit_bvh_set {
    const struct fit_bvh *bvhs;
    const float *log_distance_factors; /* [bvh_index], added to log10(amplitude) */
};

/* Overwrites `samples` with `tiles`, dividing each tile's weight among its templates. `galaxy` is
 * the input of fit_apply_model_errors. */
KERNEL_DECLARE(void, fit_expand_weighted_tiles,
               (const struct fit_bvh_set *bvh_set, const struct fit_galaxy *galaxy,
                float log_flux_unit, const struct fit_weighted_tiles *tiles,
                struct fit_samples *samples));
