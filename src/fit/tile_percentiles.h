/* The percentiles of a posterior that spans several slices. */
#pragma once

#include "galmap/kernels/fit/weighted_tiles.h"
#include "row.h"

/* Expands `tiles`, whose bvh_index is a slice, into the workspace's samples, and writes their
 * percentiles to the row's result. The workspace's best_match must be set. */
void fit_compute_tile_percentiles(const struct fit_task *task, const struct fit_row *row,
                                  const struct fit_weighted_tiles *tiles);
