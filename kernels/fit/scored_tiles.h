/* Selection among the results of fit_score_candidates, for the CPU kernels. */
#pragma once

#include "galmap/kernels/fit/search.h"

#include "simd/elementwise.h"

/* Writes to candidates.blocks the index of each candidate that has a chi2 <= max_chi2, without
 * branches. Returns their number. */
INLINE size_t list_tiles_in_window(struct fit_candidates candidates, const float *chi2,
                                   float max_chi2)
{
    size_t count = 0;
    for (size_t i = 0; i < candidates.count; i++) {
        unsigned mask = 0;
        for (size_t lane = 0; lane < FIT_TILE_SIZE; lane += LANE_COUNT)
            mask |= vfloat_compare_le(vfloat_load(chi2 + i * FIT_TILE_SIZE + lane),
                                      vfloat_splat(max_chi2));
        candidates.blocks[count] = (int32_t)i;
        count += mask != 0;
    }
    return count;
}
