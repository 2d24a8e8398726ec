/* The arithmetic of a forest's draws and quantiles, for CPU and GPU code. */
#pragma once

#include "galmap/kernels/random.h"
#include "galmap/kernels/simd/column_sort.h"

constexpr int FOREST_VALUE_WIDTH = 16; /* floats per leaf or training row, with several targets */
constexpr int FOREST_SAMPLE_COUNT = COLUMN_SORT_SHORT_LENGTH; /* per row, for its quantiles */

ELEMENTWISE int32_t forest_select_tree(const struct random_bits *bits, size_t tree_count)
{
    return (int32_t)random_get_index(bits->word[0], (uint32_t)tree_count);
}

/* Returns an index into the forest's members. */
ELEMENTWISE int64_t forest_select_member(const int64_t *member_offsets, int32_t leaf,
                                         uint32_t random_word)
{
    const int64_t first = member_offsets[leaf];
    return first + random_get_index(random_word, (uint32_t)(member_offsets[leaf + 1] - first));
}

/* Sample s comes from tree s % tree_count. A golden-ratio sequence spreads the samples evenly over
 * the members of a leaf. */
ELEMENTWISE uint32_t forest_get_sample_word(size_t sample)
{
    return (uint32_t)(sample + 1) * 0x9e3779b9u;
}

/* A quantile lies `fraction` of the way from sorted sample `index` to the next. */
struct sample_position {
    int index;
    float fraction;
};

ELEMENTWISE struct sample_position forest_locate_quantile(float level)
{
    const float position =
        fminf(fmaxf(level * (FOREST_SAMPLE_COUNT + 1) - 1, 0), FOREST_SAMPLE_COUNT - 1);
    const int index = (int)fminf(position, FOREST_SAMPLE_COUNT - 2);
    const struct sample_position result = {index, position - (float)index};
    return result;
}

/* Interpolates linearly, or returns the nearer sample if either is infinite. */
ELEMENTWISE float forest_interpolate_samples(float low, float high, float fraction)
{
    const float interpolated = low + fraction * (high - low);
    const float results[] = {interpolated < high ? interpolated : high,
                             fraction < 0.5f ? low : high};
    return results[!(high - low < INFINITY)];
}
