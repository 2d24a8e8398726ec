/* A counting sort on the GPU, which groups similar rows so that a warp's threads share cache lines.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/kernels/gpu.h"

constexpr int GPU_SORT_KEY_COUNT = 8192;

/* In elements of uint32_t. */
static inline size_t gpu_get_sort_scratch_length(size_t row_count)
{
    return GPU_SORT_KEY_COUNT + row_count;
}

/* Lists the rows in order of keys[row] < GPU_SORT_KEY_COUNT. The order of equal keys varies between
 * runs. Pointers are to device memory. */
GPU_LAUNCHER int gpu_launch_counting_sort(const uint32_t *keys, size_t row_count, uint32_t *scratch,
                                          uint32_t *sorted_rows, void *stream);
