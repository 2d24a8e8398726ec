/* Locates the galaxies of `fit.pdfs` during the pass over the catalogue. Each id has two
 * accumulators, and its row is fitted again after the pass. */
#pragma once

#include "galmap/core/arrays.h"
#include "galmap/core/context.h"
#include "galmap/photometry/batch.h"

/* Returns `ids` in ascending order and without duplicates. The caller frees `items`. The functions
 * below take this result. */
struct int64_array fit_sort_posterior_ids(const struct string_list *ids);

size_t fit_get_posterior_accumulator_count(const struct int64_array *ids);

/* `table` has the column `id` of a batch that starts at `first_row` of the catalogue. */
void fit_accumulate_posterior_rows(const struct int64_array *ids, const struct table *table,
                                   int64_t first_row, int64_t *accumulators);

/* From the sums over all ranks, returns the ascending rows of the ids that occur exactly once, and
 * warns about the others. The caller frees `items`. */
struct int64_array fit_get_posterior_rows(const struct context *context,
                                          const struct int64_array *ids,
                                          const struct string_list *names,
                                          const int64_t *accumulators);
