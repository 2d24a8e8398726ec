/* The search is breadth-first. Above the last level, fit_candidates.tiles holds block indices. */
#include "galmap/kernels/fit/search.h"

#include "tile_math.h"

/* Copies the listed blocks to candidates->blocks, and projects their boxes. */
INLINE void project_blocks(const struct fit_bvh *bvh, int level, const struct fit_galaxy *galaxy,
                           struct fit_candidates *candidates)
{
    struct box_projection *projections = (struct box_projection *)candidates->box_projections;
    float inverse_squared_norm = 1 / galaxy->squared_norm;
    size_t block_count = candidates->block_count = candidates->count;
    for (size_t i = 0; i < block_count; i++) {
        int32_t block = candidates->blocks[i] = candidates->tiles[i];
        struct inner_products sums = compute_block_products(bvh, level, block, galaxy);
        for (int v = 0; v < VECTORS_PER_TILE; v++)
            *projections++ = project_boxes(&sums, v, inverse_squared_norm);
    }
}

/* Returns the projected box whose centre is at the smallest angle from the galaxy. */
INLINE int32_t find_nearest_box(const struct fit_candidates *candidates)
{
    const struct box_projection *box = (const struct box_projection *)candidates->box_projections;
    struct simd_argmin nearest = simd_init_argmin();
    for (size_t i = 0; i < candidates->block_count; i++)
        for (int v = 0; v < VECTORS_PER_TILE; v++, box++)
            simd_update_argmin(&nearest, -box->parallel / box->centre,
                               candidates->blocks[i] * FIT_TILE_SIZE + v * LANE_COUNT);
    return simd_get_argmin_index(nearest);
}

/* From each galaxy's projected blocks at `level`, follows the nearest box down to a tile. */
INLINE void descend_to_tiles(const struct fit_bvh *bvh, int level,
                             const struct fit_galaxy *galaxies, int galaxy_count,
                             const struct fit_candidates *candidates, int32_t *tiles)
{
    for (int i = 0; i < galaxy_count; i++)
        tiles[i] = find_nearest_box(&candidates[i]);
    while (++level < bvh->level_count) {
        struct box_projection projections[FIT_MAX_GROUP_SIZE][VECTORS_PER_TILE];
        struct fit_candidates paths[FIT_MAX_GROUP_SIZE];
        for (int i = 0; i < galaxy_count; i++) {
            paths[i] = (struct fit_candidates){1, &tiles[i], &tiles[i], (float *)projections[i]};
            project_blocks(bvh, level, &galaxies[i], &paths[i]);
        }
        for (int i = 0; i < galaxy_count; i++)
            tiles[i] = find_nearest_box(&paths[i]);
    }
}

/* Returns the minimum of `upper_bound` and the tile's chi2 values. */
INLINE float find_min_chi2(const struct fit_bvh *bvh, int32_t tile, const struct fit_galaxy *galaxy,
                           float upper_bound)
{
    vfloat chi2[VECTORS_PER_STEP], amplitude[VECTORS_PER_STEP];
    vfloat min_chi2 = vfloat_splat(upper_bound);
    score_tiles(bvh, &tile, 1, galaxy, chi2, amplitude);
    for (int v = 0; v < VECTORS_PER_TILE; v++)
        min_chi2 = vfloat_min(chi2[v], min_chi2);
    return vfloat_reduce_min(min_chi2);
}

/* Lists the projected boxes whose lower bound is at most min_chi2 + max_delta_chi2. */
INLINE void prune_boxes(const struct fit_bvh *bvh, const struct fit_galaxy *galaxy,
                        float max_delta_chi2, struct fit_candidates *candidates)
{
    const struct fit_candidates local = *candidates;
    const struct box_projection *box = (const struct box_projection *)local.box_projections;
    float max_squared_sine =
        compute_max_squared_sine(bvh, 1 / galaxy->squared_norm, local.min_chi2 + max_delta_chi2);
    size_t count = 0;
    for (size_t i = 0; i < local.block_count; i++)
        for (int v = 0; v < VECTORS_PER_TILE; v++, box++) {
            unsigned mask = test_box_bounds(*box, max_squared_sine);
            vint indices = vint_iota() + (local.blocks[i] * FIT_TILE_SIZE + v * LANE_COUNT);
            vint_store(local.tiles + count, vint_compress(simd_make_compress_mask(mask), indices));
            count += __builtin_popcount(mask);
        }
    candidates->count = count;
}

INLINE void list_root_blocks(const struct fit_bvh *bvh, struct fit_candidates *candidates)
{
    candidates->count = bvh->root_block_count;
    vint_store(candidates->tiles, vint_iota());
}

void KERNEL(fit_find_candidate_tiles)(const struct fit_bvh *bvh, const struct fit_galaxy *galaxies,
                                      int galaxy_count, const float *chi2_upper_bounds,
                                      bool use_greedy_descent, float max_delta_chi2,
                                      struct fit_candidates *candidates)
{
    for (int i = 0; i < galaxy_count; i++) {
        candidates[i].min_chi2 = chi2_upper_bounds[i];
        list_root_blocks(bvh, &candidates[i]);
        if (chi2_upper_bounds[i] + max_delta_chi2 < -1) /* below any chi2, even after rounding */
            candidates[i].count = 0;
    }
    for (int level = 0; level < bvh->level_count; level++) {
        for (int i = 0; i < galaxy_count; i++)
            project_blocks(bvh, level, &galaxies[i], &candidates[i]);
        /* Repeating the descent from the last level would cost more than it saves. */
        if (use_greedy_descent && (level == 0 || level < bvh->level_count - 1)) {
            int32_t tiles[FIT_MAX_GROUP_SIZE];
            descend_to_tiles(bvh, level, galaxies, galaxy_count, candidates, tiles);
            for (int i = 0; i < galaxy_count; i++)
                candidates[i].min_chi2 =
                    find_min_chi2(bvh, tiles[i], &galaxies[i], candidates[i].min_chi2);
        }
        for (int i = 0; i < galaxy_count; i++)
            prune_boxes(bvh, &galaxies[i], max_delta_chi2, &candidates[i]);
    }
}

