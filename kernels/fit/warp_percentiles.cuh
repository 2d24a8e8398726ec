/* The percentiles of one posterior, whose samples are divided among the threads of a warp. */
#pragma once

#include "galmap/kernels/fit/warp_search.h"

#include "sample_math.h"

/* `log_flux_unit` is as in struct fit_weighting. */
INLINE gpu_fit_sample make_sample(const fit_bvh *bvh, int32_t slot, float weight, float amplitude,
                                  float log_flux_unit)
{
    return {fit_bvh_get_values(bvh, slot), weight,
            vfloat_log10(amplitude) + (log_flux_unit - fit_bvh_get_log_mean_flux(bvh, slot))};
}

INLINE uniform_cdf load_sample_cdf(const gpu_fit_sample &sample, int property, uint64_t scaled_mask,
                                   float amplitude_width_squared)
{
    const float *values = sample.values + (FIT_ROW_PROPERTIES + 2 * property) * FIT_TILE_SIZE;
    return make_uniform_cdf(__ldg(values), __ldg(values + FIT_TILE_SIZE),
                            scaled_mask >> property & 1, sample.log_amplitude,
                            amplitude_width_squared);
}

/* Returns the warp's total of sums[q] in the lanes that select_by_percentile gives percentile q.
 * Each lane keeps only its own sum after two steps, which takes 6 shuffles instead of 15. */
INLINE float reduce_by_percentile(const float *sums)
{
    const bool is_odd = warp_get_lane() & 1, is_upper = warp_get_lane() & 2;
    const float first = (is_odd ? sums[1] : sums[0]) +
                        __shfl_xor_sync(FULL_WARP_MASK, is_odd ? sums[0] : sums[1], 1);
    const float last = sums[2] + __shfl_xor_sync(FULL_WARP_MASK, sums[2], 1);
    const float second = is_odd ? first : last;
    float total =
        (is_upper ? second : first) + __shfl_xor_sync(FULL_WARP_MASK, is_upper ? first : second, 2);
#pragma unroll
    for (int distance = 4; distance < WARP_SIZE; distance *= 2)
        total += __shfl_xor_sync(FULL_WARP_MASK, total, distance);
    return total;
}

/* Returns the 16th, 50th and 84th percentiles in lanes 0 to 2. Each visitor calls its argument with
 * (uniform_cdf, weight) for all of this thread's samples. `visit_first` is used once, before
 * `visit_again`. `origin` is as for accumulate_moments. */
template <class FirstVisitor, class LaterVisitor>
INLINE float warp_find_percentiles(FirstVisitor visit_first, LaterVisitor visit_again,
                                   float total_weight, float origin, float tolerance)
{
    const float scale = 1 / total_weight;
    float moments[3] = {};
    visit_first(
        [&](uniform_cdf cdf, float weight) { accumulate_moments(cdf, weight, origin, moments); });
    const float moment = reduce_by_percentile(moments) * scale;
    for (int power = 0; power < 3; power++)
        moments[power] = warp_read_lane(moment, power);

    root_search search = init_root_search(origin, moments, tolerance);
    for (int step = 0; step < MAX_ROOT_STEPS; step++) {
        float x[3], sums[3] = {};
        for (int q = 0; q < 3; q++)
            x[q] = warp_read_lane(search.x, q);
        visit_again([&](uniform_cdf cdf, float weight) { accumulate_cdf(cdf, weight, x, sums); });
        float centred_cdf = reduce_by_percentile(sums) * scale;
        if (!warp_ballot(advance_root_search(&search, centred_cdf, step, tolerance)))
            break;
    }
    return search.x;
}
