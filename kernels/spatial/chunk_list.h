/* Ranges of points, divided into chunks of LANE_COUNT. Listing the chunks of many short ranges
 * first replaces their unpredictable loops by one long loop. */
#pragma once

#include "simd/simd_math.h"

constexpr int CHUNK_BATCH_SIZE = 32;
constexpr int MAX_CHUNK_COUNT = CHUNK_BATCH_SIZE + LANE_COUNT;

/* Set `count` to 0 before use. Chunk i starts at firsts[i], in a range that ends at ends[i]. */
struct chunk_list {
    int32_t firsts[MAX_CHUNK_COUNT], ends[MAX_CHUNK_COUNT];
    int count;
};

/* Appends up to LANE_COUNT chunks of [*first, end), which may be empty, and advances *first.
 * Returns whether the list is full, and must be emptied. */
static inline bool chunk_list_append(struct chunk_list *list, int32_t *first, int32_t end)
{
    const int32_t count = (end - *first + LANE_COUNT - 1) / LANE_COUNT;
    vint_store(list->firsts + list->count, vint_iota() * LANE_COUNT + *first);
    vint_store(list->ends + list->count, vint_splat(end));
    list->count += count < LANE_COUNT ? count : LANE_COUNT;
    *first += LANE_COUNT * LANE_COUNT;
    return list->count >= CHUNK_BATCH_SIZE;
}

/* Stores the indices of the points of chunk `chunk` whose `excess` is not positive, and returns
 * their count. */
static inline int chunk_list_select_points(const struct chunk_list *list, int chunk, vfloat excess,
                                           int32_t *indices)
{
    const int32_t first = list->firsts[chunk];
    const unsigned mask =
        vfloat_compare_le(excess, vfloat_splat(0)) & simd_make_tail_mask(list->ends[chunk] - first);
    vint_store(indices, vint_compress(simd_make_compress_mask(mask), vint_iota() + first));
    return __builtin_popcount(mask);
}

/* The greatest distance along an axis from the box to each point from `first`; negative inside. */
static inline vfloat measure_box_distances(const float lower[3], const float upper[3],
                                           float *const positions[3], int32_t first)
{
    vfloat distances[3];
    for (int axis = 0; axis < 3; axis++) {
        const vfloat position = vfloat_load(positions[axis] + first);
        distances[axis] = vfloat_max(lower[axis] - position, position - upper[axis]);
    }
    return vfloat_max(vfloat_max(distances[0], distances[1]), distances[2]);
}
