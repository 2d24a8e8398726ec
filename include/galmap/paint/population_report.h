/* Quenched fractions, conformity and clustering of the held-out halos, true and painted. */
#pragma once

#include "galmap/io/hdf5_writer.h"
#include "galmap/paint/study.h"

/* Collective. Logs and writes to /Population what the columns allow. `predictions` has the draws of
 * study->test_set. `box_size` is in Mpc/h, or NaN. Of several snapshots, it takes the latest. */
void paint_report_population(const struct context *context, const struct paint_study *study,
                             struct paint_model *model, const struct table *predictions,
                             double box_size, struct hdf5_writer *writer);
