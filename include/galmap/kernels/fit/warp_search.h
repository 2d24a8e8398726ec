/* The CUDA kernel in which one warp fits one row at a fixed redshift. */
#pragma once

#include "galmap/kernels/fit/gpu_search.h"
#include "galmap/kernels/gpu.h"

struct gpu_fit_sample {
    alignas(16) const float *values; /* as returned by fit_bvh_get_values */
    float weight, log_amplitude;
};

constexpr int GPU_SEARCH_WARPS_PER_BLOCK = 4;

/* The blocks divide the list of rows into consecutive parts. */
struct gpu_warp_search {
    size_t block_count;
    int sample_capacity;            /* a larger posterior is resampled */
    struct gpu_fit_sample *samples; /* [warp][sample_capacity], scratch */
};

/* Searches the first slice of each row. */
GPU_LAUNCHER int gpu_launch_warp_search(const struct gpu_fit_index *index,
                                        const struct gpu_fit_rows *rows,
                                        const struct gpu_warp_search *search, void *stream);
