/* Subsets of a table of halos. Random selection is keyed by halo id, so a subset does not depend on
 * the rank count. The caller frees the returned tables. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/table.h"

/* Local. The rows for which is_selected[row] is set, or all rows if it is nullptr. */
struct table sample_copy_rows(const struct context *context, const struct table *halos,
                              const bool *is_selected);

/* Local. Copies each row to `held_out` with probability `fraction`, and returns the other rows. */
struct table sample_split_rows(const struct context *context, const struct table *halos,
                               double fraction, uint64_t seed, uint32_t purpose,
                               struct table *held_out);

/* Subsamples each 0.15 dex bin of dm_mass to about `max_rows_per_bin` rows. If `is_distributed`,
 * the call is collective over each rank's `halos`, and every rank receives the whole sample. */
struct table sample_stratify_by_mass(const struct context *context, const struct table *halos,
                                     int64_t max_rows_per_bin, bool is_distributed);

/* For each row of a stratified `sample`, the number of rows of `halos` that it represents. If
 * `is_distributed`, the call is collective. */
double *sample_compute_weights(const struct context *context, const struct table *halos,
                               const struct table *sample, bool is_distributed);
