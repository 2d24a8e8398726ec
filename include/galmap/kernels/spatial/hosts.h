/* Finds the host of each query point in cell lists: the point of maximum weight whose sphere
 * contains it. A sphere's volume is proportional to its weight. The outer host is found likewise,
 * with larger spheres.
 *
 * Among hosts of equal weight the nearest is selected, and then the first in the list, so results
 * do not depend on the instruction set. Arrays may be accessed up to 64 bytes past their end.
 */
#pragma once

#include "galmap/kernels/spatial/binning.h"

struct host_search {
    struct bin_grid grid;
    struct cell_list queries, neighbours;
    const float *neighbour_radii; /* the inner radii, from host_compute_radii */
    float *column_radii;          /* scratch, with one element for each column of bins */
    int32_t *column_indices;      /* likewise */
    float radius_multiple;        /* the outer radius over the inner one */
    float max_radius;             /* limits the outer radius too */
    float padding;                /* a margin for the rounding of positions */
};

enum host_kind {
    HOST_INNER,
    HOST_OUTER,
    HOST_KIND_COUNT
};

/* Arrays indexed by the label of the query point; each may be nullptr. A point without a heavier
 * host is its own. */
struct host_results {
    int64_t *inner_label;
    float *weight[HOST_KIND_COUNT];
    float *distance[HOST_KIND_COUNT]; /* in units of that host's inner radius */
};

/* radii[i] = min(unit_radius * cbrt(weights[i]), max_radius) */
KERNEL_DECLARE(void, host_compute_radii,
               (float unit_radius, float max_radius, const float *weights, size_t count,
                float *radii));

/* The query points must be among the neighbours, of which there is at least one. */
KERNEL_DECLARE(void, host_find_heaviest,
               (const struct host_search *search, const struct host_results *results));
