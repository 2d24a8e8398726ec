/* Pair counts by jackknife region, over all ranks. */
#pragma once

#include "galmap/core/error.h"
#include "point_tree.h"

/* Arrays of [region][order][bin]. A pair has the weight (2 l + 1) P_l(mu) for the order l. Pairs
 * are ordered, so each pair within one sample counts twice. */
struct region_pairs {
    double *internal;  /* the pairs with both points in the region */
    double *endpoints; /* twice `internal`, plus the pairs with one point in the region */
};

/* Local. The arrays are zeroed. */
struct region_pairs region_pairs_new(int region_count, size_t value_count);
void region_pairs_free(struct region_pairs *pairs);

/* Local. Replaces the sums of 1, mu^2 and mu^4 by those of the weights of orders 0, 2 and 4. */
static inline void convert_moments_to_multipoles(double values[PAIR_MAX_MOMENT_COUNT])
{
    values[2] = 9 * (35 * values[2] - 30 * values[1] + 3 * values[0]) / 8;
    values[1] = 5 * (3 * values[1] - values[0]) / 2;
}

/* One sample after point_exchange_sets. */
struct sample_trees {
    struct point_tree local, ghosts;
};

/* Collective. `first` and `second` are the same pointer for the pairs within a sample. Sets
 * `pairs`, and stores the number of distinct pairs in each bin in `pair_counts`, unless it is
 * nullptr. Uses context->device if it is set; only that can fail. */
bool region_pairs_count(const struct context *context, const struct pair_binning *binning,
                        const struct sample_trees *first, const struct sample_trees *second,
                        struct region_pairs *pairs, int64_t *pair_counts, struct error *error);
