/* The jackknife regions of a periodic box, which are equal cubes, and the pairs that each has with
 * a uniform distribution. That distribution replaces a catalogue of randoms, and has a total count
 * of 1. */
#pragma once

#include "region_pairs.h"

/* Local. `set` is within [0, box_size). */
void box_regions_assign(const struct context *context, struct point_set *set, double box_size,
                        int region_count);

/* Collective. The expected pairs between `set` and the uniform distribution or, if `set` is
 * nullptr, within that distribution. Their total is exact; its division among the regions is a
 * quadrature. */
struct region_pairs box_regions_compute_uniform_pairs(const struct context *context,
                                                      const struct pair_binning *binning,
                                                      const struct point_set *set,
                                                      int region_count);
