/* The vector interface of simd.h for CUDA: each thread holds one lane, and each half-warp is a
 * vector of 16 lanes. All threads of a warp must call the warp_ functions together. */
#pragma once

#include <math.h>
#include <stdint.h>

#include <cuda_runtime.h>

#define INLINE static __device__ __forceinline__
#define LANE_COUNT 16

constexpr int WARP_SIZE = 32;
constexpr unsigned FULL_WARP_MASK = 0xffffffff;

INLINE int warp_get_lane()
{
    return threadIdx.x % WARP_SIZE;
}

/* The result is bitwise identical in every thread. */
INLINE float warp_reduce_add(float x)
{
#pragma unroll
    for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2)
        x += __shfl_xor_sync(FULL_WARP_MASK, x, distance);
    return x;
}

INLINE unsigned warp_reduce_min(unsigned x)
{
    return __reduce_min_sync(FULL_WARP_MASK, x);
}

/* Adds the sum of `value` over the warp, which must be below 2^32, with at most one atomic. */
INLINE void warp_accumulate(int64_t *accumulator, unsigned value)
{
    const unsigned sum = __reduce_add_sync(FULL_WARP_MASK, value);
    if (sum != 0 && warp_get_lane() == 0)
        atomicAdd((unsigned long long *)accumulator, sum);
}

INLINE unsigned warp_ballot(bool predicate)
{
    return __ballot_sync(FULL_WARP_MASK, predicate);
}

template <class Word> INLINE Word warp_read_lane(Word x, int lane)
{
    return __shfl_sync(FULL_WARP_MASK, x, lane);
}

/* The sum of `x` over this lane and all lower ones. */
template <class Number> INLINE Number warp_scan_add(Number x)
{
#pragma unroll
    for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
        Number lower = __shfl_up_sync(FULL_WARP_MASK, x, distance);
        x += warp_get_lane() >= distance ? lower : 0;
    }
    return x;
}

#ifndef HAS_QUAD_VECTORS
using vfloat = float;
using vint = int32_t;
using vuint = uint32_t;

/* clang-format off */
INLINE vint vint_iota() { return threadIdx.x % LANE_COUNT; }
INLINE vfloat vfloat_load(const float *source) { return source[vint_iota()]; }
INLINE vfloat vfloat_load_once(const float *source) { return vfloat_load(source); }
INLINE vfloat vfloat_splat(float x) { return x; }
INLINE vfloat vfloat_select(vint mask, vfloat if_set, vfloat if_clear) { return mask ? if_set : if_clear; }
INLINE vfloat vfloat_fma(vfloat a, vfloat b, vfloat c) { return fmaf(a, b, c); }
INLINE vfloat vfloat_min(vfloat a, vfloat b) { return a < b ? a : b; }
INLINE vfloat vfloat_max(vfloat a, vfloat b) { return a > b ? a : b; }
INLINE vfloat vfloat_abs(vfloat x) { return fabsf(x); }
INLINE vfloat vfloat_sqrt(vfloat x) { return sqrtf(x); }
INLINE vuint vfloat_to_bits(vfloat x) { return __float_as_uint(x); }
INLINE vfloat vfloat_from_bits(vuint x) { return __uint_as_float(x); }
INLINE vfloat vfloat_from_int(vint x) { return (float)x; }
/* Returns only the bit of this thread's lane. */
INLINE unsigned vfloat_compare_le(vfloat a, vfloat b) { return a <= b; }
/* clang-format on */
#endif
