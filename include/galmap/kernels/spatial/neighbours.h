/* Sums over the neighbours in a cube around each query point, from cell lists.
 *
 * Each vector lane has one query point and accumulates its neighbours in list order, so a result is
 * bitwise independent of the other lanes and of the instruction set. A neighbour with the query
 * point's label is excluded. Arrays may be read up to 64 bytes past their end.
 */
#pragma once

#include "galmap/kernels/spatial/binning.h"

struct neighbour_search {
    struct bin_grid grid;
    struct cell_list queries, neighbours;
    float half_side;         /* of the cube, whose faces are included */
    float padded_half_side;  /* with a margin for rounding, to select candidates */
    float min_distance;      /* smaller distances are clamped to this */
    double min_weight_ratio; /* `count` includes the neighbours above this times the query weight */
    double density_factor, potential_factor;
};

/* Arrays indexed by the label of the query point; nullptr for a sum that is not needed. */
struct neighbour_sums {
    float *density;       /* density_factor * sum of weight */
    float *count;         /* see min_weight_ratio */
    float *potential;     /* potential_factor * sum of weight / distance */
    float *max_potential; /* the term of `potential` from the neighbour of maximum weight */
};

static inline bool neighbour_needs_only_density(const struct neighbour_sums *sums)
{
    return !sums->count && !sums->potential && !sums->max_potential;
}

KERNEL_DECLARE(void, neighbour_compute_sums,
               (const struct neighbour_search *search, const struct neighbour_sums *sums));
