/* The range of one scaled column in the training set. */
#pragma once

#include <math.h>

#include "galmap/kernels/isa.h"

/* In a logarithmic column, a linear zero is -infinity and does not count towards `min`. */
struct training_range {
    bool is_logarithmic, has_zeros;
    float min, max;
};

/* The scaled value of a zero if the training set has zeros; otherwise NaN, which equals nothing. */
ELEMENTWISE float training_range_get_zero(const struct training_range *range)
{
    return range->has_zeros ? -INFINITY : NAN;
}

ELEMENTWISE bool training_range_excludes_value(const struct training_range *range, float scaled)
{
    return (scaled != training_range_get_zero(range)) &
           ((scaled < range->min) | (scaled > range->max));
}

/* Clamps `scaled` to [min, max]. A zero becomes min - log10(2), and NaN the range's midpoint. */
ELEMENTWISE float training_range_clamp_value(const struct training_range *range, float scaled)
{
    float clamped = scaled < range->min ? range->min : scaled;
    clamped = clamped > range->max ? range->max : clamped;
    clamped = scaled == training_range_get_zero(range) ? range->min - 0.30103f : clamped;
    return scaled == scaled ? clamped : 0.5f * (range->min + range->max);
}
