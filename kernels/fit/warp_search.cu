/* One warp fits one galaxy at a fixed redshift. It traverses the BVH depth-first, one block or tile
 * per half-warp. Control flow is warp-uniform, as is every variable that does not describe the
 * thread's lane of a tile. */
#include "galmap/kernels/fit/warp_search.h"
#include "galmap/kernels/simd/scalar_math.h"

#include "simd/launch.cuh"
#include "tile_math.h"
#include "warp_percentiles.cuh"

constexpr int THREADS_PER_SEARCH_BLOCK = GPU_SEARCH_WARPS_PER_BLOCK * WARP_SIZE;
/* Each thread keeps this many samples in registers during the percentile searches. */
constexpr int CACHED_SAMPLE_COUNT = 8;
constexpr unsigned NO_KEY = 0xffffffff;

extern __shared__ float shared_floats[]; /* [warp][flux, weight][band] */

/* The block or tile of this half-warp. If only one remains, the upper half repeats it as padding.
 */
struct selected_node {
    int32_t index;
    bool is_padding;
};

/* This thread's box at one level. */
struct lane_box {
    int32_t index;
    unsigned sort_key;         /* the bits of sin^2(angle), with the lane in the lowest five */
    box_projection projection; /* `centre` is 0 if the box is empty, padding or already visited */
};

INLINE lane_box project_block(const fit_bvh &bvh, int level, selected_node block,
                              const fit_galaxy &galaxy)
{
    inner_products sums = compute_block_products(&bvh, level, block.index, &galaxy);
    box_projection projection = project_boxes(&sums, 0, 1 / galaxy.squared_norm);
    float squared_sine = fmaxf(1 - projection.parallel / projection.centre, 0);
    projection.centre = block.is_padding ? 0 : projection.centre;
    return {block.index * FIT_TILE_SIZE + vint_iota(),
            vfloat_to_bits(squared_sine) / WARP_SIZE * WARP_SIZE + warp_get_lane(), projection};
}

/* Selects the two unvisited boxes of smallest angle that pass the bound, and marks them visited.
 * Returns false if there is none. */
INLINE bool select_boxes(lane_box &box, float max_squared_sine, selected_node &selected)
{
    unsigned key = test_box_bounds(box.projection, max_squared_sine) ? box.sort_key : NO_KEY;
    unsigned first = warp_reduce_min(key);
    if (first == NO_KEY)
        return false;
    unsigned second = warp_reduce_min(key == first ? NO_KEY : key);
    if (key <= second)
        box.projection.centre = 0;
    bool is_upper = warp_get_lane() >= LANE_COUNT, is_padding = is_upper && second == NO_KEY;
    selected = {warp_read_lane(box.index, (is_upper && !is_padding ? second : first) % WARP_SIZE),
                is_padding};
    return true;
}

/* Calls visit(slot, chi2, amplitude) on the whole warp for every tile that may contain a
 * chi2 <= chi2_upper_bound, which `visit` may lower. chi2 is NaN in lanes without a template. */
template <class Visitor>
INLINE void traverse_bvh(const fit_bvh &bvh, const fit_galaxy &galaxy,
                         const float &chi2_upper_bound, Visitor visit)
{
    lane_box box = {}, parents[FIT_MAX_LEVELS];
    for (int root = 0; root < bvh.root_block_count; root += 2) {
        int block = root + warp_get_lane() / LANE_COUNT, level = -1;
        selected_node node = {block < bvh.root_block_count ? block : root,
                              block >= bvh.root_block_count};
        do {
            if (level + 1 < bvh.level_count) {
                if (level >= 0)
                    parents[level] = box;
                box = project_block(bvh, ++level, node, galaxy);
            } else {
                float chi2, amplitude;
                score_tiles(&bvh, &node.index, 1, &galaxy, &chi2, &amplitude);
                visit(node.index * FIT_TILE_SIZE + vint_iota(), node.is_padding ? NAN : chi2,
                      amplitude);
            }
            float max_squared_sine =
                compute_max_squared_sine(&bvh, 1 / galaxy.squared_norm, chi2_upper_bound);
            while (!select_boxes(box, max_squared_sine, node) && --level >= 0)
                box = parents[level];
        } while (level >= 0);
    }
}

/* One galaxy at its slice. */
struct galaxy_task {
    const fit_bvh &bvh;
    fit_galaxy galaxy; /* with the model errors */
    float log_flux_unit;
};

