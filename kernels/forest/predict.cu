/* A thread takes one row through the trees, which stay in global memory. The cost is the number of
 * cache lines that a warp reads, so for means and quantiles the rows are first sorted by their leaf
 * in the first tree: adjacent rows then follow similar paths in every tree. */
#include "galmap/kernels/forest/predict_gpu.h"

#include "forest/traversal.cuh"
#include "simd/launch.cuh"

/* [input][thread], so that threads at different splits cause no bank conflicts. */
extern __shared__ float shared_floats[];

static __global__ void draw_members(gpu_forest_predictor predictor,
                                    const __grid_constant__ gpu_forest_request request)
{
    const size_t row = get_global_thread_index();
    if (row >= request.row_count)
        return;
    const gpu_forest &forest = predictor.forest;
    const random_bits bits = request.draw_bits[row];
    const int32_t leaf = forest_find_leaf(forest, forest_select_tree(&bits, forest.tree_count),
                                          [&](int input) { return request.inputs[input][row]; });
    const int32_t member =
        forest.members[forest_select_member(forest.member_offsets, leaf, bits.word[1])];
    for (int k = 0; k < predictor.target_count; k++)
        request.draws[k][row] = predictor.values[(size_t)member * predictor.width + k];
    if (request.drawn_rows)
        request.drawn_rows[row] = member;
}

/* Leaves are numbered depth first, so those with equal keys are adjacent in the tree. */
static __global__ void compute_sort_keys(gpu_forest forest,
                                         const __grid_constant__ gpu_forest_request request,
                                         uint32_t *keys)
{
    const size_t row = get_global_thread_index();
    if (row >= request.row_count)
        return;
    const int64_t leaf =
        forest_find_leaf(forest, 0, [&](int input) { return request.inputs[input][row]; });
    keys[row] = (uint32_t)(leaf * GPU_SORT_KEY_COUNT / forest.leaf_offsets[1]);
}

static __device__ __forceinline__ void add_leaf_means(const gpu_forest_predictor &predictor,
                                                      int32_t leaf, float *sums)
{
    const float *means = predictor.leaf_means + (size_t)leaf * predictor.width;
    if (predictor.width == 1) {
        sums[0] += *means;
        return;
    }
#pragma unroll
    for (int k = 0; k < FOREST_VALUE_WIDTH; k += 4)
        if (k < predictor.target_count) {
            const float4 values = *(const float4 *)(means + k);
            sums[k] += values.x, sums[k + 1] += values.y;
            sums[k + 2] += values.z, sums[k + 3] += values.w;
        }
}

/* Writes the means, if they are requested, and samples[sample][sorted index] unless it is nullptr.
 */
static __global__ void traverse_trees(gpu_forest_predictor predictor,
                                      const __grid_constant__ gpu_forest_request request,
                                      const uint32_t *sorted_rows, int32_t *samples)
{
    const size_t index = get_global_thread_index();
    if (index >= request.row_count)
        return;
    const gpu_forest &forest = predictor.forest;
    const uint32_t row = sorted_rows[index];
    float *inputs = shared_floats + threadIdx.x;
    for (int i = 0; i < forest.input_count; i++)
        inputs[i * THREADS_PER_BLOCK] = request.inputs[i][row];

    const bool has_means = request.means[0];
    float sums[FOREST_VALUE_WIDTH] = {};
    for (int tree = 0; tree < forest.tree_count && (has_means || tree < FOREST_SAMPLE_COUNT);
         tree++) {
        const int32_t leaf = forest_find_leaf(
            forest, tree, [=](int input) { return inputs[input * THREADS_PER_BLOCK]; });
        if (has_means)
            add_leaf_means(predictor, leaf, sums);
#pragma unroll 1
        for (int s = tree; s < FOREST_SAMPLE_COUNT && samples; s += forest.tree_count)
            samples[s * request.row_count + index] = forest.members[forest_select_member(
                forest.member_offsets, leaf, forest_get_sample_word(s))];
    }
#pragma unroll
    for (int k = 0; k < FOREST_VALUE_WIDTH; k++)
        if (k < predictor.target_count && has_means)
            request.means[k][row] = sums[k] / (float)forest.tree_count;
}

