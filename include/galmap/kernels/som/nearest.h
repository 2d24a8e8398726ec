/* Nearest-neuron search for many points. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/kernels/isa.h"

constexpr int NEAREST_MAX_DIMENSIONS = 256;
constexpr int NEAREST_ROW_PADDING = 64; /* floats; see nearest_transform_points */

/* The stride, in floats, for rows of `count` values. It is an odd number of cache lines, so that
 * consecutive rows map to different cache sets. */
static inline size_t nearest_get_stride(size_t count)
{
    return ((count + 15) / 16 | 1) * 16;
}

struct nearest_task {
    const float *points; /* [dimension][point_stride] */
    size_t point_count, point_stride;
    const float *neurons; /* [dimension + 1][neuron_stride]; the last row is |neuron|^2 / 2 */
    size_t neuron_stride;
    int neuron_count, dimension_count;
    const int32_t *excluded_neurons; /* [point], a neuron that it must not match; may be nullptr */
};

/* Returns the task for points [first, first + count). */
static inline struct nearest_task nearest_get_subtask(const struct nearest_task *task, size_t first,
                                                      size_t count)
{
    struct nearest_task subtask = *task;
    subtask.points += first;
    subtask.point_count = count;
    subtask.excluded_neurons = task->excluded_neurons ? task->excluded_neurons + first : nullptr;
    return subtask;
}

/* The number of floats of scratch for nearest_find_neurons. */
static inline size_t nearest_get_scratch_size(const struct nearest_task *task)
{
    return 12 * (task->point_count + task->neuron_count + 256) * (task->dimension_count + 2);
}

/* Writes nearest[point], for point_count < 2^24. The result equals that of an exhaustive search,
 * with ties going to the lowest index. Distances are expanded about the origin, so the points
 * should be centred. The search is fastest in the basis of the neurons' principal components. */
KERNEL_DECLARE(void, nearest_find_neurons,
               (const struct nearest_task *task, float *scratch, int32_t *nearest));

struct nearest_transform {
    const float *matrix; /* [output][input] */
    int input_count, output_count;
};

/* Computes output[.][point] = matrix * input[.][point]. Rows are read and written up to
 * NEAREST_ROW_PADDING values past `point_count`. */
KERNEL_DECLARE(void, nearest_transform_points,
               (const struct nearest_transform *transform, const float *input, size_t input_stride,
                size_t point_count, float *output, size_t output_stride));
