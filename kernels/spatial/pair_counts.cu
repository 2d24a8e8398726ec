/* A warp takes one leaf of a job's first subtree, with one point in each thread, through the second
 * subtree. All of its threads visit the same nodes and read the same candidate, so nothing
 * diverges. Slots are as in pair_counts.c. */
#include "galmap/kernels/spatial/pair_counts_gpu.h"

#include <float.h>
#include <string.h>

#include "galmap/kernels/spatial/pair_bounds.h"
#include "simd/launch.cuh"
#include "simd/warp.cuh"

constexpr int WARPS_PER_BLOCK = THREADS_PER_BLOCK / WARP_SIZE;
constexpr int MAX_EDGES_PER_PASS = 4;

static_assert(PAIR_LEAF_SIZE == WARP_SIZE);
static_assert(PAIR_LEAF_SIZE * PAIR_LEAF_SIZE / PAIR_MOMENT_UNIT < UINT32_MAX);

/* For a 16-byte load. */
struct alignas(16) coordinate_pair {
    double values[2];
};

/* IS_FUSED selects fused multiply-adds. */
template <pair_metric METRIC, bool IS_FUSED> struct leaf_traversal {
    static constexpr int MOMENT_COUNT = METRIC == PAIR_METRIC_MOMENTS ? PAIR_MAX_MOMENT_COUNT : 1;

    const pair_binning &binning;
    const double *squared_edges;    /* in shared memory */
    int64_t (*slots)[MOMENT_COUNT]; /* in shared memory; only lane 0 adds to them */
    const pair_node &leaf;
    double position[3]; /* of this thread's point, shifted */

    static __device__ __forceinline__ double add_square(double x, double sum)
    {
        return IS_FUSED ? fma(x, x, sum) : x * x + sum;
    }

    /* Rounds a value in [0, 1] to a multiple of PAIR_MOMENT_UNIT. */
    static __device__ __forceinline__ uint32_t convert_to_fixed_point(double value)
    {
        value += 0x1p52 * PAIR_MOMENT_UNIT;
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        return (uint32_t)bits;
    }

    __device__ __forceinline__ int count_edges_up_to(double square) const
    {
        int count = 0;
        for (int first = 0; first <= binning.bin_count; first += WARP_SIZE) {
            const int edge = first + warp_get_lane();
            count +=
                __popc(warp_ballot(edge <= binning.bin_count && squared_edges[edge] <= square));
        }
        return count;
    }

    __device__ __forceinline__ void add_to_slot(int slot, int moment, int64_t value) const
    {
        if (warp_get_lane() == 0)
            slots[slot][moment] += value;
    }

    template <int EDGE_COUNT>
    __device__ __forceinline__ void compare_candidate(double x, double y, double z,
                                                      const double *edges,
                                                      uint32_t (*below)[MOMENT_COUNT]) const
    {
        const double dx = position[0] - x, dy = position[1] - y, dz = position[2] - z;
        double square = add_square(dy, dx * dx);
        if (METRIC != PAIR_METRIC_PROJECTED)
            square = add_square(dz, square);
        const bool is_in_depth = METRIC != PAIR_METRIC_PROJECTED || fabs(dz) < binning.max_depth;
        uint32_t moments[PAIR_MAX_MOMENT_COUNT] = {1};
        if (METRIC == PAIR_METRIC_MOMENTS) {
            const double ratio = dz * dz / (square > DBL_MIN ? square : DBL_MIN);
            moments[1] = convert_to_fixed_point(ratio);
            moments[2] = convert_to_fixed_point(ratio * ratio);
        }
#pragma unroll
        for (int e = 0; e < EDGE_COUNT; e++)
            if (is_in_depth & (square < edges[e]))
#pragma unroll
                for (int m = 0; m < MOMENT_COUNT; m++)
                    below[e][m] += moments[m];
    }

    /* Compares the pairs of two leaves with EDGE_COUNT edges. If `is_own_leaf`, it removes each
     * point's pair with itself, and counts the others once. */
    template <int EDGE_COUNT>
    __device__ __forceinline__ void compare_edges(const pair_leaf &candidates, bool is_own_leaf,
                                                  int first_edge, int last_slot) const
    {
        double edges[EDGE_COUNT];
        uint32_t below[EDGE_COUNT][MOMENT_COUNT] = {};
#pragma unroll
        for (int e = 0; e < EDGE_COUNT; e++)
            edges[e] = squared_edges[first_edge + e];
#pragma unroll 4
        for (int i = 0; i < PAIR_LEAF_SIZE; i += 2) {
            const coordinate_pair x = *(const coordinate_pair *)&candidates.position[0][i];
            const coordinate_pair y = *(const coordinate_pair *)&candidates.position[1][i];
            const coordinate_pair z = *(const coordinate_pair *)&candidates.position[2][i];
#pragma unroll
            for (int j = 0; j < 2; j++)
                compare_candidate<EDGE_COUNT>(x.values[j], y.values[j], z.values[j], edges, below);
        }
#pragma unroll
        for (int e = 0; e < EDGE_COUNT; e++)
#pragma unroll
            for (int m = 0; m < MOMENT_COUNT; m++) {
                int64_t sum = __reduce_add_sync(FULL_WARP_MASK, below[e][m]);
                if (is_own_leaf)
                    sum = (sum - (m == 0 ? leaf.point_count : 0)) / 2;
                add_to_slot(first_edge + e, m, sum);
                if (first_edge + e < last_slot)
                    add_to_slot(first_edge + e + 1, m, -sum);
            }
    }

    /* Handles the edges from `edge` to before `end_edge`. */
    __device__ __forceinline__ void count_leaf_pairs(const pair_leaf &candidates, bool is_own_leaf,
                                                     int edge, int end_edge, int last_slot) const
    {
        for (; end_edge - edge >= MAX_EDGES_PER_PASS; edge += MAX_EDGES_PER_PASS)
            compare_edges<MAX_EDGES_PER_PASS>(candidates, is_own_leaf, edge, last_slot);
        if (end_edge - edge == 3)
            compare_edges<3>(candidates, is_own_leaf, edge, last_slot);
        else if (end_edge - edge == 2)
            compare_edges<2>(candidates, is_own_leaf, edge, last_slot);
        else if (end_edge - edge == 1)
            compare_edges<1>(candidates, is_own_leaf, edge, last_slot);
    }

    /* Counts the pairs with `node` and returns true, or returns false if its children must be
     * visited. `first_leaf` is the lowest leaf index that the own leaf pairs with; `own_leaf` is
     * the index at which it pairs with itself unshifted, or -1. */
    __device__ __forceinline__ bool visit_node(const pair_node &node, const pair_leaf *leaves,
                                               const double shift[3], int first_leaf,
                                               int own_leaf) const
    {
        pair_bounds bounds;
        if (node.first_leaf + node.leaf_count <= first_leaf ||
            !pair_compute_bounds(&binning, METRIC, &leaf, &node, shift, &bounds))
            return true;
        const int first_slot = count_edges_up_to(bounds.min_square);
        const int last_slot = count_edges_up_to(bounds.max_square);
        /* Whether the sum of all the pairs follows from the point counts. */
        const bool has_known_total = METRIC != PAIR_METRIC_MOMENTS && !bounds.needs_depth_test;
        const bool is_own_leaf = node.first_leaf == own_leaf;
        if (node.leaf_count > 1 && (first_slot < last_slot || !has_known_total ||
                                    node.first_leaf < first_leaf || is_own_leaf))
            return false;
        if (has_known_total)
            add_to_slot(last_slot, 0,
                        is_own_leaf ? leaf.point_count * (leaf.point_count - 1) / 2
                                    : leaf.point_count * node.point_count);
        count_leaf_pairs(leaves[node.first_leaf], is_own_leaf, first_slot,
                         last_slot + (!has_known_total && last_slot <= binning.bin_count),
                         last_slot);
        return true;
    }

    __device__ __forceinline__ void visit_images(const gpu_pair_job &job)
    {
        const pair_node *root = job.second.root;
        const bool is_same_tree = job.first.leaves == job.second.leaves;
        pair_images images;
        const int image_count = pair_find_images(&binning, &leaf, root, &images);
        for (int image = 0; image < image_count; image++) {
            double shift[3];
            const int order = pair_get_image_shift(&images, image, binning.period, shift);
#pragma unroll
            for (int axis = 0; axis < 3; axis++)
                position[axis] =
                    job.first.leaves[leaf.first_leaf].position[axis][warp_get_lane()] + shift[axis];
            const int first_leaf = is_same_tree ? leaf.first_leaf + (order < 0) : 0;
            const int own_leaf = is_same_tree && order == 0 ? leaf.first_leaf : -1;
            /* In preorder, a subtree with n leaves has 2 n - 1 consecutive nodes. */
            for (int index = 0, end = 2 * root->leaf_count - 1; index < end;) {
                const pair_node node = root[index];
                index += visit_node(node, job.second.leaves, shift, first_leaf, own_leaf)
                             ? 2 * node.leaf_count - 1
                             : 1;
            }
        }
    }
};

