#include "galmap/kernels/paint/histograms.h"

#include "galmap/kernels/paint/row_transform.h"
#include "simd/launch.cuh"

constexpr int ROWS_PER_BLOCK = 2048;
constexpr int MAX_SHARED_BIN_COUNT = 256;

static __device__ void add_to_accumulator(int64_t *accumulator, int64_t value)
{
    atomicAdd((unsigned long long *)accumulator, (unsigned long long)value);
}

/* A block counts the bins get_bin(row) of its rows, except negative ones. Few bins are counted in
 * shared memory first, where atomic operations on one address are cheap. */
template <class BinGetter>
static __device__ void count_rows(size_t block_index, size_t row_count, int bin_count,
                                  BinGetter get_bin, int64_t *counts)
{
    __shared__ unsigned shared_counts[MAX_SHARED_BIN_COUNT];
    const int shared_bin_count = bin_count <= MAX_SHARED_BIN_COUNT ? bin_count : 0;
    for (int bin = threadIdx.x; bin < shared_bin_count; bin += THREADS_PER_BLOCK)
        shared_counts[bin] = 0;
    __syncthreads();
    const size_t end = (block_index + 1) * ROWS_PER_BLOCK;
    for (size_t row = end - ROWS_PER_BLOCK + threadIdx.x; row < end && row < row_count;
         row += THREADS_PER_BLOCK) {
        const int bin = get_bin(row);
        if (bin >= shared_bin_count)
            add_to_accumulator(&counts[bin], 1);
        else if (bin >= 0)
            atomicAdd(&shared_counts[bin], 1);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < shared_bin_count; bin += THREADS_PER_BLOCK)
        if (shared_counts[bin])
            add_to_accumulator(&counts[bin], shared_counts[bin]);
}

static __device__ int find_axis_bin(const gpu_histogram_axis &axis, size_t row)
{
    if (!axis.values)
        return 0;
    float value = axis.is_logarithmic ? portable_log10f(axis.values[row]) : axis.values[row];
    if (axis.divisors)
        value -= portable_log10f(axis.divisors[row]);
    return histogram_find_bin(value, axis.min_value, axis.bins_per_unit, axis.bin_count);
}

static __global__ void accumulate_histograms(const __grid_constant__ gpu_histogram_set set)
{
    const gpu_histogram histogram = set.items[blockIdx.x % set.count];
    const int width = histogram.y.bin_count + 1;
    const auto get_bin = [&](size_t row) {
        return find_axis_bin(histogram.x, row) * width + find_axis_bin(histogram.y, row);
    };
    count_rows(blockIdx.x / set.count, set.row_count, (histogram.x.bin_count + 1) * width, get_bin,
               histogram.counts);
}

static __global__ void accumulate_slice(slice_columns columns, size_t row_count, int64_t *sums)
{
    const size_t row = get_global_thread_index();
    if (row >= row_count || !slice_includes_row(&columns, row))
        return;
    const size_t pixel = slice_find_pixel(&columns, row);
    add_to_accumulator(&sums[pixel], 1);
    add_to_accumulator(&sums[SLICE_PIXEL_COUNT + pixel], slice_get_fixed_point_mass(&columns, row));
}

static __global__ void count_flags(const uint32_t *flags, size_t row_count, int64_t *counts)
{
    const auto get_bin = [=](size_t row) {
        return flags[row] ? (int)(flags[row] % PAINT_FLAG_COMBINATION_COUNT) : -1;
    };
    count_rows(blockIdx.x, row_count, PAINT_FLAG_COMBINATION_COUNT, get_bin, counts);
}

static launch_config get_counting_config(size_t row_count, int histogram_count, void *stream)
{
    return {(row_count + ROWS_PER_BLOCK - 1) / ROWS_PER_BLOCK * histogram_count, THREADS_PER_BLOCK,
            0, stream};
}

int gpu_launch_histograms(const gpu_histogram_set *set, void *stream)
{
    const int status = launch_kernel(accumulate_histograms,
                                     get_counting_config(set->row_count, set->count, stream), *set);
    if (status || !set->slice_sums)
        return status;
    return launch_kernel(accumulate_slice, get_launch_config(set->row_count, stream), set->slice,
                         set->row_count, set->slice_sums);
}

int gpu_launch_flag_counts(const uint32_t *flags, size_t row_count, int64_t *counts, void *stream)
{
    return launch_kernel(count_flags, get_counting_config(row_count, 1, stream), flags, row_count,
                         counts);
}
