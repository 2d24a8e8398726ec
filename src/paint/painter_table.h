/* Painting from and into tables. */
#pragma once

#include "galmap/core/range.h"
#include "galmap/paint/painter.h"

/* Local. Adds `flags` and `source_id`, then the requested draw, mean and quantiles of each target.
 */
void painter_add_output_columns(const struct painter *painter, struct table *galaxies);

/* Local. A batch that reads `rows` of `halos`, and writes `galaxies` from `first_output_row`. */
struct paint_batch painter_create_batch(const struct painter *painter, const struct table *halos,
                                        struct range rows, const struct table *galaxies,
                                        int64_t first_output_row);

/* Collective, with the same `halos` on every rank. Gathers the model's forests, paints on the CPU,
 * and gives every rank all rows. The caller frees the result. */
struct table painter_predict_table(const struct context *context, struct paint_model *model,
                                   const struct painter_options *options,
                                   const struct table *halos);

/* Local. The columns "<target>_mean" and, for level 0.16, "<target>_p16"; nullptr if absent. */
float *painter_get_mean_column(const struct table *galaxies, const char *target);
float *painter_get_quantile_column(const struct table *galaxies, const char *target, float level);
