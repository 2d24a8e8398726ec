/* Converts the splits of trees to node blocks. */
#pragma once

#include "galmap/forest/forest.h"
#include "galmap/kernels/forest/decision_tree.h"
#include "galmap/kernels/forest/node_block.h"

/* Block 0 is the root. The caller frees the result. */
struct node_block *pack_tree_nodes(const struct decision_tree *tree, int32_t *block_count);

/* Packs the first tree_count trees, with forest-wide leaf indices, and fills root_blocks[tree].
 * The caller frees the result. */
struct node_block *pack_forest_nodes(const struct context *context, const struct forest *forest,
                                     size_t tree_count, int32_t *root_blocks);
