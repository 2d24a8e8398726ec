/* Inline functions shared by the spatial kernels. */
#pragma once

#include "galmap/kernels/spatial/binning.h"
#include "simd/simd_math.h"

/* Loads min(count, LANE_COUNT) values, and repeats values[0] in the remaining lanes. */
static inline vfloat load_padded(const float *values, size_t count)
{
    const vint is_present = vint_iota() < (int32_t)(count < LANE_COUNT ? count : LANE_COUNT);
    return vfloat_select(is_present, vfloat_load(values), vfloat_splat(values[0]));
}

/* column[labels[lane]] = values[lane], unless `column` is nullptr. */
static inline void scatter_values(float *column, const int32_t *labels, vfloat values,
                                  int32_t lane_count)
{
    for (int32_t lane = 0; lane < lane_count && column; lane++)
        column[labels[lane]] = values[lane];
}
