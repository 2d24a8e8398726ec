/* The slice kernels. A warp claims a group of 32 rows from the list of one slice, finds each row's
 * candidate tiles, and scores them eight at a time. The warps of a multiprocessor work on the same
 * slice, whose templates stay in its L1 cache. */
#include "free_redshift_traversal.cuh"

#include <algorithm>

#include "simd/launch.cuh"

constexpr int MAX_WARPS_PER_BLOCK = 4;
constexpr int MIN_BLOCKS_PER_SM = 4; /* allows 128 registers a thread; with fewer, ptxas spills */
constexpr size_t MAX_BLOCK_COUNT = 160 * MIN_BLOCKS_PER_SM;

/* Rubin's band count has its own instantiation, which holds a row's fluxes in registers. */
constexpr int UNROLLED_BAND_COUNT = 6;

/* A weight overflows if its chi2 is about 170 below the reference. */
constexpr float MAX_REFERENCE_EXCESS = 60;

INLINE void accumulate_candidates(group_row &row, const candidate_tiles &candidates)
{
    float min_chi2 = INFINITY, weight = 0;
    int32_t best_tile = 0;
#pragma unroll 1
    for (int i = warp_get_lane() / QUAD_SIZE; i < candidates.count; i += QUADS_PER_WARP) {
        scored_templates scored = score_candidate(candidates, i);
        weight += (scored.weight[0] + scored.weight[1]) + (scored.weight[2] + scored.weight[3]);
        float tile_chi2 = get_min_lane(scored.chi2);
        best_tile = tile_chi2 < min_chi2 ? scored.tile : best_tile;
        min_chi2 = fminf(min_chi2, tile_chi2);
    }
    if (!warp_ballot(min_chi2 <= candidates.weighting.max_chi2))
        return;
    unsigned key = vfloat_to_bits(fmaxf(min_chi2, 0))[0], min_key = warp_reduce_min(key);
    best_tile = (int32_t)warp_reduce_min(key == min_key ? (unsigned)best_tile : ~0u);
    weight = warp_reduce_add(weight);
    if (warp_get_lane() == 0) {
        row.scan.weight += weight;
        if (__uint_as_float(min_key) < row.scan.min_chi2) {
            row.scan.min_chi2 = __uint_as_float(min_key);
            row.scan.best_tile = best_tile;
        }
    }
}

template <int BAND_COUNT> INLINE void scan_group(const row_group<BAND_COUNT> &group, bool is_active)
{
    group_row &row = load_row(group);
    slice_state &state = group.get_state();
    row.reference_chi2 = state.reference_chi2;
    for (bool is_pending = is_active; warp_ballot(is_pending);) {
        row.scan = {INFINITY, 0, 0};
        visit_candidates(group, is_pending, row.reference_chi2 + state.max_box_delta_chi2,
                         [](int, group_row &target, const candidate_tiles &candidates) {
                             accumulate_candidates(target, candidates);
                         });
        if (is_pending && row.scan.min_chi2 < row.reference_chi2 - MAX_REFERENCE_EXCESS) {
            row.reference_chi2 = row.scan.min_chi2;
        } else if (is_pending) {
            state.reference_chi2 = row.reference_chi2;
            state.min_chi2 = row.scan.min_chi2;
            state.weight = row.scan.weight;
            state.best_tile = row.scan.best_tile;
            is_pending = false;
        }
    }
}

constexpr int FRACTION_BITS = 20; /* of the fixed-point numbers of samples */

/* Systematic resampling, as in fit_resample_tile but of single templates. */
INLINE void sample_candidates(group_row &row, const candidate_tiles &candidates,
                              template_draw *draws)
{
    auto [scale, next, end, accumulator] = row.sample;
#pragma unroll 1
    for (int first = 0; first < candidates.count; first += QUADS_PER_WARP) {
        const int index = first + warp_get_lane() / QUAD_SIZE;
        scored_templates scored = {};
        if (index < candidates.count)
            scored = score_candidate(candidates, index);
        const vfloat weight = scored.weight * scale;
        const vuint fraction(vfloat_min(weight, 1) * (float)(1 << FRACTION_BITS));
        const uint32_t lane_sum = fraction[0] + fraction[1] + fraction[2] + fraction[3];
        const uint32_t lane_end = accumulator + warp_scan_add(lane_sum);
        uint32_t sum = lane_end - lane_sum;
        UNROLL
        for (int i = 0; i < QUAD_SIZE; i++) {
            const uint32_t offset = sum >> FRACTION_BITS;
            sum += fraction[i];
            if (sum >> FRACTION_BITS > offset && next + (int32_t)offset < end)
                draws[next + offset] = {scored.tile * FIT_TILE_SIZE + quad_get_first_lane() + i,
                                        fmaxf(weight[i], 1), scored.amplitude[i]};
        }
        accumulator = warp_read_lane(lane_end, WARP_SIZE - 1);
        next += (int32_t)(accumulator >> FRACTION_BITS);
        accumulator %= 1 << FRACTION_BITS;
    }
    __syncwarp();
    if (warp_get_lane() == 0)
        row.sample = {scale, next < end ? next : end, end, accumulator};
}

