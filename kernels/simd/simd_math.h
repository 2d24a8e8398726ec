/* Reductions, shuffles, compression and argmin for the vector types of simd.h. */
#pragma once

#include <math.h>

#include "simd/simd.h"

static inline vfloat vfloat_sqrt(vfloat x)
{
#if LANE_COUNT == 16
    return _mm512_sqrt_ps(x);
#elif LANE_COUNT == 8
    return _mm256_sqrt_ps(x);
#else
    return (vfloat){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
#endif
}

/* Loads a vector into a register. GCC would otherwise reload it from memory for each use. */
static inline vfloat vfloat_load_once(const float *source)
{
    vfloat v = vfloat_load(source);
#if LANE_COUNT > 4
    __asm__("" : "+v"(v));
#endif
    return v;
}

static inline vfloat vfloat_abs(vfloat x)
{
    return (vfloat)((vint)x & INT32_MAX);
}

typedef uint32_t vuint __attribute__((vector_size(sizeof(vint))));

static inline vuint vfloat_to_bits(vfloat x)
{
    return (vuint)x;
}

static inline vfloat vfloat_from_bits(vuint x)
{
    return (vfloat)x;
}

static inline vfloat vfloat_from_int(vint x)
{
    return __builtin_convertvector(x, vfloat);
}

/* Returns the minimum over the lanes, none of which may be NaN. */
static inline float vfloat_reduce_min(vfloat v)
{
#if LANE_COUNT == 16
    return _mm512_reduce_min_ps(v);
#else
#if LANE_COUNT == 8
    v = vfloat_min(v, __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3));
#endif
    float even = v[0] < v[2] ? v[0] : v[2], odd = v[1] < v[3] ? v[1] : v[3];
    return even < odd ? even : odd;
#endif
}

typedef float vfloat4 __attribute__((vector_size(16)));

static inline void vfloat4_store(float *destination, vfloat4 value)
{
    memcpy(destination, &value, sizeof value);
}

/* Returns the horizontal sums {sum(a), sum(b), sum(c), sum(b)}. */
static inline vfloat4 vfloat_reduce_add3(vfloat a, vfloat b, vfloat c)
{
    vfloat4 partial_sums[3];
    const vfloat vectors[3] = {a, b, c};
    for (int i = 0; i < 3; i++) {
#if LANE_COUNT == 16
        __m256 half = _mm512_castps512_ps256(vectors[i]) + _mm512_extractf32x8_ps(vectors[i], 1);
        partial_sums[i] = _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
#elif LANE_COUNT == 8
        partial_sums[i] = _mm256_castps256_ps128(vectors[i]) + _mm256_extractf128_ps(vectors[i], 1);
#else
        partial_sums[i] = vectors[i];
#endif
    }
    vfloat4 ab = __builtin_shufflevector(partial_sums[0], partial_sums[1], 0, 1, 4, 5) +
                 __builtin_shufflevector(partial_sums[0], partial_sums[1], 2, 3, 6, 7);
    vfloat4 cb = __builtin_shufflevector(partial_sums[2], partial_sums[1], 0, 1, 4, 5) +
                 __builtin_shufflevector(partial_sums[2], partial_sums[1], 2, 3, 6, 7);
    return __builtin_shufflevector(ab, cb, 0, 2, 4, 6) +
           __builtin_shufflevector(ab, cb, 1, 3, 5, 7);
}

/* Shuffle indices that alternate between two vectors, starting at lane `first`. */
#define INTERLEAVE_TWO(first) (first), (first) + LANE_COUNT, (first) + 1, (first) + 1 + LANE_COUNT
#if LANE_COUNT == 16
#define INTERLEAVE(first)                                                                          \
    INTERLEAVE_TWO(first), INTERLEAVE_TWO((first) + 2), INTERLEAVE_TWO((first) + 4),               \
        INTERLEAVE_TWO((first) + 6)
#elif LANE_COUNT == 8
#define INTERLEAVE(first) INTERLEAVE_TWO(first), INTERLEAVE_TWO((first) + 2)
#else
#define INTERLEAVE(first) INTERLEAVE_TWO(first)
#endif

/* Interleaves the low halves of a and b: {a[0], b[0], a[1], b[1], ...}. */
static inline vfloat vfloat_interleave_low(vfloat a, vfloat b)
{
    return __builtin_shufflevector(a, b, INTERLEAVE(0));
}

static inline vfloat vfloat_interleave_high(vfloat a, vfloat b)
{
    return __builtin_shufflevector(a, b, INTERLEAVE(LANE_COUNT / 2));
}

/* Transposes a square matrix in place, in log2(LANE_COUNT) interleaving passes. */
INLINE void vfloat_transpose(vfloat matrix[LANE_COUNT])
{
#pragma GCC unroll 4
    for (int pass = 1; pass < LANE_COUNT; pass *= 2) {
        vfloat interleaved[LANE_COUNT];
#pragma GCC unroll 8
        for (int i = 0; i < LANE_COUNT / 2; i++) {
            vfloat a = matrix[i], b = matrix[i + LANE_COUNT / 2];
            interleaved[2 * i] = vfloat_interleave_low(a, b);
            interleaved[2 * i + 1] = vfloat_interleave_high(a, b);
        }
        memcpy(matrix, interleaved, sizeof interleaved);
    }
}

/* Selects the lanes that vfloat_compress moves to the front. Its other lanes are unspecified. */
struct simd_compress_mask {
#if LANE_COUNT == 8
    __m256i permutation;
#else
    unsigned bits;
#endif
};

static inline struct simd_compress_mask simd_make_compress_mask(unsigned bits)
{
#if LANE_COUNT == 8
    uint64_t bytes = _pdep_u64(bits, 0x0101010101010101) * 0xff;
    uint64_t lanes = _pext_u64(0x0706050403020100, bytes);
    return (struct simd_compress_mask){_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)lanes))};
#else
    return (struct simd_compress_mask){bits};
#endif
}

static inline vfloat vfloat_compress(struct simd_compress_mask mask, vfloat v)
{
#if LANE_COUNT == 16
    return _mm512_mask_compress_ps(v, (__mmask16)mask.bits, v);
#elif LANE_COUNT == 8
    return _mm256_permutevar8x32_ps(v, mask.permutation);
#else
    vfloat compressed = v;
    for (int lane = 0, output_count = 0; lane < LANE_COUNT; lane++) {
        compressed[output_count] = v[lane];
        output_count += (int)(mask.bits >> lane & 1);
    }
    return compressed;
#endif
}

static inline vint vint_compress(struct simd_compress_mask mask, vint v)
{
    return (vint)vfloat_compress(mask, (vfloat)v);
}

/* A running argmin: the minimum of each lane, ignoring NaN, and the index of that value. */
struct simd_argmin {
    vfloat value;
    vint index;
};

static inline struct simd_argmin simd_init_argmin()
{
    return (struct simd_argmin){vfloat_splat(INFINITY), vint_splat(0)};
}

static inline void simd_update_argmin(struct simd_argmin *argmin, vfloat values,
                                      int32_t first_index)
{
    argmin->index = vint_select(values < argmin->value, vint_iota() + first_index, argmin->index);
    argmin->value = vfloat_min(values, argmin->value);
}

static inline int32_t simd_get_argmin_index(struct simd_argmin argmin)
{
    vfloat minimum = vfloat_splat(vfloat_reduce_min(argmin.value));
    return argmin.index[__builtin_ctz(vfloat_compare_le(argmin.value, minimum))];
}
