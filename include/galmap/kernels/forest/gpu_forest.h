/* The layout of a forest in GPU memory. kernels/forest/traversal.cuh traverses it. */
#pragma once

#include <stdint.h>

constexpr uint32_t GPU_FOREST_INPUT_MASK = 63;
constexpr uint32_t GPU_FOREST_RIGHT_FIRST_BIT = 64;
constexpr int GPU_FOREST_LEAF_COUNT_SHIFT = 7;

/* A tree's splits are in preorder. The first child of a split is the one with the lower leaf
 * indices, so its leaf count locates both children, and a node needs no links. */
struct gpu_forest_node {
    alignas(8) float threshold;
    /* The input; whether the first child is that of the values above `threshold`; and the first
     * child's leaf count. */
    uint32_t fields;
};

/* Pointers are to device memory. Leaf indices are forest-wide, as in struct forest. */
struct gpu_forest {
    int tree_count, input_count;
    const struct gpu_forest_node *nodes;
    const int64_t *leaf_offsets;   /* [tree_count + 1] */
    const int64_t *member_offsets; /* [leaf count + 1], into `members` */
    const int32_t *members;        /* training rows */
};
