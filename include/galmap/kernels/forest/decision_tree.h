/* Builds one extremely randomised regression tree (Geurts, Ernst and Wehenkel 2006). At each node,
 * every input gets one random threshold, and the split that most reduces the variance is kept. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "galmap/kernels/isa.h"

constexpr int DECISION_TREE_MAX_INPUTS = 63;
constexpr int DECISION_TREE_MAX_TARGETS = 32;
constexpr int DECISION_TREE_ROW_TAG = 1 << 30; /* makes a row index's bits a normal float */

/* There are leaf_count - 1 splits, and leaves are numbered depth first. Rows with
 * input <= threshold go to child 0. A link is the index of a later split, or ~leaf if negative. */
struct decision_tree {
    int32_t leaf_count;
    uint8_t *inputs;
    float *thresholds;
    int32_t (*children)[2];
    int32_t *leaf_sizes;
    int32_t *members; /* all training rows, grouped by leaf */
};

/* Rebases the links of a tree that is stored after split_offset splits and leaf_offset leaves. */
static inline void decision_tree_rebase_links(int32_t *links, size_t link_count,
                                              int32_t split_offset, int32_t leaf_offset)
{
    for (size_t i = 0; i < link_count; i++)
        links[i] += links[i] < 0 ? -leaf_offset : split_offset;
}

/* Row-major training data, so that a vector load reads many inputs of one row. A row holds its
 * inputs, its tagged index, then the targets whose summed variance the splits minimise. All values
 * are finite. */
struct decision_tree_data {
    int32_t row_count, input_count, target_count;
    int32_t stride; /* floats, from decision_tree_get_row_stride */
    int32_t min_leaf_size;
    const float *values;
};

static inline int32_t decision_tree_get_row_stride(int32_t input_count, int32_t target_count)
{
    return (input_count + 1 + target_count + 15) / 16 * 16;
}

static inline void decision_tree_set_row_index(float *row, int32_t input_count, int32_t index)
{
    index |= DECISION_TREE_ROW_TAG;
    memcpy(row + input_count, &index, sizeof index);
}

struct decision_tree_task {
    int32_t row_count;      /* the rows are tree->members[0 .. row_count) on entry */
    int32_t min_split_size; /* a node with fewer rows becomes a leaf */
    uint64_t random_key;
};

/* `scratch` holds task.row_count * (stride + 1) floats. `tree` has capacity for
 * task.row_count / min_leaf_size + 1 leaves. Adds to gains[input] the reduction in the sum of
 * squares due to that input's splits. The result is identical for every instruction set. */
KERNEL_DECLARE(void, decision_tree_build,
               (const struct decision_tree_data *data, struct decision_tree_task task,
                float *scratch, struct decision_tree *tree, double *gains));