/* A bitonic network. Its indices are constants, so `values` stays in registers. */
template <int GAP, int RUN_LENGTH> static __device__ __forceinline__ void sort_values(float *values)
{
#pragma unroll
    for (int i = 0; i < FOREST_SAMPLE_COUNT; i++)
        if (!(i & GAP)) {
            const int other = 2 * GAP == RUN_LENGTH ? i ^ (RUN_LENGTH - 1) : i + GAP;
            const float minimum = fminf(values[i], values[other]);
            values[other] = fmaxf(values[i], values[other]);
            values[i] = minimum;
        }
    if constexpr (GAP > 1)
        sort_values<GAP / 2, RUN_LENGTH>(values);
    else if constexpr (RUN_LENGTH < FOREST_SAMPLE_COUNT)
        sort_values<RUN_LENGTH, 2 * RUN_LENGTH>(values);
}

/* A thread takes one target of one row. */
static __global__ void compute_quantiles(gpu_forest_predictor predictor,
                                         const __grid_constant__ gpu_forest_request request,
                                         const uint32_t *sorted_rows, const int32_t *samples)
{
    const size_t index = get_global_thread_index() / predictor.target_count;
    const size_t target = get_global_thread_index() % predictor.target_count;
    if (index >= request.row_count)
        return;
    float values[FOREST_SAMPLE_COUNT];
#pragma unroll
    for (int s = 0; s < FOREST_SAMPLE_COUNT; s++)
        values[s] =
            predictor
                .values[(size_t)samples[s * request.row_count + index] * predictor.width + target];
    sort_values<1, 2>(values);
#pragma unroll 1
    for (int q = 0; q < request.quantile_count; q++) {
        const sample_position position = request.positions[target][q];
        float low = 0, high = 0;
#pragma unroll
        for (int s = 0; s < FOREST_SAMPLE_COUNT - 1; s++) {
            low = s == position.index ? values[s] : low;
            high = s == position.index ? values[s + 1] : high;
        }
        request.quantiles[target][q][sorted_rows[index]] =
            forest_interpolate_samples(low, high, position.fraction);
    }
}

static int launch_sorted_traversal(const gpu_forest_predictor &predictor,
                                   const gpu_forest_request &request, uint32_t *scratch,
                                   void *stream)
{
    const size_t row_count = request.row_count;
    uint32_t *keys = scratch, *sorted_rows = keys + row_count;
    uint32_t *sort_scratch = sorted_rows + row_count;
    int32_t *samples = request.quantile_count
                           ? (int32_t *)sort_scratch + gpu_get_sort_scratch_length(row_count)
                           : nullptr;
    launch_config launch = get_launch_config(row_count, stream);
    int status = launch_kernel(compute_sort_keys, launch, predictor.forest, request, keys);
    status = status ?: gpu_launch_counting_sort(keys, row_count, sort_scratch, sorted_rows, stream);
    launch.shared_bytes = predictor.forest.input_count * sizeof(float[THREADS_PER_BLOCK]);
    status =
        status ?: launch_kernel(traverse_trees, launch, predictor, request, sorted_rows, samples);
    if (status || !samples)
        return status;
    return launch_kernel(compute_quantiles,
                         get_launch_config(row_count * predictor.target_count, stream), predictor,
                         request, sorted_rows, samples);
}

int gpu_launch_forest_prediction(const gpu_forest_predictor *predictor,
                                 const gpu_forest_request *request, void *scratch, void *stream)
{
    int status = cudaSuccess;
    if (request->draws[0])
        status = launch_kernel(draw_members, get_launch_config(request->row_count, stream),
                               *predictor, *request);
    if (status || (!request->means[0] && !request->quantile_count))
        return status;
    return launch_sorted_traversal(*predictor, *request, (uint32_t *)scratch, stream);
}
