/* Elementary functions of one float, for CPU and GPU code. Unlike those of the C library, they
 * vectorise and give the same bits on every machine. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "galmap/kernels/isa.h"

/* log10(x) to about 1 ulp. Returns -infinity for x < FLT_MIN, and x for NaN and +infinity. */
ELEMENTWISE float portable_log10f(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    int32_t exponent = (int32_t)(bits - 0x3f3504f3u) >> 23; /* mantissa in [sqrt(1/2), sqrt(2)) */
    bits -= (uint32_t)exponent << 23;
    float mantissa;
    memcpy(&mantissa, &bits, sizeof mantissa);
    float s = (mantissa - 1) / (mantissa + 1), s2 = s * s;
    float series = s * (0.868588964f + s2 * (0.289529655f + s2 * (0.1737178f + s2 * 0.1268f)));
    float logarithm = exponent * 0.301025391f + (exponent * 4.60503898e-6f + series);
    return x < FLT_MIN ? -INFINITY : x <= FLT_MAX ? logarithm : x;
}

/* 10^x, with finite x clamped to [-37, 38]. Returns 0 for -infinity and NaN. */
ELEMENTWISE float portable_exp10f(float x)
{
    float clamped = x > -37 ? (x < 38 ? x : 38) : -37;
    int32_t exponent = (int32_t)(clamped * 3.32192809f + 128.5f) - 128;
    float r = ((clamped - exponent * 0.301025391f) - exponent * 4.60503898e-6f) * 2.30258509f;
    float series = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720));
    series = 1 + r * (1 + r * (0.5f + r * (1.0f / 6 + r * series)));
    uint32_t bits = (uint32_t)(exponent + 127) << 23;
    float power;
    memcpy(&power, &bits, sizeof power);
    return x > -INFINITY ? series * power : 0;
}

/* floor((value - min_value) * bins_per_unit), or bin_count if that is out of range or NaN. */
ELEMENTWISE int32_t histogram_find_bin(float value, float min_value, float bins_per_unit,
                                       int32_t bin_count)
{
    const float overflow_bin = (float)bin_count;
    float bin = (value - min_value) * bins_per_unit;
    bin = bin >= 0 ? bin : overflow_bin;
    return (int32_t)(bin < overflow_bin ? bin : overflow_bin);
}

/* An unsigned key with the same order as x, for negative x too. */
ELEMENTWISE uint32_t float_to_sort_key(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits >> 31 ? ~bits : bits | 1u << 31;
}
