/* The CUDA kernel of neighbour_compute_sums. Its results are bitwise identical to the CPU's. */
#pragma once

#include "galmap/kernels/gpu.h"
#include "galmap/kernels/spatial/neighbours.h"

constexpr int GPU_NEIGHBOUR_GROUP_SIZE = 128;

/* The sums of one query point, as in struct neighbour_sums. */
struct gpu_neighbour_result {
    alignas(16) float density;
    float count, potential, max_potential;
};

/* Up to GPU_NEIGHBOUR_GROUP_SIZE consecutive query points of one search. */
struct gpu_neighbour_group {
    const struct neighbour_search *search; /* queries.bin_offsets is not read */
    int32_t first_query;
    int32_t first_result; /* the index of that query's result */
};

/* Pointers are to device memory. With is_density_only, the other sums are 0. */
GPU_LAUNCHER int gpu_launch_neighbour_sums(const struct gpu_neighbour_group *groups,
                                           size_t group_count, bool is_density_only,
                                           struct gpu_neighbour_result *results, void *stream);
