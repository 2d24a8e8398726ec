/* A k-d tree for each jackknife region of a point set. All functions are local. */
#pragma once

#include "galmap/clustering/points.h"
#include "galmap/core/context.h"
#include "galmap/kernels/spatial/pair_counts.h"

struct point_tree {
    int region_count;
    const struct pair_node **roots; /* [region]; nullptr for a region without points */
    size_t leaf_count;
    struct pair_node *nodes; /* [2 * leaf_count]; the one after each region's nodes is unused */
    struct pair_leaf *leaves;
};

/* Frees `set`. Nodes are split along their longest axis, with the line of sight multiplied by
 * `depth_scale`. */
struct point_tree point_tree_build(const struct context *context, struct point_set *set,
                                   int region_count, double depth_scale);

void point_tree_free(struct point_tree *tree);

/* Moves the points below `pivot` to the front, without branches, and returns their count. */
size_t point_partition(struct clustering_point *points, size_t count, int axis, double pivot);

/* Reorders the points so that none before `index` is greater along `axis` than the point at
 * `index`, and none after it is less. */
void point_select_nth(struct clustering_point *points, size_t count, size_t index, int axis);

/* Sets the bounds of `node`, and returns its longest axis. */
int point_compute_bounds(const struct clustering_point *points, size_t count, double depth_scale,
                         struct pair_node *node);
