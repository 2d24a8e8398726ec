/* Traverses many trees with a block of similar rows. The rows at a node are a bit set, which a
 * split partitions with one AND, so the cost is per visited node and not per row. The results are
 * identical for every instruction set. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/kernels/isa.h"

constexpr int ROW_BLOCK_SIZE = 1024;
constexpr int ROW_BLOCK_MAX_TREES = 4; /* traversed together, so that cache misses overlap */
constexpr int ROW_BLOCK_MAX_VISITS = ROW_BLOCK_SIZE * ROW_BLOCK_MAX_TREES; /* nodes per depth */
constexpr int ROW_BLOCK_GROUP_SIZE = 32; /* sorted values per group, and groups per block */

/* A link is a node index, or ~leaf if negative. Values <= threshold follow links[0]; larger values
 * and NaN follow links[1]. */
struct forest_node {
    float threshold;
    int32_t input;
    int32_t links[2];
};

/* Row i is bit i / 64 of word i % 64. */
struct row_set {
    alignas(64) uint16_t words[ROW_BLOCK_SIZE / 16];
};

/* The index of one input. Two linear searches map a threshold to a (group, offset) position in
 * `sorted`, and three sets give the rows before that position. */
struct row_block_index {
    float sorted[ROW_BLOCK_SIZE], group_maxima[ROW_BLOCK_GROUP_SIZE];
    struct row_set before_group[ROW_BLOCK_GROUP_SIZE + 1];
    struct row_set before_offset[ROW_BLOCK_GROUP_SIZE + 1]; /* union over all groups */
};

/* Links to visit. Each tag identifies the row, or the set of rows, that follows the link. */
struct traversal_queue {
    int32_t links[2 * ROW_BLOCK_MAX_VISITS + 16], tags[2 * ROW_BLOCK_MAX_VISITS + 16];
};

struct row_block {
    size_t row_count;
    /* Scratch space, sized for the worst case. Little of it is normally touched. */
    struct row_set sets[2][2 * ROW_BLOCK_MAX_VISITS];
    struct traversal_queue at_splits, children, at_leaves;
    struct row_block_split {
        const struct row_block_index *index;
        float threshold;
        int32_t group, offset;
    } splits[ROW_BLOCK_MAX_VISITS];
    struct row_block_index input_indices[];
};

/* Builds the block of values[rows[i]][:], for i < row_count <= ROW_BLOCK_SIZE. May read 15 floats
 * past the end of `values`. */
KERNEL_DECLARE(void, row_block_build_index,
               (const float *values, size_t input_count, const uint32_t *rows, size_t row_count,
                struct row_block *block));

/* The leaves of one tree that a block reaches. Row i is in leaves[row_to_leaf[i]]. */
struct row_block_leaves {
    int32_t leaf_count, leaves[ROW_BLOCK_SIZE];
    uint16_t row_to_leaf[ROW_BLOCK_SIZE];
};

/* Fills results[tree], for tree < tree_count <= ROW_BLOCK_MAX_TREES. */
KERNEL_DECLARE(void, row_block_traverse_trees,
               (const struct forest_node *nodes, const int32_t *roots, size_t tree_count,
                struct row_block *block, struct row_block_leaves *results));

/* Where selections[row] is ~tree with tree in [first_tree, first_tree + tree_count), replaces it by
 * the row's leaf in that tree. May read 15 values past the end of `selections`. */
KERNEL_DECLARE(void, row_block_select_leaves,
               (const struct row_block_leaves *results, size_t first_tree, size_t tree_count,
                size_t row_count, int32_t *selections));
