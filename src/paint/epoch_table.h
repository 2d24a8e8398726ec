/* Painting of a table whose rows may come from several snapshots. */
#pragma once

#include "galmap/paint/painter.h"

/* As painter_predict_table, with the model interpolated to each row's snapshot. */
struct table epoch_predict_table(const struct context *context, struct paint_model *model,
                                 const struct painter_options *options, const struct table *halos);
