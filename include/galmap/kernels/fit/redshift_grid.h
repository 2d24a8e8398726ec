/* A p(z) is one probability for each slice of a map. A slice covers the redshifts that are nearer
 * to it than to any other. */
#pragma once

#include <math.h>
#include <stddef.h>

#include "galmap/kernels/isa.h"

struct redshift_grid {
    size_t count;
    const double *redshifts; /* [slice], ascending */
};

/* The lower boundary of slice `edge`, for 0 <= edge <= grid.count. */
ELEMENTWISE double redshift_grid_get_edge(struct redshift_grid grid, size_t edge)
{
    const double *z = grid.redshifts;
    return (z[edge ? edge - 1 : 0] + z[edge < grid.count ? edge : grid.count - 1]) / 2;
}

ELEMENTWISE double redshift_grid_get_width(struct redshift_grid grid, size_t slice)
{
    return redshift_grid_get_edge(grid, slice + 1) - redshift_grid_get_edge(grid, slice);
}

/* The redshift of a free-redshift galaxy in `slice`. A slice at z = 0 has zero distance, so the
 * middle of its interval is used instead. */
ELEMENTWISE double redshift_grid_get_redshift(struct redshift_grid grid, size_t slice)
{
    double z = grid.redshifts[slice];
    return z > 0 ? z : redshift_grid_get_edge(grid, 1) / 2;
}

/* The fraction of the interval of `slice` that is below `z`. */
ELEMENTWISE double redshift_grid_get_fraction_below(struct redshift_grid grid, size_t slice,
                                                    double z)
{
    double fraction =
        (z - redshift_grid_get_edge(grid, slice)) / redshift_grid_get_width(grid, slice);
    return fmin(fmax(fraction, 0.0), 1.0);
}

/* Writes the 16th, 50th and 84th percentiles of `probabilities`, whose sum is 1. */
ELEMENTWISE void redshift_grid_compute_percentiles(struct redshift_grid grid,
                                                   const double *probabilities, float *percentiles)
{
    double cumulative = 0;
    for (size_t s = 0, q = 0; s < grid.count && q < 3; cumulative += probabilities[s++])
        for (; q < 3; q++) {
            double level = q == 0 ? 0.16 : q == 1 ? 0.5 : 0.84;
            if (!(cumulative + probabilities[s] >= level))
                break;
            percentiles[q] =
                (float)(redshift_grid_get_edge(grid, s) +
                        redshift_grid_get_width(grid, s) * (level - cumulative) / probabilities[s]);
        }
}

ELEMENTWISE double redshift_grid_get_density(struct redshift_grid grid, const double *probabilities,
                                             size_t slice)
{
    return probabilities[slice] > 0 ? probabilities[slice] / redshift_grid_get_width(grid, slice)
                                    : 0;
}

/* The slice of maximum probability density. */
ELEMENTWISE size_t redshift_grid_find_mode(struct redshift_grid grid, const double *probabilities)
{
    size_t mode = 0;
    double max_density = 0;
    for (size_t s = 0; s < grid.count; s++) {
        double density = redshift_grid_get_density(grid, probabilities, s);
        if (density > max_density) {
            max_density = density;
            mode = s;
        }
    }
    return mode;
}

/* Whether a probability of 0.1 lies more than 0.1 in ln(1 + z) from the mode, at densities over 3
 * times the minimum in between. */
ELEMENTWISE bool redshift_grid_has_several_peaks(struct redshift_grid grid,
                                                 const double *probabilities, size_t mode)
{
    const double min_probability = 0.1, min_ratio = exp(0.1), min_contrast = 3;
    double secondary_probability = 0, mode_scale = 1 + grid.redshifts[mode];
    for (int step = -1; step <= 1; step += 2) {
        double min_density = INFINITY;
        for (size_t s = mode; s < grid.count; s += step) { /* s wraps around below 0 */
            double density = redshift_grid_get_density(grid, probabilities, s);
            double scale = 1 + grid.redshifts[s];
            min_density = min_density < density ? min_density : density;
            if (density > min_contrast * min_density &&
                (scale > mode_scale * min_ratio || scale * min_ratio < mode_scale))
                secondary_probability += probabilities[s];
        }
    }
    return secondary_probability >= min_probability;
}
