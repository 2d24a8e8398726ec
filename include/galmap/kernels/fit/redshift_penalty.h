/* Redshift priors, as a penalty of -2 ln prior per slice. `z` and `z_error` are a row's values in
 * the catalogue. */
#pragma once

#include "galmap/kernels/fit/row.h"

/* The Gaussian prior is truncated at this many standard deviations. */
constexpr double FIT_REDSHIFT_PRIOR_TRUNCATION = 6;

struct fit_slice_range {
    size_t first, end;
};

/* The slices that the prior of a FIT_SLICE_FREE row allows. */
ELEMENTWISE struct fit_slice_range fit_find_allowed_slices(const struct fit_parameters *parameters,
                                                           float z, float z_error)
{
    if (!fit_uses_redshift(parameters, z))
        return (struct fit_slice_range){0, parameters->grid.count};
    double radius = FIT_REDSHIFT_PRIOR_TRUNCATION * z_error;
    double low = fmax(z - radius, 0.0), high = fmin(z + radius, parameters->max_redshift);
    return (struct fit_slice_range){distance_table_find_slice(parameters->distances, low),
                                    distance_table_find_slice(parameters->distances, high) + 1};
}

/* The prior is flat if `z_error` is infinite. For a posterior, a slice's probability is divided
 * among its templates, whose total weight varies with the age of the Universe; fit_bvh.prior is
 * already divided. A search for the best match alone uses the probability density. */
ELEMENTWISE double fit_compute_slice_penalty(const struct fit_parameters *parameters, size_t slice,
                                             double z, double z_error)
{
    double low = redshift_grid_get_edge(parameters->grid, slice);
    double high = redshift_grid_get_edge(parameters->grid, slice + 1);
    double prior = high - low;
    if (parameters->slices[slice].template_count == 0)
        return INFINITY;
    if (isfinite(z_error)) {
        double scale = ((low + high) / 2 > z ? M_SQRT1_2 : -M_SQRT1_2) / z_error;
        prior = fabs(erfc((low - z) * scale) - erfc((high - z) * scale));
    }
    double total_weight =
        parameters->bvhs[slice].prior ? 1 : parameters->slices[slice].total_weight;
    return -2 * log(prior / (parameters->percentile_count > 1 ? total_weight : high - low));
}

/* Writes the penalties of `slices`, relative to their minimum. */
ELEMENTWISE void fit_compute_prior_penalties(const struct fit_parameters *parameters,
                                             struct fit_slice_range slices, double z,
                                             double z_error, double *penalties)
{
    double min_penalty = INFINITY;
    for (size_t s = slices.first; s < slices.end; s++) {
        penalties[s] = fit_compute_slice_penalty(parameters, s, z, z_error);
        min_penalty = min_penalty < penalties[s] ? min_penalty : penalties[s];
    }
    for (size_t s = slices.first; s < slices.end; s++)
        penalties[s] = isfinite(penalties[s]) ? penalties[s] - min_penalty : INFINITY;
}

/* The normalisation of the likelihood, -2 ln(1 / product of the errors), relative to that without
 * model errors. Without it, a redshift at which the models are uncertain would fit any galaxy. */
ELEMENTWISE double fit_compute_model_error_penalty(const struct fit_bvh *bvh,
                                                   const struct fit_galaxy *galaxy)
{
    double product = 1, sum = 0;
    for (int b = 0; b < bvh->band_count; b++) {
        product *= fit_compute_variance_ratio(galaxy, b, bvh->model_variances[b]);
        if (product > 1e200) {
            sum += log(product);
            product = 1;
        }
    }
    return sum + log(product);
}

/* Writes penalties[slice] for the slices of fit_find_allowed_slices, which must be built. They
 * include the population prior and the normalisation of the model errors. */
ELEMENTWISE void fit_compute_penalties(const struct fit_parameters *parameters, const float *record,
                                       float z, float z_error, double *penalties)
{
    const struct fit_slice_range slices = fit_find_allowed_slices(parameters, z, z_error);
    const bool has_gaussian_prior = fit_uses_redshift(parameters, z);
    if (has_gaussian_prior)
        fit_compute_prior_penalties(parameters, slices, z, z_error, penalties);

    const float *flux = record + FIT_RECORD_FLUX;
    const struct fit_galaxy galaxy = {flux, flux + parameters->band_count};
    for (size_t s = slices.first; s < slices.end; s++) {
        const struct fit_bvh *bvh = &parameters->bvhs[s];
        double penalty = has_gaussian_prior ? penalties[s] : parameters->flat_penalties[s];
        if (bvh->prior)
            penalty += *parameters->slices[s].prior_penalty;
        if (bvh->model_variances)
            penalty += fit_compute_model_error_penalty(bvh, &galaxy);
        penalties[s] = penalty;
    }
}
