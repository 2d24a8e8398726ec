/* The row kernel that computes the percentiles of each property from a row's template draws. */
#pragma once

#include "free_redshift_row.cuh"
#include "warp_percentiles.cuh"

struct drawn_posterior {
    gpu_fit_sample *samples;
    int count, heaviest;
    float total_weight;
};

/* Converts the row's draws to consecutive samples, in the same memory. */
INLINE drawn_posterior gather_samples(const warp_row &row)
{
    static_assert(sizeof(gpu_fit_sample) == sizeof(template_draw));
    const free_search &search = row.search;
    template_draw *draws = search.draws + row.position * search.sample_capacity;
    drawn_posterior posterior = {(gpu_fit_sample *)draws};
    float max_weight = 0;
    visit_slices(
        row, [&](int slice) { return row.states[slice].sample_count > 0; },
        [&](int slice) {
            const fit_bvh *bvh = &search.plan.index.bvhs[slice];
            const int first = row.states[slice].first_sample;
            const int count = row.states[slice].sample_count;
            const float log_flux_unit = search.rows.rows[row.index].log_flux_unit +
                                        search.plan.index.log_distance_factors[slice];
            for (int i = warp_get_lane(); i - warp_get_lane() < count; i += WARP_SIZE) {
                const template_draw draw = i < count ? draws[first + i] : template_draw{};
                __syncwarp();
                if (i >= count)
                    continue;
                const gpu_fit_sample sample =
                    make_sample(bvh, draw.slot, draw.weight, draw.amplitude, log_flux_unit);
                memcpy(draws + posterior.count + i, &sample, sizeof sample);
                posterior.total_weight += draw.weight;
                posterior.heaviest =
                    draw.weight > max_weight ? posterior.count + i : posterior.heaviest;
                max_weight = fmaxf(max_weight, draw.weight);
            }
            posterior.count += count;
        });
    const unsigned key = ~vfloat_to_bits(max_weight);
    posterior.heaviest =
        (int)warp_reduce_min(key == warp_reduce_min(key) ? posterior.heaviest : ~0u);
    posterior.total_weight = warp_reduce_add(posterior.total_weight);
    __syncwarp();
    return posterior;
}

/* The loads of this many samples are issued together, to overlap their latencies. */
constexpr int GATHER_DEPTH = 4;

struct write_percentiles {
    static __device__ void run(const warp_row &row)
    {
        const free_search &search = row.search;
        const gpu_fit_index &index = search.plan.index;
        const drawn_posterior posterior = gather_samples(row);
        float *percentiles = search.rows.percentiles + row.index * index.property_count * 3;
        if (posterior.count == 0) {
            for (int i = warp_get_lane(); i < 3 * index.property_count; i += WARP_SIZE)
                percentiles[i] = 0;
            return;
        }
        const gpu_fit_match best = search.rows.matches[row.index];
        const fit_galaxy galaxy = gpu_fit_get_galaxy(&index, &search.rows, row.index);
        const float amplitude_width_squared =
            fit_compute_amplitude_width_squared(&galaxy, best.match.chi2, index.variance_factor);
        const uint64_t scaled_mask = index.bvhs[best.slice].scaled_mask;
        sample_interval *intervals = search.intervals + row.position * search.sample_capacity;
        for (int p = 0; p < index.property_count; p++) {
            auto load_cdf = [&](const gpu_fit_sample &sample) {
                return load_sample_cdf(sample, p, scaled_mask, amplitude_width_squared);
            };
            const float origin = load_cdf(posterior.samples[posterior.heaviest]).centre;
            auto gather_cdfs = [&](auto accumulate) {
                for (int first = warp_get_lane(); first < posterior.count;
                     first += GATHER_DEPTH * WARP_SIZE) {
                    gpu_fit_sample samples[GATHER_DEPTH];
                    uniform_cdf cdfs[GATHER_DEPTH];
                    UNROLL
                    for (int j = 0, i = first; j < GATHER_DEPTH; j++, i += WARP_SIZE)
                        samples[j] = posterior.samples[i < posterior.count ? i : first];
                    UNROLL
                    for (int j = 0; j < GATHER_DEPTH; j++)
                        cdfs[j] = load_cdf(samples[j]);
                    UNROLL
                    for (int j = 0, i = first; j < GATHER_DEPTH; j++, i += WARP_SIZE)
                        if (i < posterior.count) {
                            intervals[i] = {cdfs[j].centre, cdfs[j].slope};
                            accumulate(cdfs[j], samples[j].weight);
                        }
                }
            };
            auto reread_cdfs = [&](auto accumulate) {
#pragma unroll 4
                for (int i = warp_get_lane(); i < posterior.count; i += WARP_SIZE) {
                    const sample_interval interval = intervals[i];
                    accumulate({interval.centre, interval.slope}, posterior.samples[i].weight);
                }
            };
            const float percentile = warp_find_percentiles(
                gather_cdfs, reread_cdfs, posterior.total_weight, origin, index.tolerance);
            if (warp_get_lane() < 3)
                percentiles[3 * p + warp_get_lane()] = percentile;
        }
    }
};
