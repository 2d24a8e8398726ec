#include "galmap/kernels/simd/counting_sort.h"

#include "simd/launch.cuh"

constexpr int KEYS_PER_THREAD = GPU_SORT_KEY_COUNT / THREADS_PER_BLOCK;

static __global__ void count_keys(const uint32_t *keys, size_t row_count, uint32_t *counts,
                                  uint32_t *ranks)
{
    const size_t row = get_global_thread_index();
    if (row < row_count)
        ranks[row] = atomicAdd(&counts[keys[row]], 1);
}

/* One block replaces the counts by their exclusive prefix sums. */
static __global__ void compute_key_offsets(uint32_t *counts)
{
    __shared__ uint32_t totals[THREADS_PER_BLOCK];
    uint32_t *thread_counts = counts + threadIdx.x * KEYS_PER_THREAD;
    uint32_t values[KEYS_PER_THREAD], total = 0, offset = 0;
#pragma unroll
    for (int i = 0; i < KEYS_PER_THREAD; i++)
        total += values[i] = thread_counts[i];
    totals[threadIdx.x] = total;
    __syncthreads();
    for (unsigned thread = 0; thread < threadIdx.x; thread++)
        offset += totals[thread];
#pragma unroll
    for (int i = 0; i < KEYS_PER_THREAD; offset += values[i++])
        thread_counts[i] = offset;
}

static __global__ void scatter_rows(const uint32_t *keys, size_t row_count, const uint32_t *offsets,
                                    const uint32_t *ranks, uint32_t *sorted_rows)
{
    const size_t row = get_global_thread_index();
    if (row < row_count)
        sorted_rows[offsets[keys[row]] + ranks[row]] = (uint32_t)row;
}

int gpu_launch_counting_sort(const uint32_t *keys, size_t row_count, uint32_t *scratch,
                             uint32_t *sorted_rows, void *stream)
{
    uint32_t *counts = scratch, *ranks = scratch + GPU_SORT_KEY_COUNT;
    const launch_config row_launch = get_launch_config(row_count, stream);
    int status =
        cudaMemsetAsync(counts, 0, GPU_SORT_KEY_COUNT * sizeof *counts, (cudaStream_t)stream);
    status = status ?: launch_kernel(count_keys, row_launch, keys, row_count, counts, ranks);
    status = status ?: launch_kernel(compute_key_offsets, get_launch_config(1, stream), counts);
    return status
               ?: launch_kernel(scatter_rows, row_launch, keys, row_count, counts, ranks,
                                sorted_rows);
}