/* As fit_apply_model_errors, with a band for each thread. The result is in shared memory. */
INLINE fit_galaxy load_slice_galaxy(const fit_bvh &bvh, fit_galaxy galaxy, float *shared_fluxes,
                                    float *shared_weights)
{
    const float *variances = bvh.model_variances;
    __syncwarp();
    for (int b = warp_get_lane(); b < bvh.band_count; b += WARP_SIZE) {
        shared_fluxes[b] = galaxy.flux[b];
        shared_weights[b] =
            variances ? galaxy.weight[b] / fit_compute_variance_ratio(&galaxy, b, variances[b])
                      : galaxy.weight[b];
    }
    __syncwarp();
    galaxy.flux = shared_fluxes;
    galaxy.weight = shared_weights;
    if (variances) {
        galaxy.squared_norm = 0;
        for (int b = 0; b < bvh.band_count; b++)
            galaxy.squared_norm += galaxy.weight[b] * galaxy.flux[b] * galaxy.flux[b];
    }
    return galaxy;
}

struct sample_set {
    gpu_fit_sample *samples;
    int capacity;
    int count; /* if above `capacity`, the excess is not stored */
    float total_weight;
};

/* A template that was within the posterior's range when it was visited. It is stored in the memory
 * of a sample. */
struct [[gnu::may_alias]] alignas(gpu_fit_sample) candidate {
    int32_t slot;
    float chi2, amplitude;
};
static_assert(sizeof(candidate) == sizeof(gpu_fit_sample));

/* Appends the `item` of each thread with `is_kept`, in the order of the lanes. */
template <class Item>
INLINE void append_items(sample_set &posterior, bool is_kept, const Item &item)
{
    const unsigned mask = warp_ballot(is_kept);
    const int position = posterior.count + __popc(mask & ((1u << warp_get_lane()) - 1));
    if (is_kept && position < posterior.capacity)
        ((Item *)posterior.samples)[position] = item;
    posterior.count += __popc(mask);
}

/* `x` must not be NaN. */
INLINE float find_warp_minimum(float x)
{
    const uint32_t key = warp_reduce_min(float_to_sort_key(x));
    return vfloat_from_bits(key >> 31 ? key ^ 1u << 31 : ~key);
}

/* With a posterior, also stores the candidates in `posterior`. The first tile is usually the best,
 * so this costs few more tiles than a search that knew the minimum. */
template <bool with_posterior>
INLINE fit_match find_best_match(const gpu_fit_index &index, const galaxy_task &task,
                                 sample_set &posterior)
{
    const fit_bvh &bvh = task.bvh;
    float min_score = INFINITY, max_box_chi2 = INFINITY;
    float lane_score = INFINITY, lane_amplitude = 0;
    int32_t lane_slot = -1;
    auto visit = [&](int32_t slot, float chi2, float amplitude) {
        if (chi2 < min_score) {
            lane_score = chi2;
            lane_amplitude = amplitude;
            lane_slot = slot;
        }
        min_score = find_warp_minimum(lane_score);
        max_box_chi2 = with_posterior ? min_score + index.max_box_delta_chi2 : min_score;
        if (with_posterior) {
            const fit_weighting weighting = {min_score, min_score + index.max_delta_chi2};
            append_items(posterior, is_sample_included(&weighting, chi2, amplitude),
                         candidate{slot, chi2, amplitude});
        }
    };
    traverse_bvh(bvh, task.galaxy, max_box_chi2, visit);
    if (min_score == INFINITY)
        return {INFINITY, 0, -1, 0};
    const int lane = __ffs(warp_ballot(lane_score == min_score)) - 1;
    const int32_t slot = warp_read_lane(lane_slot, lane);
    const float amplitude = warp_read_lane(lane_amplitude, lane);
    float penalty = 0;
    if (bvh.prior)
        penalty = warp_read_lane(
            compute_prior_penalty(&bvh, slot - slot % FIT_TILE_SIZE, &task.galaxy, amplitude),
            lane);
    return {min_score - penalty, amplitude, slot, penalty};
}

/* The weight is 0 unless the template is in the posterior. */
INLINE gpu_fit_sample convert_candidate(const galaxy_task &task, const fit_weighting &weighting,
                                        candidate item)
{
    if (!is_sample_included(&weighting, item.chi2, item.amplitude))
        return {};
    gpu_fit_sample sample =
        make_sample(&task.bvh, item.slot, compute_likelihood(&weighting, item.chi2), item.amplitude,
                    task.log_flux_unit);
    if (!task.bvh.prior)
        sample.weight *= __ldg(sample.values + FIT_ROW_WEIGHT * FIT_TILE_SIZE);
    return sample;
}

