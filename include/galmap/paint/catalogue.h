/* The batch operator that produces a galaxy catalogue. It copies halo columns, paints the galaxies,
 * and accumulates histograms and flag counts. It is immutable. */
#pragma once

#include "galmap/core/batch.h"
#include "galmap/paint/painter.h"

struct paint_operator;

/* Collective. Borrows the arguments. Row 0 of `halos` is `first_row` of the catalogue.
 * `copied_columns` are the columns of `halos` that precede the painted ones. `box_size` is in
 * Mpc/h; if it is NaN, no image of a slice is accumulated. Uploads the model if context->device is
 * set; only that can fail. */
struct paint_operator *paint_operator_new(const struct context *context,
                                          const struct painter *painter, const struct table *halos,
                                          int64_t first_row,
                                          const struct string_list *copied_columns, double box_size,
                                          struct error *error);

/* The remaining functions are local. */

void paint_operator_free(struct paint_operator *paint);
DEFINE_AUTO_RELEASE(struct paint_operator, paint_operator_free)

void paint_operator_add_output_columns(const struct paint_operator *paint, struct table *galaxies);

/* Accumulators start at 0, and are summed over the threads and the ranks. */
size_t paint_operator_get_accumulator_count(const struct paint_operator *paint);

/* The source and the model are both a struct paint_operator. The operator has one output. */
extern const struct batch_source paint_batch_source;
extern const struct batch_operator paint_batch_operator;

/* For the executor: the columns of batch->inputs, and the output columns that the source fills. */
const struct table *paint_operator_get_input_schema(const struct paint_operator *paint);
const struct string_list *paint_operator_get_source_columns(const struct paint_operator *paint);

/* Logs how many of the `halo_count` halos have each flag. */
void paint_operator_log_flags(const struct context *context, const struct paint_operator *paint,
                              const int64_t *accumulators, int64_t halo_count);
