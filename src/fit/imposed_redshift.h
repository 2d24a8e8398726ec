/* A row's properties, marginalised over a p(z) that is not the templates' own. */
#pragma once

#include "row.h"

/* Systematic resampling draws this many slices, so the cumulative p(z) of the mixture is in error
 * by at most half its inverse. */
constexpr int FIT_SLICE_DRAW_COUNT = 32;

/* Sets the percentiles of the row's properties, and the workspace's samples, to the mixture of each
 * slice's posterior with the weight probabilities[slice]. The workspace's
 * best_match becomes the best of the sampled slices. Returns false, and leaves all these unchanged,
 * if the row is not detected in those slices. */
bool fit_marginalise_over_redshift(const struct fit_task *task, const struct fit_row *row,
                                   const double *probabilities);
