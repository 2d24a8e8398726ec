/* The CUDA kernels of a forest's draws, means and quantiles. Pointers are to device memory, and the
 * results are bitwise identical to the CPU's. */
#pragma once

#include "galmap/kernels/forest/gpu_forest.h"
#include "galmap/kernels/forest/sampling.h"
#include "galmap/kernels/simd/counting_sort.h"

constexpr int GPU_FOREST_MAX_INPUTS = 63;
constexpr int GPU_FOREST_MAX_QUANTILES = 3;

struct gpu_forest_predictor {
    struct gpu_forest forest;
    const float *values;     /* [training row][width] */
    const float *leaf_means; /* [leaf][width] */
    int target_count;
    int width; /* 1 or FOREST_VALUE_WIDTH */
};

/* As struct forest_batch and struct forest_request, but small enough to be a kernel argument. */
struct gpu_forest_request {
    size_t row_count;
    const float *inputs[GPU_FOREST_MAX_INPUTS];
    const struct random_bits *draw_bits;
    float *draws[FOREST_VALUE_WIDTH];
    int32_t *drawn_rows;
    float *means[FOREST_VALUE_WIDTH];
    int quantile_count;
    struct sample_position positions[FOREST_VALUE_WIDTH][GPU_FOREST_MAX_QUANTILES];
    float *quantiles[FOREST_VALUE_WIDTH][GPU_FOREST_MAX_QUANTILES];
};

/* In bytes: the sort's keys, result and scratch, and the samples of the quantiles. */
static inline size_t gpu_forest_get_scratch_size(size_t row_count, bool has_quantiles)
{
    return sizeof(uint32_t) * (gpu_get_sort_scratch_length(row_count) +
                               row_count * (2 + (has_quantiles ? FOREST_SAMPLE_COUNT : 0)));
}

GPU_LAUNCHER int gpu_launch_forest_prediction(const struct gpu_forest_predictor *predictor,
                                              const struct gpu_forest_request *request,
                                              void *scratch, void *stream);
