/* Sample weights and the percentile root search. Shared by the CPU and GPU kernels. */
#pragma once

#include <float.h>

#include "galmap/kernels/fit/posterior.h"

#include "simd/elementwise.h"

constexpr int MAX_ROOT_STEPS = 60;

INLINE vint is_sample_included(const struct fit_weighting *weighting, vfloat chi2, vfloat amplitude)
{
    return (chi2 <= weighting->max_chi2) & (amplitude > 0);
}

/* exp((reference_chi2 - chi2) / 2). */
INLINE vfloat compute_likelihood(const struct fit_weighting *weighting, vfloat chi2)
{
    return vfloat_exp2((weighting->reference_chi2 - chi2) * 0.72134752f);
}

/* For one vector of templates, whose row 0 is at `values`. */
INLINE vfloat compute_sample_weight(const struct fit_bvh *bvh, const float *values,
                                    const struct fit_weighting *weighting, vfloat chi2,
                                    vfloat amplitude)
{
    vfloat weight = compute_likelihood(weighting, chi2);
    if (!bvh->prior)
        weight *= vfloat_load(values + (size_t)FIT_ROW_WEIGHT * FIT_TILE_SIZE);
    return vfloat_select(is_sample_included(weighting, chi2, amplitude), weight, vfloat_splat(0));
}

/* The offset of the scaled properties, for the vector of templates that starts at `slot`. It is
 * finite even where weight = 0 and the amplitude is 0 or NaN. */
INLINE vfloat compute_log_amplitude(const struct fit_bvh *bvh, size_t slot, vfloat weight,
                                    vfloat amplitude, float log_flux_unit)
{
    vfloat sum =
        vfloat_log10(vfloat_select(weight > 0, amplitude, vfloat_splat(1))) + log_flux_unit;
    return bvh->log_mean_flux ? sum - vfloat_load(bvh->log_mean_flux + slot) : sum;
}

/* The CDF of one property of a sample: 1/2 + clamp((x - centre) * slope, -1/2, 1/2). */
struct uniform_cdf {
    vfloat centre, slope;
};

/* `centre` and `encoded_width` are the property's two rows in fit_bvh.values. */
INLINE struct uniform_cdf make_uniform_cdf(vfloat centre, vfloat encoded_width, bool is_scaled,
                                           vfloat log_amplitude, float amplitude_width_squared)
{
    if (is_scaled)
        return (struct uniform_cdf){centre + log_amplitude,
                                    vfloat_rsqrt_approx(encoded_width + amplitude_width_squared)};
    return (struct uniform_cdf){centre, encoded_width};
}

/* Adds weight * E[(x - origin)^(k + 1)] to sums[k], for k < 3. To limit cancellation, `origin`
 * should be close to the samples. */
INLINE void accumulate_moments(struct uniform_cdf cdf, vfloat weight, float origin, vfloat *sums)
{
    /* Approximates 1 / (12 slope^2) to 11%. */
    vfloat variance = vfloat_from_bits(0xbca80000u - 2 * vfloat_to_bits(cdf.slope));
    vfloat centre = cdf.centre - origin, weighted_centre = weight * centre;
    vfloat square = vfloat_fma(centre, centre, variance);
    sums[0] += weighted_centre;
    sums[1] = vfloat_fma(weight, square, sums[1]);
    sums[2] = vfloat_fma(weighted_centre, square + (variance + variance), sums[2]);
}

/* Adds weight * (CDF(x[q]) - 1/2) to sums[q], for q < 3. */
INLINE void accumulate_cdf(struct uniform_cdf cdf, vfloat weight, const float *x, vfloat *sums)
{
    vfloat median_value = (x[1] - cdf.centre) * cdf.slope;
    UNROLL
    for (int q = 0; q < 3; q++) {
        vfloat value =
            q == 1 ? median_value : vfloat_fma(cdf.slope, vfloat_splat(x[q] - x[1]), median_value);
        sums[q] = vfloat_fma(weight, vfloat_clamp_magnitude(value, 0.5f), sums[q]);
    }
}

