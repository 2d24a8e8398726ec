/* The jackknife regions of a footprint: a k-d partition with equal numbers of randoms. */
#pragma once

#include "galmap/clustering/points.h"
#include "galmap/core/context.h"

/* Collective. Sets the region of each point of `sets`. `randoms` may be one of them. */
void sky_regions_assign(const struct context *context, const struct point_set *randoms,
                        struct point_set *sets, int set_count, int region_count);
