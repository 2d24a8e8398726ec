/* Adaptive quadrature of one row's posterior over redshift. The nodes are the slices that the
 * search evaluates. They start on a coarse grid, and intervals between them are then bisected.
 *
 * A function that takes the nodes `first` and `end` works on the intervals between them, so that
 * the threads of a GPU can divide a row. */
#pragma once

#include <math.h>
#include <stdint.h>

#include "galmap/kernels/fit/galaxy.h"

/* The spacing of the initial nodes, and the upper limit of fit_search_config.max_slice_step. */
constexpr int FIT_MAX_SLICE_STEP = 8;

constexpr int QUADRATURE_MIN_INTERVAL_COUNT =
    24; /* limits the step under a narrow redshift prior */

/* A template that fits in the middle of a longer interval could be outside the search's window at
 * both of its ends. */
constexpr float QUADRATURE_MAX_FLUX_CHANGE = 6;
/* Above this chi2, the residuals of the best match amplify the effect of a flux change. */
constexpr float QUADRATURE_MAX_TYPICAL_CHI2 = 16;
/* The limit on an interval's probability times its squared flux change, which predicts the error
 * of the interpolation. */
constexpr float QUADRATURE_MAX_ERROR_ESTIMATE = 0.4f;
/* p(z) is discontinuous where models become older than the Universe. An interval whose ends differ
 * by more than this factor counts as having the maximum flux change. */
constexpr float QUADRATURE_MAX_CONTRAST = 20;
/* The population prior depends on distance, so a step in ln(z) counts as this much flux change. */
constexpr float QUADRATURE_FLUX_CHANGE_PER_LOG_REDSHIFT = 8;

struct quadrature_tables {
    size_t slice_count;
    const double *redshifts; /* [slice] */
    const float *widths;     /* [slice], in redshift */
    /* som_cells.slice_flux_change and fit_bvh.model_variances, as [index band][slice]; nullptr if
     * max_slice_step is 1. */
    const float *flux_changes, *model_variances;
    bool has_population_prior;
};

/* The caller allocates the arrays, which are indexed by slice. */
struct slice_quadrature {
    const struct quadrature_tables *tables;
    size_t first, last; /* the allowed slices; both are nodes */
    size_t max_step;
    float *weights;      /* unnormalised probabilities; the caller writes those of the nodes */
    float *flux_changes; /* of a typical template since `first`, in units of the row's errors */
    uint8_t *steps;      /* at a node, the distance to the next one */
};

ELEMENTWISE void quadrature_set_range(struct slice_quadrature *quadrature, size_t first,
                                      size_t slice_count, size_t max_step)
{
    size_t step = slice_count / QUADRATURE_MIN_INTERVAL_COUNT;
    quadrature->first = first;
    quadrature->last = first + slice_count - 1;
    quadrature->max_step = step < 1 ? 1 : step < max_step ? step : max_step;
}

/* The distance from an initial node to the next one; 0 at the last. */
ELEMENTWISE size_t quadrature_get_initial_step(const struct slice_quadrature *quadrature,
                                               size_t node)
{
    size_t step = FIT_MAX_SLICE_STEP - node % FIT_MAX_SLICE_STEP;
    return step < quadrature->last - node ? step : quadrature->last - node;
}

/* One band's term in the squared flux change from `slice` to the next. */
ELEMENTWISE float quadrature_compute_band_change(const struct quadrature_tables *tables,
                                                 const struct fit_galaxy *galaxy, size_t band,
                                                 size_t slice)
{
    size_t index = band * tables->slice_count + slice;
    float squared_snr = galaxy->weight[band] * galaxy->flux[band] * galaxy->flux[band];
    return squared_snr * tables->flux_changes[index] /
           (1 + squared_snr * tables->model_variances[index]);
}

/* flux_changes[slice + 1] - flux_changes[slice], given the sum of the bands' terms. The cap keeps
 * the differences of the running sum accurate. */
