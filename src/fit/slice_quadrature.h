/* The adaptive quadrature over redshift, for all slices of one row. */
#pragma once

#include "galmap/core/range.h"
#include "galmap/kernels/fit/quadrature.h"

/* Resets `quadrature` to the initial nodes, and writes them to `nodes`. Returns their number. */
size_t slice_quadrature_init(struct slice_quadrature *quadrature, const struct fit_galaxy *galaxy,
                             size_t band_count, struct range slices, size_t max_step,
                             uint32_t *nodes);

/* As quadrature_refine_intervals. `best_chi2` is that of the best match so far. */
size_t slice_quadrature_refine(const struct slice_quadrature *quadrature, size_t best_slice,
                               float best_chi2, uint32_t *nodes);

/* As quadrature_interpolate_weights, but it initialises `factors`. */
void slice_quadrature_interpolate(const struct slice_quadrature *quadrature, float *factors);
