/* Traverses one tree per row, several levels per step.
 *
 * A node block is a connected part of a tree with up to 15 splits. One vector comparison evaluates
 * all of them, and the row continues at the first child that no outcome excludes. The results are
 * identical for every instruction set.
 */
#pragma once

#include "galmap/kernels/forest/row_block.h"

constexpr int NODE_BLOCK_CHILD_COUNT = 16;

struct node_block {
    alignas(64) float thresholds[NODE_BLOCK_CHILD_COUNT];
    uint8_t inputs[NODE_BLOCK_CHILD_COUNT];
    uint16_t left_masks[NODE_BLOCK_CHILD_COUNT]; /* splits that must go left to reach it */
    int32_t children[NODE_BLOCK_CHILD_COUNT];    /* left to right: a block, or ~leaf if negative */
};

/* On entry links[row] is a root block; on return it is the leaf of values[row][stride], which
 * starts with the inputs. row_count <= ROW_BLOCK_SIZE. May read 15 floats past the end. */
KERNEL_DECLARE(void, node_block_find_leaves,
               (const struct node_block *blocks, const float *values, size_t stride,
                size_t input_count, size_t row_count, int32_t *links));