/* Replaces the candidates, which must all be stored, by samples. */
INLINE void convert_candidates(const galaxy_task &task, const fit_weighting &weighting,
                               sample_set &posterior)
{
    const int candidate_count = posterior.count;
    float total_weight = 0;
    posterior.count = 0;
    __syncwarp();
    for (int first = 0; first < candidate_count; first += WARP_SIZE) {
        gpu_fit_sample sample = {};
        if (first + warp_get_lane() < candidate_count)
            sample = convert_candidate(
                task, weighting, ((const candidate *)posterior.samples)[first + warp_get_lane()]);
        total_weight += sample.weight;
        __syncwarp();
        append_items(posterior, sample.weight > 0, sample);
    }
    posterior.total_weight = warp_reduce_add(total_weight);
    __syncwarp();
}

/* Traverses the BVH again. Samples with weight < `threshold` are resampled systematically per lane,
 * which leaves at most total_weight / threshold + WARP_SIZE. */
INLINE void collect_samples(const gpu_fit_index &index, const galaxy_task &task,
                            const fit_weighting &weighting, float threshold, sample_set &posterior)
{
    float accumulator = threshold * (warp_get_lane() + 0.5f) / WARP_SIZE, total_weight = 0;
    posterior.count = 0;
    __syncwarp();
    auto append_sample = [&](int32_t slot, float chi2, float amplitude) {
        gpu_fit_sample sample = convert_candidate(task, weighting, {slot, chi2, amplitude});
        if (sample.weight < threshold) {
            accumulator += sample.weight;
            sample.weight = sample.weight > 0 && accumulator >= threshold ? threshold : 0;
            accumulator -= sample.weight;
        }
        total_weight += sample.weight;
        append_items(posterior, sample.weight > 0, sample);
    };
    traverse_bvh(task.bvh, task.galaxy, weighting.reference_chi2 + index.max_box_delta_chi2,
                 append_sample);
    posterior.total_weight = warp_reduce_add(total_weight);
    __syncwarp();
}

/* Turns the candidates of find_best_match into samples. */
INLINE void complete_posterior(const gpu_fit_index &index, const galaxy_task &task, fit_match best,
                               sample_set &posterior)
{
    const float score = fit_match_get_score(best);
    const fit_weighting weighting = {score, score + index.max_delta_chi2};
    if (posterior.count <= posterior.capacity)
        convert_candidates(task, weighting, posterior);
    /* The first pass finds the total weight, and a second resamples to about half the capacity. */
#pragma unroll 1
    for (int pass = 0; pass < 2 && posterior.count > posterior.capacity; pass++)
        collect_samples(index, task, weighting, 2 * posterior.total_weight / posterior.capacity,
                        posterior);
    if (posterior.count > posterior.capacity)
        __trap();
}

/* Calls visit(k) for this thread's cached samples, in pairs so that their loads overlap. */
template <class Visitor> INLINE void visit_cached_samples(int sample_count, Visitor visit)
{
#pragma unroll
    for (int k = 0; k < CACHED_SAMPLE_COUNT; k += 2) {
        if (k * WARP_SIZE >= sample_count)
            break;
        visit(k);
        visit(k + 1);
    }
}

