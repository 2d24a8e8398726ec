/* Integer histograms that test a fit: each band's residuals and, against reference redshifts, the
 * probability integral transform (PIT) and n(z). All functions are local. */
#pragma once

#include "galmap/fit/batch.h"
#include "galmap/kernels/fit/accumulation.h"

size_t fit_diagnostics_get_accumulator_count(const struct som_map *map);

struct fit_diagnostics fit_diagnostics_view_accumulators(const struct som_map *map,
                                                         int64_t *accumulators);

/* Adds a processed batch that starts at `first_row` of the catalogue. `reference_redshifts` has one
 * value or NaN per row, or is nullptr. */
void fit_diagnostics_accumulate_batch(const struct fit_model *model, const struct fit_batch *batch,
                                      int64_t first_row, const float *reference_redshifts,
                                      int64_t *accumulators);
