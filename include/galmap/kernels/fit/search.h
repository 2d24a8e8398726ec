/* Branch-and-bound search of a BVH for the templates that fit a galaxy. If the BVH has a
 * prior, every chi2 here includes its penalty, except that of struct fit_match. */
#pragma once

#include "galmap/kernels/fit/bvh.h"
#include "galmap/kernels/fit/galaxy.h"

/* Galaxies per kernel call. Their steps are interleaved to hide each one's dependency chain. */
constexpr int FIT_MAX_GROUP_SIZE = 8;

/* The tiles that one galaxy must be compared with. The caller allocates each array with
 * 4 * (tiles in the BVH) + 64 elements. */
struct fit_candidates {
    size_t count;
    int32_t *tiles;
    /* Scratch. fit_find_candidate_tiles leaves the last level's blocks and their projections. */
    int32_t *blocks;
    float *box_projections;
    size_t block_count;
    float min_chi2; /* the upper bound on the minimum chi2 that the search ended with */
};

/* For each of `galaxy_count` <= FIT_MAX_GROUP_SIZE galaxies, lists every tile that may contain a
 * chi2 <= min(minimum chi2, chi2_upper_bounds[i]) + max_delta_chi2. With `use_greedy_descent`, the
 * upper bound is first lowered by a greedy descent to one tile. */
KERNEL_DECLARE(void, fit_find_candidate_tiles,
               (const struct fit_bvh *bvh, const struct fit_galaxy *galaxies, int galaxy_count,
                const float *chi2_upper_bounds, bool use_greedy_descent, float max_delta_chi2,
                struct fit_candidates *candidates));

/* For each galaxy, lists only the tile reached by greedy descent, or none if the BVH is empty. */
KERNEL_DECLARE(void, fit_find_greedy_tiles,
               (const struct fit_bvh *bvh, const struct fit_galaxy *galaxies, int galaxy_count,
                struct fit_candidates *candidates));

/* Results of fit_score_candidates, [candidate index][16]. The caller allocates them for
 * (tiles in the BVH) + 1 candidates. */
struct fit_scores {
    float *chi2, *amplitude;
};

struct fit_match {
    float chi2, amplitude;
    int32_t slot; /* negative if there is no match */
    float prior_penalty;
};

/* The value that the search minimises. */
ELEMENTWISE float fit_match_get_score(struct fit_match match)
{
    return match.chi2 + match.prior_penalty;
}

/* Fills `scores`, and returns the candidate template of minimum chi2. */
KERNEL_DECLARE(struct fit_match, fit_score_candidates,
               (const struct fit_bvh *bvh, const struct fit_galaxy *galaxy,
                const struct fit_candidates *candidates, const struct fit_scores *scores));
