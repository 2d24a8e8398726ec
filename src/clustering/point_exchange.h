/* Moves points to the ranks that own their domain cells, and copies them to nearby ranks. */
#pragma once

#include "galmap/clustering/points.h"
#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/kernels/spatial/pair_counts.h"

/* Collective. Replaces each of `sets` by this rank's points, and fills the zeroed `ghosts` with the
 * points of other ranks that may pair with them. Of two ranks, only one imports the other's points,
 * so that each pair is on one rank. */
bool point_exchange_sets(const struct context *context, const struct pair_binning *binning,
                         struct point_set *sets, struct point_set *ghosts, int set_count,
                         struct error *error);
