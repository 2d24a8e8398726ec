/* Traversal of one tree by one thread. */
#pragma once

#include <cuda_runtime.h>

#include "galmap/kernels/forest/gpu_forest.h"

/* Returns the forest-wide leaf index. get_input(int input) returns the row's value. Values above a
 * threshold, and NaN, go right. */
template <class InputGetter>
static __device__ __forceinline__ int32_t forest_find_leaf(const gpu_forest &forest, int tree,
                                                           InputGetter get_input)
{
    int32_t leaf = (int32_t)forest.leaf_offsets[tree], split = leaf - tree;
    int32_t leaf_count = (int32_t)forest.leaf_offsets[tree + 1] - leaf;
    while (leaf_count > 1) {
        const gpu_forest_node node = forest.nodes[split];
        const int32_t first_count = (int32_t)(node.fields >> GPU_FOREST_LEAF_COUNT_SHIFT);
        const bool goes_left =
            get_input((int)(node.fields & GPU_FOREST_INPUT_MASK)) <= node.threshold;
        const bool takes_first = goes_left != bool(node.fields & GPU_FOREST_RIGHT_FIRST_BIT);
        split += takes_first ? 1 : first_count;
        leaf += takes_first ? 0 : first_count;
        leaf_count = takes_first ? first_count : leaf_count - first_count;
    }
    return leaf;
}
