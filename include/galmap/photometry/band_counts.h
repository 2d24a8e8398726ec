/* Counts each band's measurements and upper limits. All functions are local. */
#pragma once

#include "galmap/photometry/batch.h"
#include "galmap/photometry/options.h"

size_t photometry_get_band_accumulator_count(size_t band_count);

/* Adds the rows of `batch` to `accumulators`, which the caller initialises to 0. */
void photometry_accumulate_band_counts(const struct photometry_batch *batch, size_t band_count,
                                       int64_t *accumulators);

/* Logs the counts of the bands in `options`, and a warning for each that is unusable in every row.
 * `band_names` are the batches' bands, and `accumulators` holds the sums over all ranks. */
void photometry_log_band_counts(const struct context *context,
                                const struct photometry_options *options,
                                const struct string_list *band_names, const int64_t *accumulators);
