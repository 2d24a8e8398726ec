/* A histogram of the difference in log10 stellar mass between two maps of a campaign. */
#pragma once

#include "galmap/core/table.h"
#include "galmap/kernels/fit/accumulation.h"

/* Adds other minus first for the rows that are fitted in both tables of one batch. */
void mass_comparison_accumulate_batch(const struct table *first, const struct table *other,
                                      int64_t *histogram);

/* In dex. */
static inline double mass_comparison_get_bin_centre(int bin)
{
    return (bin - MASS_COMPARISON_CENTRE_BIN) * MASS_COMPARISON_BIN_WIDTH;
}

/* The difference at cumulative probability `level`, or NaN if total_count is 0. */
double mass_comparison_compute_quantile(const int64_t *histogram, int64_t total_count,
                                        double level);
