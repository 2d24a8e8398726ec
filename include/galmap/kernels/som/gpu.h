/* The CUDA nearest-neuron kernel. All pointers are to device memory. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/kernels/gpu.h"

/* The fields are as in struct nearest_task, with a point_stride of point_count. */
struct gpu_nearest_plan {
    const float *points, *neurons;
    const int32_t *excluded_neurons;
    size_t point_count, neuron_stride;
    int neuron_count, dimension_count;
    int32_t *nearest; /* the result for each point */
};

GPU_LAUNCHER int gpu_launch_nearest(const struct gpu_nearest_plan *plan, void *stream);