constexpr uint32_t GOLDEN_RATIO_FRACTION = 0x9e3779b9; /* its multiples are evenly spread */

template <int BAND_COUNT>
INLINE void sample_group(const row_group<BAND_COUNT> &group, bool is_active)
{
    group_row &row = load_row(group);
    slice_state &state = group.get_state();
    row.reference_chi2 = state.reference_chi2;
    row.sample = {state.probability / state.weight, state.first_sample,
                  state.first_sample + (int32_t)state.probability + EXTRA_SAMPLES_PER_SLICE,
                  group.slice * GOLDEN_RATIO_FRACTION >> (32 - FRACTION_BITS)};
    visit_candidates(group, is_active, state.reference_chi2 + state.max_box_delta_chi2,
                     [&](int lane, group_row &target, const candidate_tiles &candidates) {
                         size_t position = warp_read_lane(group.position, lane);
                         sample_candidates(target, candidates,
                                           group.search.draws +
                                               position * group.search.sample_capacity);
                     });
    if (is_active)
        state.sample_count = row.sample.next - state.first_sample;
}

/* Advances `slice`, cyclically, to the first of `remaining_count` slices that has unclaimed rows.
 * Returns false if there is none. */
INLINE bool find_pending_slice(const slice_lists &lists, int slice_count, int &slice,
                               int &remaining_count)
{
    while (remaining_count > 0) {
        const int candidate = (slice + warp_get_lane()) % slice_count;
        const unsigned mask =
            warp_ballot(warp_get_lane() < remaining_count &&
                        *(volatile uint32_t *)&lists.cursors[candidate] < lists.counts[candidate]);
        const int distance = mask ? __ffs(mask) - 1 : WARP_SIZE;
        slice = (slice + distance) % slice_count;
        remaining_count -= distance;
        if (mask)
            return true;
    }
    return false;
}

/* Only speed depends on the result. */
INLINE uint32_t get_multiprocessor_index()
{
    uint32_t index = blockIdx.x;
#ifdef __CUDA_ARCH__
    asm("mov.u32 %0, %%smid;" : "=r"(index));
#endif
    return index;
}

extern __shared__ float shared_floats[];

/* Each multiprocessor starts at its own slice. A warp continues until every list is claimed. */
template <slice_task TASK, int BAND_COUNT>
static __global__ void __launch_bounds__(MAX_WARPS_PER_BLOCK *WARP_SIZE, MIN_BLOCKS_PER_SM)
    process_slices(const __grid_constant__ free_search search)
{
    const gpu_fit_index &index = search.plan.index;
    const slice_lists &lists = search.lists;
    /* The shuffle tells the compiler that the address can be in a uniform register. */
    const int warp = warp_read_lane((int)threadIdx.x / WARP_SIZE, 0);
    char *memory =
        (char *)shared_floats + warp * get_group_size(BAND_COUNT ? BAND_COUNT : index.band_count);
    int slice =
        (int)((uint64_t)(get_multiprocessor_index() * GOLDEN_RATIO_FRACTION) * index.slice_count >>
              32);
    int remaining_count = index.slice_count;
    for (;;) {
        uint32_t first = warp_get_lane() == 0 ? atomicAdd(&lists.cursors[slice], WARP_SIZE) : 0;
        first = warp_read_lane(first, 0);
        const uint32_t count = lists.counts[slice];
        if (first >= count) {
            if (find_pending_slice(lists, index.slice_count, slice, remaining_count))
                continue;
            return;
        }
        /* A thread without a row repeats the first, but writes nothing. */
        const bool is_active = first + warp_get_lane() < count;
        const row_group<BAND_COUNT> group = {search, index.bvhs[slice], slice, memory,
                                             lists.positions[slice * search.rows.capacity + first +
                                                             (is_active ? warp_get_lane() : 0)]};
        if constexpr (TASK == slice_task::SCAN)
            scan_group(group, is_active);
        else if constexpr (TASK == slice_task::SAMPLE)
            sample_group(group, is_active);
        else if (is_active)
            descend_to_tile(group);
    }
}

template <slice_task TASK> static int launch_slice_kernel(const free_search &search, void *stream)
{
    const int band_count = search.plan.index.band_count;
    const size_t group_size = get_group_size(band_count);
    const size_t warp_count = std::min<size_t>(MAX_WARPS_PER_BLOCK, MAX_SHARED_BYTES / group_size);
    const size_t block_count = std::min(MAX_BLOCK_COUNT, search.rows.capacity / warp_count + 1);
    return launch_kernel(
        band_count == UNROLLED_BAND_COUNT ? process_slices<TASK, UNROLLED_BAND_COUNT>
                                          : process_slices<TASK, 0>,
        {block_count, (int)warp_count * WARP_SIZE, warp_count * group_size, stream}, search);
}

int launch_slice_task(slice_task task, const free_search &search, void *stream)
{
    return task == slice_task::DESCEND ? launch_slice_kernel<slice_task::DESCEND>(search, stream)
           : task == slice_task::SCAN  ? launch_slice_kernel<slice_task::SCAN>(search, stream)
                                       : launch_slice_kernel<slice_task::SAMPLE>(search, stream);
}
