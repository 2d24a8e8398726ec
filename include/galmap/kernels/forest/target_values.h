/* Gathers and averages the target values of leaves and training rows. Each leaf or row has `width`
 * consecutive floats, where width is 1 or FOREST_VALUE_WIDTH. */
#pragma once

#include "galmap/kernels/forest/decision_tree.h"
#include "galmap/kernels/forest/row_block.h"
#include "galmap/kernels/forest/sampling.h"

constexpr int FOREST_SORT_COLUMNS = 80; /* per call: 6 rows of 13 targets leave few lanes idle */
constexpr int FOREST_SORT_STRIDE = FOREST_SORT_COLUMNS + FOREST_VALUE_WIDTH;

/* sums[row][:] += leaf_values[the row's leaf][:], for each tree in order. */
KERNEL_DECLARE(void, forest_add_leaf_values,
               (const float *leaf_values, size_t width, const struct row_block_leaves *results,
                size_t tree_count, size_t row_count, float *sums));

/* columns[k][first_row + i] = values[rows[i]][k], for i < row_count and k < target_count. */
KERNEL_DECLARE(void, forest_gather_values,
               (const float *values, size_t width, const int32_t *rows, size_t row_count,
                size_t target_count, float *const *columns, size_t first_row));

/* Training rows sampled from the leaves of each row of a block. Padded to avoid cache conflicts. */
struct forest_samples {
    int32_t rows[FOREST_SAMPLE_COUNT][ROW_BLOCK_SIZE + 16];
};

/* sorted[:][i * target_count + k] is target k of the samples of row first_row + i, in ascending
 * order, for i < row_count <= FOREST_SORT_COLUMNS / target_count. */
KERNEL_DECLARE(void, forest_sort_samples,
               (const float *values, size_t width, size_t target_count,
                const struct forest_samples *samples, size_t first_row, size_t row_count,
                float sorted[FOREST_SAMPLE_COUNT][FOREST_SORT_STRIDE]));

/* means[leaf][:] is the mean of the finite values[member][:]. A node with fewer than min_leaf_size
 * of them is padded to that count with its parent's mean. `scratch` is three times as large as
 * `means`. */
KERNEL_DECLARE(void, forest_compute_leaf_means,
               (const float *values, size_t width, const struct decision_tree *tree,
                size_t row_count, float min_leaf_size, float *scratch, float *means));
