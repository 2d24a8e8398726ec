/* Counts the pairs of two k-d trees in bins of separation. All arithmetic is in double precision,
 * and all sums are integers. */
#pragma once

#include <stdint.h>

#include "galmap/kernels/isa.h"

constexpr int PAIR_LEAF_SIZE = 32;
constexpr int PAIR_MAX_FIRST_POINT_COUNT = 1 << 11; /* so that no sum overflows */
constexpr int PAIR_MAX_BIN_COUNT = 256;
constexpr int PAIR_MAX_MOMENT_COUNT = 3;
constexpr double PAIR_MOMENT_UNIT = 0x1p-20; /* of the sums of mu^2 and mu^4 */

/* Unused positions are NaN. */
struct pair_leaf {
    double position[3][PAIR_LEAF_SIZE];
};

/* Nodes are stored in preorder, and the leaves of a node are consecutive. */
struct pair_node {
    double min[3], max[3];
    int32_t first_leaf, leaf_count;
    int64_t point_count;
};

ELEMENTWISE const struct pair_node *pair_node_get_child(const struct pair_node *node, int index)
{
    return index == 0 ? node + 1 : node + 2 * (int64_t)node[1].leaf_count;
}

/* The line of sight is the third axis, and mu is the cosine of the angle to it. */
enum pair_metric {
    PAIR_METRIC_DISTANCE,
    PAIR_METRIC_PROJECTED, /* the distance across the line of sight, up to max_depth along it */
    PAIR_METRIC_MOMENTS,   /* the distance, with sums of mu^2 and mu^4 */
};

ELEMENTWISE int pair_metric_get_moment_count(enum pair_metric metric)
{
    return metric == PAIR_METRIC_MOMENTS ? PAIR_MAX_MOMENT_COUNT : 1;
}

/* A bin includes its lower edge and excludes its upper edge. */
struct pair_binning {
    enum pair_metric metric;
    int bin_count;
    double squared_edges[PAIR_MAX_BIN_COUNT + 1];
    double max_depth; /* exclusive */
    double period;    /* at least twice any binned separation; 0 if space is not periodic */
};

/* If both subtrees have the same `leaves`, each unordered pair counts once: in the call whose first
 * subtree has the earlier point. */
struct pair_subtree {
    const struct pair_node *root;
    const struct pair_leaf *leaves; /* of the whole tree */
};

/* Stores the sums of 1, mu^2 and mu^4 in sums[moment * bin_count + bin]. Returns false, and stores
 * nothing, if the subtrees are too far apart. `first` has at most PAIR_MAX_FIRST_POINT_COUNT
 * points. */
KERNEL_DECLARE(bool, pair_count_subtrees,
               (const struct pair_binning *binning, struct pair_subtree first,
                struct pair_subtree second, int64_t *sums));
