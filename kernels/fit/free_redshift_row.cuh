/* The framework of the row kernels. A warp takes one row, and its threads take the slices or the
 * samples in turn. Every sum is in an order that depends on the row alone. */
#pragma once

#include "free_redshift.cuh"
#include "galmap/kernels/fit/finalisation.h"
#include "galmap/kernels/simd/scalar_math.h"
#include "simd/launch.cuh"
#include "tile_math.h"

/* The row of this warp. */
struct warp_row {
    const free_search &search;
    size_t position, index;
    int slice_count;
    slice_state *states;
    const float *penalties;
};

template <class Function, class... Arguments>
static __global__ void __launch_bounds__(THREADS_PER_BLOCK, 4)
    process_rows(const __grid_constant__ free_search search, Arguments... arguments)
{
    const size_t position = get_global_thread_index() / WARP_SIZE;
    if (position >= *search.rows.count)
        return;
    const size_t index = search.rows.indices[position];
    const int slice_count = search.plan.index.slice_count;
    Function::run({search, position, index, slice_count, search.states + position * slice_count,
                   search.rows.penalties + index * slice_count},
                  arguments...);
}

template <class Function, class... Arguments>
static int launch_row_kernel(const free_search &search, void *stream, Arguments... arguments)
{
    return launch_kernel(process_rows<Function, Arguments...>,
                         get_launch_config(search.rows.capacity * WARP_SIZE, stream), search,
                         arguments...);
}

INLINE void append_to_list(const warp_row &row, int slice)
{
    const slice_lists &lists = row.search.lists;
    lists.positions[slice * row.search.rows.capacity + atomicAdd(&lists.counts[slice], 1)] =
        (uint32_t)row.position;
}

constexpr gpu_fit_match NO_MATCH = {0, {INFINITY, 0, -1, 0}};

/* The best template of a scanned slice, in the CPU's arithmetic. */
INLINE fit_match rescore_best_tile(const warp_row &row, int slice, fit_galaxy *slice_galaxy)
{
    const gpu_fit_index &index = row.search.plan.index;
    const fit_bvh *bvh = &index.bvhs[slice];
    const fit_galaxy source = gpu_fit_get_galaxy(&index, &row.search.rows, row.index);
    /* Every thread writes the same weights, after all have finished with the previous ones. */
    __syncwarp();
    *slice_galaxy = fit_apply_model_errors(
        bvh, &source, row.search.band_weights + row.position * index.band_count);
    const int32_t tile = row.states[slice].best_tile;
    float chi2, amplitude;
    score_tiles(bvh, &tile, 1, slice_galaxy, &chi2, &amplitude);
    const float penalty =
        bvh->prior ? compute_prior_penalty(bvh, tile * FIT_TILE_SIZE, slice_galaxy, amplitude) : 0;
    const unsigned key = chi2 < INFINITY ? float_to_sort_key(chi2) : ~0u;
    const int lane = __ffs(warp_ballot(key == warp_reduce_min(key))) - 1;
    return {warp_read_lane(chi2 - penalty, lane), warp_read_lane(amplitude, lane),
            tile * FIT_TILE_SIZE + lane, warp_read_lane(penalty, lane)};
}

/* Calls visit(slice) on the whole warp, in ascending order, where is_selected(slice). */
template <class Predicate, class Visitor>
INLINE void visit_slices(const warp_row &row, Predicate is_selected, Visitor visit)
{
    for (int first = 0; first < row.slice_count; first += WARP_SIZE) {
        const int slice = first + warp_get_lane();
        for (unsigned mask = warp_ballot(slice < row.slice_count && is_selected(slice)); mask;
             mask &= mask - 1)
            visit(first + __ffs(mask) - 1);
    }
}
