/* Vectors of DOUBLE_LANE_COUNT 64-bit lanes, with the conventions of simd.h. */
#pragma once

#include "simd/simd.h"

constexpr int DOUBLE_LANE_COUNT = LANE_COUNT / 2;

typedef double vdouble __attribute__((vector_size(8 * DOUBLE_LANE_COUNT)));
typedef int64_t vlong __attribute__((vector_size(8 * DOUBLE_LANE_COUNT)));

static inline vdouble vdouble_load(const double *source)
{
    vdouble v;
    memcpy(&v, source, sizeof v);
    return v;
}

static inline vdouble vdouble_splat(double x)
{
    return x - (vdouble){};
}

/* x * x + sum. */
static inline vdouble vdouble_add_square(vdouble x, vdouble sum)
{
#if LANE_COUNT == 16
    return _mm512_fmadd_pd(x, x, sum);
#elif LANE_COUNT == 8
    return _mm256_fmadd_pd(x, x, sum);
#else
    return x * x + sum;
#endif
}

/* Returns b where either operand is NaN. */
static inline vdouble vdouble_max(vdouble a, vdouble b)
{
#if LANE_COUNT > 4
    __asm__("vmaxpd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
#else
    const vlong is_greater = a > b;
    return (vdouble)((is_greater & (vlong)a) | (~is_greater & (vlong)b));
#endif
}

/* Bit i is set where a[i] < b[i]. */
static inline uint64_t vdouble_compare_lt(vdouble a, vdouble b)
{
#if LANE_COUNT == 16
    return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
#elif LANE_COUNT == 8
    return (uint64_t)_mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LT_OQ));
#else
    return (uint64_t)(a[0] < b[0]) | (uint64_t)(a[1] < b[1]) << 1;
#endif
}
