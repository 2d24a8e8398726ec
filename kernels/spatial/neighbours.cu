/* A thread takes one query point, and adds its neighbours in list order, as a lane of neighbours.c
 * does. The points of a warp are from adjacent bins, so they read nearly the same candidates. */
#include "galmap/kernels/spatial/neighbours_gpu.h"

#include <math.h>

#include "simd/launch.cuh"

static_assert(GPU_NEIGHBOUR_GROUP_SIZE == THREADS_PER_BLOCK);

struct query_point {
    float position[3];
    int32_t label;
    double weight_threshold; /* neighbours of larger weight are counted */
};

struct accumulators {
    double weight, potential;
    int32_t count;
    float max_weight, max_potential;
};

template <bool IS_DENSITY_ONLY>
static __device__ __forceinline__ void accumulate_neighbour(const neighbour_search &search,
                                                            const query_point &query, int32_t index,
                                                            accumulators &sums)
{
    const labelled_points &neighbours = search.neighbours.points;
    const float dx = query.position[0] - __ldg(&neighbours.position[0][index]);
    const float dy = query.position[1] - __ldg(&neighbours.position[1][index]);
    const float dz = query.position[2] - __ldg(&neighbours.position[2][index]);
    const int32_t label = __ldg(&neighbours.label[index]);
    const float weight = __ldg(&neighbours.weight[index]);
    if (!((fabsf(dx) <= search.half_side) & (fabsf(dy) <= search.half_side) &
          (fabsf(dz) <= search.half_side) & (label != query.label)))
        return;
    sums.weight += weight;
    if (IS_DENSITY_ONLY)
        return;
    const float potential = weight / fmaxf(sqrtf(dx * dx + dy * dy + dz * dz), search.min_distance);
    sums.potential += potential;
    sums.count += weight > query.weight_threshold;
    /* Among neighbours of equal weight, select the nearest, which has the largest potential. */
    sums.max_potential = fmaxf(weight <= sums.max_weight ? sums.max_potential : 0,
                               weight >= sums.max_weight ? potential : 0);
    sums.max_weight = fmaxf(sums.max_weight, weight);
}

template <bool IS_DENSITY_ONLY>
static __global__ void compute_sums(const gpu_neighbour_group *groups,
                                    gpu_neighbour_result *results)
{
    const gpu_neighbour_group group = groups[blockIdx.x];
    const neighbour_search search = *group.search;
    const labelled_points &queries = search.queries.points;
    const size_t index = group.first_query + threadIdx.x;
    if (index >= queries.count)
        return;
    const query_point query = {
        {queries.position[0][index], queries.position[1][index], queries.position[2][index]},
        queries.label[index],
        queries.weight[index] * search.min_weight_ratio};
    const bin_box box =
        find_bin_box(&search.grid, query.position, query.position, search.padded_half_side);
    accumulators sums = {};
    for (int32_t x = box.first[0]; x <= box.last[0]; x++)
        for (int32_t y = box.first[1]; y <= box.last[1]; y++) {
            const int32_t *offsets = get_column_offsets(&search.grid, &search.neighbours, x, y);
            const int32_t end = __ldg(&offsets[box.last[2] + 1]);
            for (int32_t i = __ldg(&offsets[box.first[2]]); i < end; i++)
                accumulate_neighbour<IS_DENSITY_ONLY>(search, query, i, sums);
        }
    results[group.first_result + threadIdx.x] = {
        (float)(sums.weight * search.density_factor), (float)sums.count,
        (float)(sums.potential * search.potential_factor),
        (float)(sums.max_potential * search.potential_factor)};
}

int gpu_launch_neighbour_sums(const gpu_neighbour_group *groups, size_t group_count,
                              bool is_density_only, gpu_neighbour_result *results, void *stream)
{
    return launch_kernel(is_density_only ? compute_sums<true> : compute_sums<false>,
                         get_launch_config(group_count * THREADS_PER_BLOCK, stream), groups,
                         results);
}
