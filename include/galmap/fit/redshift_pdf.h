/* The functions of struct redshift_grid, for a map's array of slice redshifts. */
#pragma once

#include "galmap/core/arrays.h"
#include "galmap/core/range.h"
#include "galmap/kernels/fit/redshift_grid.h"

static inline struct redshift_grid fit_view_redshift_grid(const struct double_array *redshifts)
{
    return (struct redshift_grid){redshifts->count, redshifts->items};
}

static inline double fit_get_slice_edge(const struct double_array *redshifts, size_t edge)
{
    return redshift_grid_get_edge(fit_view_redshift_grid(redshifts), edge);
}

static inline double fit_get_slice_width(const struct double_array *redshifts, size_t slice)
{
    return redshift_grid_get_width(fit_view_redshift_grid(redshifts), slice);
}

static inline void fit_compute_redshift_percentiles(const struct double_array *redshifts,
                                                    const double *probabilities, float *percentiles)
{
    redshift_grid_compute_percentiles(fit_view_redshift_grid(redshifts), probabilities,
                                      percentiles);
}
