/* Footprints that are rectangles in right ascension and declination. Angles are in degrees. */
#pragma once

#include "galmap/clustering/points.h"
#include "galmap/core/context.h"
#include "galmap/core/selection.h"

/* The range of `ra` is at most 360 wide, and may extend below 0 or above 360. */
struct footprint {
    struct value_range ra, dec;
};

/* Local. */
struct clustering_point footprint_make_point(double ra, double dec);

/* Collective. Replaces the NaN bounds of `footprint` by estimates from the extent of `set`. The two
 * bounds of `ra` are both NaN or both numbers. */
void footprint_infer_bounds(const struct context *context, const struct point_set *set,
                            struct footprint *footprint);

/* Local. Removes the points that are outside. */
void footprint_filter_points(const struct footprint *footprint, struct point_set *set);

/* Collective. The fraction of the footprint without a point of `set`, which is inside it, on a grid
 * coarse enough that clustering alone leaves no cell empty. */
double footprint_measure_empty_fraction(const struct context *context,
                                        const struct footprint *footprint,
                                        const struct point_set *set);

/* Local. Returns this rank's part of `total_count` uniform random points. */
struct point_set footprint_generate_randoms(const struct context *context,
                                            const struct footprint *footprint, int64_t total_count,
                                            uint64_t seed);
