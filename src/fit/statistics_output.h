/* The /Flags, /Occupancy and /RedshiftDistribution groups of a fit's output. */
#pragma once

#include "galmap/fit/model.h"
#include "galmap/photometry/options.h"

struct hdf5_writer;

/* `accumulators` are the sums over all ranks. */

/* Collective. */
void fit_write_statistics(const struct som_map *map, int64_t *accumulators,
                          struct hdf5_writer *writer);

/* Local. Also warns about implausible results. */
void fit_log_statistics(const struct context *context, const struct fit_model *model,
                        int64_t *accumulators, const struct photometry_options *photometry_options);
