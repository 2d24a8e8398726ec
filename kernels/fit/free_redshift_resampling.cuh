/* The row kernels that draw slices from p(z), for the mixture of a replaced p(z) and for the
 * posterior samples. */
#pragma once

#include "free_redshift_row.cuh"

/* Slices with less probability than this many samples are resampled before their templates. */
constexpr int MIN_SAMPLES_PER_SLICE = 16;

/* Systematic resampling. Calls visit(slice, draw count) on the whole warp, with a slice for each
 * thread that may be past the last. The expected counts must total less than 2^15. */
template <class Getter, class Visitor>
INLINE void resample_slices(const warp_row &row, Getter get_expected_count, Visitor visit)
{
    constexpr int FRACTION_BITS = 16;
    uint32_t total = 1 << (FRACTION_BITS - 1);
    for (int first = 0; first < row.slice_count; first += WARP_SIZE) {
        const int slice = first + warp_get_lane();
        const float count = slice < row.slice_count ? get_expected_count(slice) : 0;
        const uint32_t fraction = (uint32_t)(count * (1 << FRACTION_BITS) + 0.5f);
        const uint32_t sum = total + warp_scan_add(fraction);
        total = warp_read_lane(sum, WARP_SIZE - 1);
        visit(slice, (int)(sum >> FRACTION_BITS) - (int)((sum - fraction) >> FRACTION_BITS));
    }
}

/* Returns the factor that makes the sum of get_weight(slice) equal to `total`; 0 if the sum is 0.
 */
template <class Getter>
INLINE float compute_normalisation(const warp_row &row, float total, Getter get_weight)
{
    float sum = 0;
    for (int slice = warp_get_lane(); slice < row.slice_count; slice += WARP_SIZE)
        sum += get_weight(slice);
    sum = warp_reduce_add(sum);
    return sum > 1e-30f && sum < INFINITY ? total / sum : 0;
}

/* Draws the slices of a replaced p(z), as fit_marginalise_over_redshift does. */
struct list_mixture_slices {
    static __device__ void run(const warp_row &row, const bool *is_replaced)
    {
        if (!is_replaced[row.index])
            return;
        const gpu_free_plan &plan = row.search.plan;
        const float *weights = row.search.rows.slice_weights + row.index * row.slice_count;
        const float scale = compute_normalisation(row, (float)plan.mixture_draw_count,
                                                  [&](int slice) { return weights[slice]; });
        resample_slices(
            row, [&](int slice) { return scale > 0 ? weights[slice] * scale : 0; },
            [&](int slice, int draw_count) {
                if (slice >= row.slice_count)
                    return;
                row.states[slice] = {INFINITY, plan.index.max_delta_chi2, INFINITY};
                if (draw_count > 0 && row.penalties[slice] < INFINITY) {
                    row.states[slice].probability = (float)draw_count;
                    append_to_list(row, slice);
                }
            });
    }
};

/* Removes the slices without a detection from the mixture, and writes the best match. */
struct finalise_mixture {
    static __device__ void run(const warp_row &row, bool *is_replaced)
    {
        if (!is_replaced[row.index])
            return;
        gpu_fit_match best = NO_MATCH;
        visit_slices(
            row, [&](int slice) { return row.states[slice].probability > 0; },
            [&](int slice) {
                fit_galaxy galaxy;
                const fit_match match = rescore_best_tile(row, slice, &galaxy);
                if (!(row.states[slice].weight > 0 && fit_is_detected(&galaxy, match))) {
                    if (warp_get_lane() == 0)
                        row.states[slice].probability = 0;
                } else if (fit_match_get_score(match) < fit_match_get_score(best.match)) {
                    best = {slice, match};
                }
            });
        if (warp_get_lane() == 0 && best.match.slot >= 0)
            row.search.rows.matches[row.index] = best;
        else if (warp_get_lane() == 0)
            is_replaced[row.index] = false;
    }
};

/* Resamples the light slices, reserves samples for those that remain, and lists them. */
struct list_sampled_slices {
    static __device__ void run(const warp_row &row)
    {
        const float scale =
            compute_normalisation(row, (float)row.search.plan.sample_count,
                                  [&](int slice) { return row.states[slice].probability; });
        auto get_expected_count = [&](int slice) {
            return scale > 0 ? row.states[slice].probability * scale : 0;
        };
        int32_t reserved_count = 0;
        resample_slices(
            row,
            [&](int slice) { return fminf(get_expected_count(slice) / MIN_SAMPLES_PER_SLICE, 1); },
            [&](int slice, int draw_count) {
                const float expected_count =
                    draw_count ? fmaxf(get_expected_count(slice), MIN_SAMPLES_PER_SLICE) : 0;
                const int32_t count =
                    draw_count ? (int32_t)expected_count + EXTRA_SAMPLES_PER_SLICE : 0;
                const int32_t end = reserved_count + warp_scan_add(count);
                reserved_count = warp_read_lane(end, WARP_SIZE - 1);
                if (draw_count && end <= row.search.sample_capacity) {
                    row.states[slice].probability = expected_count;
                    row.states[slice].first_sample = end - count;
                    append_to_list(row, slice);
                }
            });
    }
};
