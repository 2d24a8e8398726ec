/* Element-wise vector arithmetic that compiles for both the CPU and the GPU.
 *
 * Only IEEE operations are used, not hardware approximations, so that results are bitwise identical
 * on processors from different vendors.
 */
#pragma once

#ifdef __cplusplus
#include "simd/warp.cuh"
#define STATIC_FUNCTION INLINE
#define UNROLL _Pragma("unroll")
#else
#include "simd/simd_math.h"
#define STATIC_FUNCTION [[maybe_unused]] static
#define UNROLL _Pragma("GCC unroll 4")
#endif

/* Clamps x, which must not be NaN, to [-limit, limit]. */
INLINE vfloat vfloat_clamp_magnitude(vfloat x, float limit)
{
#if LANE_COUNT == 16 && !defined(__cplusplus)
    return _mm512_range_ps(x, vfloat_splat(limit), 2);
#else
    return vfloat_min(vfloat_max(x, vfloat_splat(-limit)), vfloat_splat(limit));
#endif
}

/* 1 / sqrt(x) for x > 0, with a relative error below 1e-3. */
INLINE vfloat vfloat_rsqrt_approx(vfloat x)
{
    vfloat y = vfloat_from_bits(0x5f1ffff9 - (vfloat_to_bits(x) >> 1));
    return 0.703952253f * y * vfloat_fma(-x * y, y, vfloat_splat(2.38924456f));
}

/* 2^x for |x| < 126. `series` approximates it on |x| <= 1/2, highest order first. */
INLINE vfloat vfloat_exp2_polynomial(vfloat x, const float *series, int term_count)
{
    vfloat shifted = x + 0x1.8p23f; /* the low bits hold round(x) */
    vfloat f = x - (shifted - 0x1.8p23f), y = vfloat_splat(series[0]);
    for (int i = 1; i < term_count; i++)
        y = vfloat_fma(y, f, vfloat_splat(series[i]));
    return vfloat_from_bits(vfloat_to_bits(y) + (vfloat_to_bits(shifted) << 23));
}

/* 2^x with a relative error of 2e-7. */
INLINE vfloat vfloat_exp2_precise(vfloat x)
{
    const float series[] = {1.3276472e-3f, 9.6755413e-3f, 5.5507133e-2f,
                            0.24022120f,   0.69314697f,   1.0000001f};
    return vfloat_exp2_polynomial(x, series, 6);
}

#ifndef HAS_QUAD_VECTORS /* quad.cuh has its own */
/* 2^x with a relative error of a few times 1e-6. */
INLINE vfloat vfloat_exp2(vfloat x)
{
    const float series[] = {9.5701019e-3f, 5.5917860e-2f, 0.24024745f, 0.69312182f, 0.99999926f};
    return vfloat_exp2_polynomial(x, series, 5);
}

/* log2(x) for x > 0, with an absolute error of 1e-3. It is continuous, and needs no division. */
INLINE vfloat vfloat_log2_approx(vfloat x)
{
    vuint bits = vfloat_to_bits(x);
    vfloat t = vfloat_from_bits((bits & 0x7fffff) | 0x3f800000) - 1;
    vfloat series = vfloat_fma(t, vfloat_splat(0.15922f), vfloat_splat(-0.58208f));
    series = vfloat_fma(series, t, vfloat_splat(1.42286f));
    return vfloat_fma(series, t, vfloat_from_int((vint)(bits >> 23) - 127));
}
#endif

/* log10(x) for x > 0, with an absolute error of 1e-6. */
INLINE vfloat vfloat_log10(vfloat x)
{
    vuint bits = vfloat_to_bits(x);
    vint exponent = (vint)(bits - 0x3f3504f3) >> 23; /* m is in [1/sqrt(2), sqrt(2)) */
    vfloat m = vfloat_from_bits(bits - ((vuint)exponent << 23));
    vfloat t = (m - 1) / (m + 1), t2 = t * t;
    vfloat series = vfloat_fma(t2, vfloat_splat(0.1778f), vfloat_splat(0.28950f));
    series = vfloat_fma(series, t2, vfloat_splat(0.86858896f));
    return vfloat_fma(vfloat_from_int(exponent), vfloat_splat(0.30103f), series * t);
}