ELEMENTWISE float quadrature_compute_flux_change(const struct quadrature_tables *tables,
                                                 size_t slice, float squared_change)
{
    float scale = tables->has_population_prior ? QUADRATURE_FLUX_CHANGE_PER_LOG_REDSHIFT : 0;
    float distance_change = scale * tables->widths[slice] / (float)tables->redshifts[slice + 1];
    float change = sqrtf(squared_change);
    change = change > distance_change ? change : distance_change;
    return change < 2 * QUADRATURE_MAX_FLUX_CHANGE ? change : 2 * QUADRATURE_MAX_FLUX_CHANGE;
}

ELEMENTWISE float quadrature_get_density(const struct slice_quadrature *quadrature, size_t slice)
{
    return quadrature->weights[slice] / quadrature->tables->widths[slice];
}

ELEMENTWISE float quadrature_get_length(const struct slice_quadrature *quadrature, size_t low,
                                        size_t high)
{
    const double *redshifts = quadrature->tables->redshifts;
    return (float)(redshifts[high] - redshifts[low]);
}

/* The trapezoid rule. */
ELEMENTWISE float quadrature_estimate_weight(const struct slice_quadrature *quadrature,
                                             size_t first, size_t end)
{
    float weight = 0;
    for (size_t low = first, high; low < end; low = high) {
        high = low + quadrature->steps[low];
        if (quadrature->weights[low] + quadrature->weights[high] > 0)
            weight += (quadrature_get_density(quadrature, low) +
                       quadrature_get_density(quadrature, high)) /
                      2 * quadrature_get_length(quadrature, low, high);
    }
    return weight;
}

/* What the search has found so far. */
struct quadrature_progress {
    size_t best_slice;
    float best_chi2;
    float total_weight; /* from quadrature_estimate_weight */
};

ELEMENTWISE bool quadrature_is_interval_too_long(const struct slice_quadrature *quadrature,
                                                 size_t low, size_t high, float total_weight,
                                                 float change_factor)
{
    if (high - low > quadrature->max_step)
        return true;
    float change = change_factor * (quadrature->flux_changes[high] - quadrature->flux_changes[low]);
    if (change > QUADRATURE_MAX_FLUX_CHANGE)
        return true;
    float low_weight = quadrature->weights[low], high_weight = quadrature->weights[high];
    if (low_weight > QUADRATURE_MAX_CONTRAST * high_weight ||
        high_weight > QUADRATURE_MAX_CONTRAST * low_weight)
        change = QUADRATURE_MAX_FLUX_CHANGE;
    return quadrature_estimate_weight(quadrature, low, high) * change * change >
           QUADRATURE_MAX_ERROR_ESTIMATE * total_weight;
}

/* Bisects each interval that is too long for the nodes' weights or that ends at the best slice.
 * Writes the added nodes, and returns their number. */
ELEMENTWISE size_t quadrature_refine_intervals(const struct slice_quadrature *quadrature,
                                               size_t first, size_t end,
                                               struct quadrature_progress progress, uint32_t *nodes)
{
    uint8_t *steps = quadrature->steps;
    float chi2_ratio = progress.best_chi2 / QUADRATURE_MAX_TYPICAL_CHI2;
    float change_factor = chi2_ratio > 1 ? sqrtf(chi2_ratio) : 1;
    size_t count = 0;
    for (size_t low = first, high; low < end; low = high) {
        high = low + steps[low];
        if (high - low > 1 && (low == progress.best_slice || high == progress.best_slice ||
                               quadrature_is_interval_too_long(
                                   quadrature, low, high, progress.total_weight, change_factor))) {
            /* The multiple of the largest power of 2, so that rows share their nodes. */
            size_t power = FIT_MAX_SLICE_STEP / 2;
            while (power > (low ^ (high - 1)))
                power /= 2;
            size_t middle = (high - 1) & ~(power - 1);
            steps[low] = (uint8_t)(middle - low);
            steps[middle] = (uint8_t)(high - middle);
            nodes[count++] = (uint32_t)middle;
        }
    }
    return count;
}

