/* The contents of a predictor. Node and leaf indices are forest-wide. */
#pragma once

#include "galmap/forest/predictor.h"
#include "galmap/kernels/forest/node_block.h"
#include "galmap/kernels/forest/target_values.h"

static_assert(FOREST_VALUE_WIDTH == FOREST_MAX_TARGETS);

struct forest_predictor {
    const struct forest *forest;
    enum isa isa;
    size_t target_count;
    size_t width; /* floats per row of `values` and `leaf_means`: 1 or FOREST_VALUE_WIDTH */

    /* For traversal by blocks of rows; nullptr with FOREST_PREDICT_DRAWS. */
    struct forest_node *nodes;
    int32_t *roots;

    /* For traversal by single rows: all trees with FOREST_PREDICT_DRAWS, else only the first. */
    struct node_block *node_blocks;
    int32_t *root_blocks;

    int64_t *member_offsets; /* [leaf count + 1], into forest->members */
    float *values;           /* [training row][width] */
    float *leaf_means;       /* [leaf][width]; nullptr without FOREST_PREDICT_MEANS */
};
