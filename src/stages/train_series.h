/* Joins several snapshots of one run into a training set. The functions are local, and fail on all
 * ranks identically. */
#pragma once

#include "train.h"

/* Rejects open snapshots whose headers describe different runs. */
bool training_series_check_run(const struct training_source *source, struct error *error);

/* Appends the next snapshot's `rows`, with their scale factor, to `halos`, and adds it to
 * source->config.snapshots and `metadata`. Only columns that all snapshots have remain. */
bool training_series_append(const struct context *context, struct training_source *source,
                            struct table *rows, const struct paint_training_metadata *rows_metadata,
                            struct table *halos, struct paint_training_metadata *metadata,
                            struct error *error);

/* Makes source_id unique among the snapshots. */
bool training_series_assign_source_ids(const struct context *context,
                                       struct training_source *source, struct table *halos,
                                       struct error *error);
