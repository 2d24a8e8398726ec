/* Flag counts, cell occupancy and n(z), as integer accumulators. */
#pragma once

#include "galmap/fit/batch.h"
#include "galmap/kernels/fit/accumulation.h"

size_t fit_statistics_get_accumulator_count(const struct som_map *map);

struct fit_statistics fit_statistics_view_accumulators(const struct som_map *map,
                                                       int64_t *accumulators);

/* Adds a processed batch. */
void fit_statistics_accumulate_batch(const struct fit_model *model, const struct fit_batch *batch,
                                     int64_t *accumulators);