/* The fourth root of the density is interpolated. Like the logarithm it is much smoother than a
 * peaked density, but it is finite where that is 0. */
ELEMENTWISE float quadrature_get_root_density(const struct slice_quadrature *quadrature,
                                              size_t slice)
{
    return sqrtf(sqrtf(quadrature_get_density(quadrature, slice)));
}

ELEMENTWISE float quadrature_compute_secant_slope(const struct slice_quadrature *quadrature,
                                                  size_t low, size_t high)
{
    return (quadrature_get_root_density(quadrature, high) -
            quadrature_get_root_density(quadrature, low)) /
           quadrature_get_length(quadrature, low, high);
}

/* The slope at `node` of the parabola through three nodes. `outer` may equal `node`, at an end of
 * the range. The limit keeps a discontinuity beyond a short interval from dominating a long one. */
ELEMENTWISE float quadrature_estimate_slope(const struct slice_quadrature *quadrature, size_t outer,
                                            size_t node, size_t inner)
{
    float inner_slope = quadrature_compute_secant_slope(quadrature, node, inner);
    if (outer == node)
        return inner_slope;
    float length = quadrature_get_length(quadrature, node, inner);
    float fraction = length / quadrature_get_length(quadrature, outer, inner);
    float excess =
        fraction * (quadrature_compute_secant_slope(quadrature, outer, node) - inner_slope);
    float limit = quadrature_get_root_density(quadrature, node) / fabsf(length);
    return inner_slope + (excess < -limit ? -limit : excess < limit ? excess : limit);
}

/* Cubic Hermite interpolation from node `low` to the next. `previous` is the node before `low`. */
ELEMENTWISE void quadrature_interpolate_interval(const struct slice_quadrature *quadrature,
                                                 size_t previous, size_t low, float *factors)
{
    size_t high = low + quadrature->steps[low], next = high + quadrature->steps[high];
    float length = quadrature_get_length(quadrature, low, high);
    float low_root = quadrature_get_root_density(quadrature, low);
    float rise = quadrature_get_root_density(quadrature, high) - low_root;
    float low_excess = quadrature_estimate_slope(quadrature, previous, low, high) * length - rise;
    float high_excess = quadrature_estimate_slope(quadrature, next, high, low) * length - rise;
    float low_density = quadrature_get_density(quadrature, low),
          high_density = quadrature_get_density(quadrature, high);
    const float *widths = quadrature->tables->widths;
    for (size_t s = low + 1; s < high; s++) {
        float t = quadrature_get_length(quadrature, low, s) / length;
        float root = low_root + t * (rise + (1 - t) * ((1 - t) * low_excess - t * high_excess));
        float square = root > 0 ? root * root : 0;
        quadrature->weights[s] = square * square * widths[s];
        float ratio = quadrature->weights[s] / ((1 - t) * low_density + t * high_density);
        factors[low] += ratio * (1 - t) / widths[low];
        factors[high] += ratio * t / widths[high];
    }
}

/* Interpolates the weights between the nodes. Adds to factors[node], which start at 1, so that the
 * weights of a node's templates times its factor include its share of the interpolated weights.
 * `previous` is the node before `first`, or `first` if there is none. */
ELEMENTWISE void quadrature_interpolate_weights(const struct slice_quadrature *quadrature,
                                                size_t previous, size_t first, size_t end,
                                                float *factors)
{
    for (size_t low = first, high; low < end; previous = low, low = high) {
        high = low + quadrature->steps[low];
        if (high - low > 1 && quadrature_estimate_weight(quadrature, low, high) > 1e-30f)
            quadrature_interpolate_interval(quadrature, previous, low, factors);
    }
}
