/* Bitonic sort (Batcher). Its comparisons are data-independent, so each lane sorts a column. */
#include "galmap/kernels/simd/column_sort.h"

#include "simd/simd.h"

constexpr int BLOCK_SIZE = 16; /* vectors that stay in registers for several merge rounds */

/* Maps float bits to integers of the same order, which compare faster. It is its own inverse. */
static inline vint convert_sort_keys(vint bits)
{
    return bits ^ (bits >> 31 & INT32_MAX);
}

static inline void compare_exchange(vint *low, vint *high)
{
#if LANE_COUNT == 16
    vint minimum = (vint)_mm512_min_epi32((__m512i)*low, (__m512i)*high);
    *high = (vint)_mm512_max_epi32((__m512i)*low, (__m512i)*high);
#elif LANE_COUNT == 8
    vint minimum = (vint)_mm256_min_epi32((__m256i)*low, (__m256i)*high);
    *high = (vint)_mm256_max_epi32((__m256i)*low, (__m256i)*high);
#else
    vint minimum = vint_select(*low < *high, *low, *high);
    *high ^= *low ^ minimum;
#endif
    *low = minimum;
}

/* Sorts each run of `run_length` keys. A run consists of two ascending halves if `is_mirrored`,
 * and is bitonic otherwise. */
INLINE void merge_runs(vint *keys, int count, int run_length, bool is_mirrored)
{
    const int round_count = __builtin_ctz(run_length);
#pragma GCC unroll 4
    for (int round = 1; round <= round_count; round++) {
        const int gap = run_length >> round;
#pragma GCC unroll 16
        for (int i = 0; i < count; i++)
            if (!(i & gap))
                compare_exchange(&keys[i],
                                 &keys[is_mirrored && round == 1 ? i ^ (run_length - 1) : i + gap]);
    }
}

/* In each run of count * stride keys, performs the merge rounds with gap >= stride. */
INLINE void merge_strided_runs(vint *keys, size_t length, int count, size_t stride,
                               bool is_mirrored)
{
    for (vint *run = keys; run < keys + length; run += count * stride)
        for (size_t offset = 0; offset < stride; offset++) {
            vint block[BLOCK_SIZE],
                *halves[] = {run + offset, run + (is_mirrored ? stride - 1 - offset : offset)};
#pragma GCC unroll 16
            for (int i = 0; i < count; i++)
                block[i] = halves[2 * i >= count][i * stride];
            merge_runs(block, count, count, is_mirrored);
#pragma GCC unroll 16
            for (int i = 0; i < count; i++)
                halves[2 * i >= count][i * stride] = block[i];
        }
}

void KERNEL(column_sort_ascending)(float *values, size_t length, size_t stride, size_t column_count)
{
    vint keys[COLUMN_SORT_LONG_LENGTH];
    for (float *column = values; column < values + column_count; column += LANE_COUNT) {
        for (size_t first = 0; first < length; first += BLOCK_SIZE) {
#pragma GCC unroll 16
            for (size_t i = 0; i < BLOCK_SIZE; i++)
                keys[first + i] =
                    convert_sort_keys((vint)vfloat_load(column + (first + i) * stride));
#pragma GCC unroll 4
            for (int round = 1; round <= 4; round++)
                merge_runs(keys + first, BLOCK_SIZE, 1 << round, true);
        }
        for (size_t run_length = (size_t)2 * BLOCK_SIZE; run_length <= length; run_length *= 2) {
            if (run_length == 32)
                merge_strided_runs(keys, length, 2, BLOCK_SIZE, true);
            else if (run_length == 64)
                merge_strided_runs(keys, length, 4, BLOCK_SIZE, true);
            else
                merge_strided_runs(keys, length, 8, run_length / 8, true);
            for (size_t gap = run_length / 16; gap >= BLOCK_SIZE; gap /= 2)
                merge_strided_runs(keys, length, 2, gap, false);
            merge_strided_runs(keys, length, BLOCK_SIZE, 1, false);
        }
        for (size_t i = 0; i < length; i++)
            vfloat_store(column + i * stride, (vfloat)convert_sort_keys(keys[i]));
    }
}
