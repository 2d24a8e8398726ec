/* The CUDA kernel of pair_count_subtrees. Its sums equal the CPU's. */
#pragma once

#include <stddef.h>

#include "galmap/kernels/gpu.h"
#include "galmap/kernels/spatial/pair_counts.h"

/* The arguments of one call of pair_count_subtrees, in device memory. */
struct gpu_pair_job {
    struct pair_subtree first, second;
};

/* Stores sums[job][moment * bin_count + bin]. `jobs` and `sums` are in device memory. No first
 * subtree has more than max_leaf_count leaves. Distances are rounded as on a CPU with the
 * instruction set `isa`. */
GPU_LAUNCHER int gpu_launch_pair_counts(const struct pair_binning *binning, enum isa isa,
                                        const struct gpu_pair_job *jobs, size_t job_count,
                                        int max_leaf_count, int64_t *sums, void *stream);