/* Writes percentiles[property][3]. */
INLINE void summarise_posterior(const gpu_fit_index &index, const galaxy_task &task, fit_match best,
                                float amplitude_width_squared, const sample_set &posterior,
                                float *percentiles)
{
    const gpu_fit_sample best_sample =
        make_sample(&task.bvh, best.slot, 0, best.amplitude, task.log_flux_unit);
    gpu_fit_sample samples[CACHED_SAMPLE_COUNT];
#pragma unroll
    for (int k = 0; k < CACHED_SAMPLE_COUNT; k++) {
        const int i = k * WARP_SIZE + warp_get_lane();
        samples[k] = i < posterior.count ? posterior.samples[i] : best_sample;
    }
    const uint64_t scaled_mask = task.bvh.scaled_mask;
    for (int p = 0; p < index.property_count; p++) {
        auto load_cdf = [&](const gpu_fit_sample &sample) {
            return load_sample_cdf(sample, p, scaled_mask, amplitude_width_squared);
        };
        auto visit_uncached = [&](auto accumulate) {
#pragma unroll 2
            for (int i = CACHED_SAMPLE_COUNT * WARP_SIZE + warp_get_lane(); i < posterior.count;
                 i += WARP_SIZE) {
                const gpu_fit_sample sample = posterior.samples[i];
                accumulate(load_cdf(sample), sample.weight);
            }
        };
        uniform_cdf cdfs[CACHED_SAMPLE_COUNT] = {};
        auto visit_first = [&](auto accumulate) {
            visit_cached_samples(posterior.count, [&](int k) {
                accumulate(cdfs[k] = load_cdf(samples[k]), samples[k].weight);
            });
            visit_uncached(accumulate);
        };
        auto visit_again = [&](auto accumulate) {
            visit_cached_samples(posterior.count,
                                 [&](int k) { accumulate(cdfs[k], samples[k].weight); });
            visit_uncached(accumulate);
        };
        const float percentile =
            warp_find_percentiles(visit_first, visit_again, posterior.total_weight,
                                  load_cdf(best_sample).centre, index.tolerance);
        if (warp_get_lane() < 3)
            percentiles[3 * p + warp_get_lane()] = percentile;
    }
}

/* Floats of shared memory for one array of bands. The padding allows 16-byte loads. */
ELEMENTWISE int get_band_stride(int band_count)
{
    return (band_count + 3) / 4 * 4;
}

template <bool with_posterior>
INLINE void search_row(const gpu_fit_index &index, const gpu_fit_rows &rows, size_t row,
                       sample_set posterior)
{
    const int stride = get_band_stride(index.band_count), slice = rows.rows[row].first_slice;
    float *shared =
        (float *)__builtin_assume_aligned(shared_floats, 16) + threadIdx.x / WARP_SIZE * 2 * stride;
    const fit_bvh &bvh = index.bvhs[slice];
    const fit_galaxy galaxy = gpu_fit_get_galaxy(&index, &rows, row);
    const galaxy_task task = {bvh, load_slice_galaxy(bvh, galaxy, shared, shared + stride),
                              rows.rows[row].log_flux_unit};
    const fit_match best = find_best_match<with_posterior>(index, task, posterior);
    if (warp_get_lane() == 0)
        rows.matches[row] = {slice, best};
    if (!with_posterior || !(best.amplitude > 0))
        return;
    complete_posterior(index, task, best, posterior);
    summarise_posterior(
        index, task, best,
        fit_compute_amplitude_width_squared(&galaxy, best.chi2, index.variance_factor), posterior,
        rows.percentiles + row * 3 * index.property_count);
}

/* Blocks an SM. 4, 5 and 6 allow 128, 96 and 80 registers a thread; with fewer, ptxas spills. */
constexpr int POSTERIOR_BLOCK_COUNT = 4;
#if __CUDA_ARCH__ == 900
constexpr int BEST_BLOCK_COUNT = 6;
#else
constexpr int BEST_BLOCK_COUNT = 5;
#endif

template <bool with_posterior>
static __global__ void __launch_bounds__(THREADS_PER_SEARCH_BLOCK,
                                         with_posterior ? POSTERIOR_BLOCK_COUNT : BEST_BLOCK_COUNT)
    search_rows(gpu_fit_index index, gpu_fit_rows rows, gpu_warp_search search)
{
    const size_t warp = get_global_thread_index() / WARP_SIZE;
    const sample_set posterior = {search.samples + warp * search.sample_capacity,
                                  search.sample_capacity};
    const uint32_t part_size = (*rows.count + gridDim.x - 1) / gridDim.x,
                   first = blockIdx.x * part_size;
    const uint32_t end = first + part_size < *rows.count ? first + part_size : *rows.count;
    for (uint32_t position = first + threadIdx.x / WARP_SIZE; position < end;
         position += GPU_SEARCH_WARPS_PER_BLOCK)
        search_row<with_posterior>(index, rows, rows.indices[position], posterior);
}

int gpu_launch_warp_search(const gpu_fit_index *index, const gpu_fit_rows *rows,
                           const gpu_warp_search *search, void *stream)
{
    const size_t shared_bytes =
        sizeof(float) * 2 * GPU_SEARCH_WARPS_PER_BLOCK * get_band_stride(index->band_count);
    const launch_config launch = {search->block_count, THREADS_PER_SEARCH_BLOCK, shared_bytes,
                                  stream};
    const auto kernel = index->property_count ? search_rows<true> : search_rows<false>;
    return launch_kernel(kernel, launch, *index, *rows, *search);
}
