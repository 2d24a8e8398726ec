/* Vector types of LANE_COUNT 32-bit lanes, the width of the target instruction set.
 *
 * C operators apply per lane, and a comparison gives a vint of -1 or 0. Loads and stores may be
 * unaligned. Pad arrays to a multiple of 16 values to support every width.
 */
#pragma once

#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANE_COUNT 16
#elif defined(__AVX2__)
#define LANE_COUNT 8
#else
#define LANE_COUNT 4
#endif

#if LANE_COUNT > 4
#include <immintrin.h>
#endif

/* Forces inlining, so that constant arguments specialise the function. */
#define INLINE static inline __attribute__((always_inline))

typedef float vfloat __attribute__((vector_size(4 * LANE_COUNT)));
typedef int32_t vint __attribute__((vector_size(4 * LANE_COUNT)));

static inline vfloat vfloat_load(const float *source)
{
    vfloat v;
    memcpy(&v, source, sizeof v);
    return v;
}

static inline vint vint_load(const int32_t *source)
{
    vint v;
    memcpy(&v, source, sizeof v);
    return v;
}

static inline void vfloat_store(float *destination, vfloat v)
{
    memcpy(destination, &v, sizeof v);
}

static inline void vint_store(int32_t *destination, vint v)
{
    memcpy(destination, &v, sizeof v);
}

static inline vfloat vfloat_splat(float x)
{
    return x - (vfloat){};
}

static inline vint vint_splat(int32_t x)
{
    return x + (vint){};
}

/* Returns the lane indices 0, 1, 2, ... */
static inline vint vint_iota()
{
    static const int32_t indices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vint_load(indices);
}

/* Returns a bit mask of the first min(remaining_count, LANE_COUNT) lanes. */
static inline unsigned simd_make_tail_mask(size_t remaining_count)
{
    return (1u << (remaining_count < LANE_COUNT ? remaining_count : LANE_COUNT)) - 1;
}

static inline vint vint_select(vint mask, vint if_set, vint if_clear)
{
    return (mask & if_set) | (~mask & if_clear);
}

static inline vfloat vfloat_select(vint mask, vfloat if_set, vfloat if_clear)
{
    return (vfloat)vint_select(mask, (vint)if_set, (vint)if_clear);
}

/* a * b + c. Fused (rounded once) except with the baseline instruction set. */
static inline vfloat vfloat_fma(vfloat a, vfloat b, vfloat c)
{
#if LANE_COUNT == 16
    return _mm512_fmadd_ps(a, b, c);
#elif LANE_COUNT == 8
    return _mm256_fmadd_ps(a, b, c);
#else
    return a * b + c;
#endif
}

/* vfloat_min and vfloat_max return b where either operand is NaN. They use inline assembly because
 * GCC 16 often compiles the intrinsics to a slower compare and blend. */
static inline vfloat vfloat_min(vfloat a, vfloat b)
{
#if LANE_COUNT > 4
    __asm__("vminps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
#else
    return vfloat_select(a < b, a, b);
#endif
}

static inline vfloat vfloat_max(vfloat a, vfloat b)
{
#if LANE_COUNT > 4
    __asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
#else
    return vfloat_select(a > b, a, b);
#endif
}

/* Bit i is set where a[i] <= b[i]. */
static inline unsigned vfloat_compare_le(vfloat a, vfloat b)
{
#if LANE_COUNT == 16
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
#elif LANE_COUNT == 8
    return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ));
#else
    vint bits = (a <= b) & (vint){1, 2, 4, 8};
    return (unsigned)(bits[0] | bits[1] | bits[2] | bits[3]);
#endif
}

static inline float vfloat_reduce_add(vfloat v)
{
#if LANE_COUNT == 16
    return _mm512_reduce_add_ps(v);
#elif LANE_COUNT == 8
    return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
#else
    return (v[0] + v[2]) + (v[1] + v[3]);
#endif
}