static __device__ const pair_node *find_leaf_node(const pair_node *node, int leaf_index)
{
    while (node->leaf_count > 1)
        node = pair_node_get_child(node, leaf_index >= node->first_leaf + node[1].leaf_count);
    return node;
}

template <pair_metric METRIC, bool IS_FUSED>
static __global__ void count_pairs(const __grid_constant__ pair_binning binning,
                                   const gpu_pair_job *jobs, size_t job_count, int warps_per_job,
                                   int64_t *sums)
{
    constexpr int MOMENT_COUNT = leaf_traversal<METRIC, IS_FUSED>::MOMENT_COUNT;
    __shared__ double squared_edges[PAIR_MAX_BIN_COUNT + 1];
    __shared__ int64_t block_slots[WARPS_PER_BLOCK][PAIR_MAX_BIN_COUNT + 2][MOMENT_COUNT];
    const size_t warp = get_global_thread_index() / WARP_SIZE, job_index = warp / warps_per_job;
    const int leaf_offset = (int)(warp % warps_per_job), bin_count = binning.bin_count;
    const auto slots = block_slots[threadIdx.x / WARP_SIZE];
    for (int edge = threadIdx.x; edge <= bin_count; edge += THREADS_PER_BLOCK)
        squared_edges[edge] = binning.squared_edges[edge];
    for (int slot = warp_get_lane(); slot < bin_count + 2; slot += WARP_SIZE)
        for (int m = 0; m < MOMENT_COUNT; m++)
            slots[slot][m] = 0;
    __syncthreads();
    if (job_index >= job_count || leaf_offset >= jobs[job_index].first.root->leaf_count)
        return;

    const gpu_pair_job job = jobs[job_index];
    const pair_node leaf =
        *find_leaf_node(job.first.root, job.first.root->first_leaf + leaf_offset);
    leaf_traversal<METRIC, IS_FUSED>{binning, squared_edges, slots, leaf}.visit_images(job);
    __syncwarp();
    unsigned long long *job_sums =
        (unsigned long long *)sums + job_index * MOMENT_COUNT * bin_count;
    for (int bin = warp_get_lane(); bin < bin_count; bin += WARP_SIZE)
        for (int m = 0; m < MOMENT_COUNT; m++)
            if (slots[bin + 1][m])
                atomicAdd(&job_sums[m * bin_count + bin], slots[bin + 1][m]);
}

template <bool IS_FUSED> static auto select_kernel(pair_metric metric)
{
    return metric == PAIR_METRIC_DISTANCE    ? count_pairs<PAIR_METRIC_DISTANCE, IS_FUSED>
           : metric == PAIR_METRIC_PROJECTED ? count_pairs<PAIR_METRIC_PROJECTED, IS_FUSED>
                                             : count_pairs<PAIR_METRIC_MOMENTS, IS_FUSED>;
}

int gpu_launch_pair_counts(const pair_binning *binning, enum isa isa, const gpu_pair_job *jobs,
                           size_t job_count, int max_leaf_count, int64_t *sums, void *stream)
{
    const size_t sum_count =
        job_count * binning->bin_count * pair_metric_get_moment_count(binning->metric);
    const auto kernel = isa == ISA_BASELINE ? select_kernel<false>(binning->metric)
                                            : select_kernel<true>(binning->metric);
    const int status = cudaMemsetAsync(sums, 0, sum_count * sizeof *sums, (cudaStream_t)stream);
    return status
               ?: launch_kernel(kernel,
                                get_launch_config(job_count * max_leaf_count * WARP_SIZE, stream),
                                *binning, jobs, job_count, max_leaf_count, sums);
}