/* In each lane, a secant search with a bisection fallback for CDF(x) = target. In every group of
 * four lanes, the first three have the targets 0.16, 0.5 and 0.84. */
struct root_search {
    vfloat x, low, high;
    vfloat previous_x, previous_residual;
    vfloat x_tolerance;
    vfloat excess_error; /* positive until the search has converged */
};

INLINE vfloat select_by_percentile(float p16, float p50, float p84)
{
    vint index = vint_iota() & 3;
    return vfloat_select(index == 0, vfloat_splat(p16),
                         vfloat_select(index == 2, vfloat_splat(p84), vfloat_splat(p50)));
}

/* `moments` are the first three normalised moments about `origin`. The bracket is from Cantelli's
 * inequality, and the initial x is an empirical function of mean, variance and skewness.
 * previous_x holds an estimate of 1 / density, for a first step by Newton's method. */
INLINE struct root_search init_root_search(vfloat origin, const vfloat *moments, float tolerance)
{
    vfloat offset = moments[0], mean = origin + offset;
    vfloat variance = moments[1] * 1.0001f - offset * offset, sigma = vfloat_sqrt(variance);
    vfloat third_moment = moments[2] - offset * (3 * variance + offset * offset);
    vfloat skewness = vfloat_clamp_magnitude(third_moment / (variance * sigma), 3);
    vfloat damping = 7.5f / (7.5f + skewness * skewness), asymmetry = skewness * damping;
    return (struct root_search){
        .x = mean + sigma * damping *
                        (select_by_percentile(-1.06f, 0, 1.06f) +
                         asymmetry * select_by_percentile(0, -0.23f, 0)),
        .low = mean - sigma * select_by_percentile(2.45f, 1.07f, 0.47f),
        .high = mean + sigma * select_by_percentile(0.47f, 1.07f, 2.45f),
        .previous_x = sigma * damping *
                      (select_by_percentile(3.7f, 2.6f, 3.7f) +
                       asymmetry * select_by_percentile(-1.4f, 0, 1.4f)),
        .previous_residual = vfloat_splat(1),
        .x_tolerance = tolerance * vfloat_min(sigma, vfloat_splat(0.2f)) + 1e-5f,
        .excess_error = sigma,
    };
}

/* Takes one step, given centred_cdf = CDF(x) - 1/2. Returns a bit for each unconverged lane. */
INLINE unsigned advance_root_search(struct root_search *search, vfloat centred_cdf, int step,
                                    float tolerance)
{
    vfloat x = search->x, residual = centred_cdf - select_by_percentile(-0.34f, 0, 0.34f);
    vfloat low = vfloat_select(residual < 0, x, search->low);
    vfloat high = vfloat_select(residual < 0, search->high, x);

    vfloat next =
        x - residual * (step ? (x - search->previous_x) / (residual - search->previous_residual)
                             : search->previous_x);
    vint is_accepted = (next > low) & (next < high) &
                       (vfloat_abs(residual) < 0.8f * vfloat_abs(search->previous_residual));
    /* The final step is not verified, so it must be short: from a region of low density a long one
     * could overshoot a mode. */
    vint is_short = vfloat_abs(next - x) < 8 * search->x_tolerance;
    vfloat max_residual =
        vfloat_select(is_short, vfloat_splat(tolerance), vfloat_splat(tolerance / 3));
    vfloat excess_error =
        vfloat_min(vfloat_abs(residual) - max_residual, high - low - search->x_tolerance);
    is_accepted &= (excess_error > 0) | is_short;
    next =
        vfloat_select(is_accepted, next, vfloat_select(excess_error > 0, 0.5f * (low + high), x));

    vint is_active = search->excess_error > 0;
    next = vfloat_select(is_active, next, x);
    excess_error = vfloat_select(is_active, excess_error, vfloat_splat(0));
    *search = (struct root_search){next, low, high, x, residual, search->x_tolerance, excess_error};
    return vfloat_compare_le(vfloat_splat(FLT_MIN), excess_error);
}
