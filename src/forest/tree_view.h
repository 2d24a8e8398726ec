#pragma once

#include "galmap/forest/forest.h"
#include "galmap/kernels/forest/decision_tree.h"

static_assert(FOREST_MAX_INPUTS == DECISION_TREE_MAX_INPUTS);
static_assert(FOREST_MAX_TARGETS <= DECISION_TREE_MAX_TARGETS);

/* Returns pointers into the forest's arrays. */
static inline struct decision_tree forest_get_tree(const struct forest *forest, size_t tree_index)
{
    const int64_t first_leaf = forest->leaf_offsets[tree_index];
    const int64_t first_split = first_leaf - (int64_t)tree_index;
    return (struct decision_tree){
        .leaf_count = forest_get_leaf_count(forest, tree_index),
        .inputs = forest->split_inputs + first_split,
        .thresholds = forest->split_thresholds + first_split,
        .children = forest->split_children + first_split,
        .leaf_sizes = forest->leaf_sizes + first_leaf,
        .members = forest->members + tree_index * forest->row_count,
    };
}