void KERNEL(fit_find_greedy_tiles)(const struct fit_bvh *bvh, const struct fit_galaxy *galaxies,
                                   int galaxy_count, struct fit_candidates *candidates)
{
    int32_t tiles[FIT_MAX_GROUP_SIZE];
    for (int i = 0; i < galaxy_count; i++) {
        list_root_blocks(bvh, &candidates[i]);
        project_blocks(bvh, 0, &galaxies[i], &candidates[i]);
    }
    descend_to_tiles(bvh, 0, galaxies, galaxy_count, candidates, tiles);
    for (int i = 0; i < galaxy_count; i++) {
        candidates[i].tiles[0] = tiles[i];
        candidates[i].count = bvh->root_block_count > 0;
    }
}

/* Writes chi2, without the prior, and the amplitudes. */
INLINE void fit_candidate_amplitudes(struct fit_bvh bvh, const struct fit_galaxy *galaxy,
                                     const struct fit_candidates *candidates,
                                     struct fit_scores scores, struct simd_argmin *best)
{
    const int32_t *candidate_tiles = candidates->tiles;
    bvh.prior = nullptr;
    for (size_t i = 0, count = candidates->count; i < count; i += TILES_PER_STEP) {
        int32_t tiles[TILES_PER_STEP];
        vfloat chi2[VECTORS_PER_STEP], amplitude[VECTORS_PER_STEP];
        for (size_t j = 0; j < TILES_PER_STEP; j++)
            tiles[j] = candidate_tiles[i + j < count ? i + j : i];
        score_tiles(&bvh, tiles, TILES_PER_STEP, galaxy, chi2, amplitude);
        UNROLL
        for (int v = 0; v < VECTORS_PER_STEP; v++) {
            size_t index = i * FIT_TILE_SIZE + (size_t)v * LANE_COUNT;
            vfloat_store(scores.chi2 + index, chi2[v]);
            vfloat_store(scores.amplitude + index, amplitude[v]);
            if (best)
                simd_update_argmin(best, chi2[v], (int32_t)index);
        }
    }
}

/* A separate loop, because one dependency chain from the fluxes to the penalty is too long for the
 * processor to overlap with the next. */
INLINE void add_prior_penalties(const struct fit_bvh *bvh, const struct fit_galaxy *galaxy,
                                const struct fit_candidates *candidates, struct fit_scores scores,
                                struct simd_argmin *best)
{
    const int32_t *candidate_tiles = candidates->tiles;
    for (size_t i = 0, count = candidates->count; i < count; i += TILES_PER_STEP) {
        vfloat chi2[VECTORS_PER_STEP];
        UNROLL
        for (size_t v = 0; v < VECTORS_PER_STEP; v++) {
            size_t j = i + v / VECTORS_PER_TILE, index = i * FIT_TILE_SIZE + v * LANE_COUNT;
            size_t slot = (size_t)candidate_tiles[j < count ? j : i] * FIT_TILE_SIZE +
                          v % VECTORS_PER_TILE * LANE_COUNT;
            chi2[v] =
                vfloat_load(scores.chi2 + index) +
                compute_prior_penalty(bvh, slot, galaxy, vfloat_load(scores.amplitude + index));
        }
        UNROLL
        for (size_t v = 0; v < VECTORS_PER_STEP; v++) {
            size_t index = i * FIT_TILE_SIZE + v * LANE_COUNT;
            vfloat_store(scores.chi2 + index, chi2[v]);
            simd_update_argmin(best, chi2[v], (int32_t)index);
        }
    }
}

struct fit_match KERNEL(fit_score_candidates)(const struct fit_bvh *shared_bvh,
                                              const struct fit_galaxy *shared_galaxy,
                                              const struct fit_candidates *candidates,
                                              const struct fit_scores *shared_scores)
{
    /* Local copies cannot alias the stores, and so can stay in registers. */
    const struct fit_bvh bvh = {
        .band_count = shared_bvh->band_count, .flux = shared_bvh->flux, .prior = shared_bvh->prior};
    const struct fit_galaxy galaxy = *shared_galaxy;
    const struct fit_scores scores = *shared_scores;
    const int32_t *candidate_tiles = candidates->tiles;
    struct simd_argmin best = simd_init_argmin();
    if (bvh.prior) {
        fit_candidate_amplitudes(bvh, &galaxy, candidates, scores, nullptr);
        add_prior_penalties(&bvh, &galaxy, candidates, scores, &best);
    } else {
        fit_candidate_amplitudes(bvh, &galaxy, candidates, scores, &best);
    }
    if (vfloat_reduce_min(best.value) == INFINITY)
        return (struct fit_match){INFINITY, 0, -1};
    int32_t index = simd_get_argmin_index(best);
    int32_t slot = candidate_tiles[index / FIT_TILE_SIZE] * FIT_TILE_SIZE + index % FIT_TILE_SIZE;
    float amplitude = scores.amplitude[index], penalty = 0;
    if (bvh.prior) {
        int32_t lane = slot % LANE_COUNT;
        penalty = compute_prior_penalty(&bvh, slot - lane, &galaxy, vfloat_splat(amplitude))[lane];
    }
    return (struct fit_match){scores.chi2[index] - penalty, amplitude, slot, penalty};
}
