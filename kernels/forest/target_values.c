#include "galmap/kernels/forest/target_values.h"

#include <math.h>

#include "galmap/kernels/prefetch.h"
#include "simd/simd_math.h"

INLINE void add_scalar_values(const float *leaf_values, const struct row_block_leaves *results,
                              size_t tree_count, size_t row_count, float *restrict sums)
{
    float values[ROW_BLOCK_MAX_TREES][ROW_BLOCK_SIZE];
    for (size_t tree = 0; tree < tree_count; tree++)
        for (int32_t i = 0; i < results[tree].leaf_count; i++)
            values[tree][i] = leaf_values[results[tree].leaves[i]];
    for (size_t row = 0; row < row_count; row++)
        for (size_t tree = 0; tree < tree_count; tree++)
            sums[row] += values[tree][results[tree].row_to_leaf[row]];
}

INLINE void add_vector_values(const float *leaf_values, const struct row_block_leaves *results,
                              size_t tree_count, size_t row_count, float *restrict sums)
{
    for (size_t tree = 0; tree < tree_count; tree++)
        for (int32_t i = 0; i < results[tree].leaf_count; i++)
            prefetch_address(leaf_values + (size_t)results[tree].leaves[i] * FOREST_VALUE_WIDTH);
    for (size_t row = 0; row < row_count; row++, sums += FOREST_VALUE_WIDTH)
        for (int offset = 0; offset < FOREST_VALUE_WIDTH; offset += LANE_COUNT) {
            vfloat sum = vfloat_load(sums + offset);
            for (size_t tree = 0; tree < tree_count; tree++) {
                size_t leaf = (size_t)results[tree].leaves[results[tree].row_to_leaf[row]];
                sum += vfloat_load(leaf_values + leaf * FOREST_VALUE_WIDTH + offset);
            }
            vfloat_store(sums + offset, sum);
        }
}

void KERNEL(forest_add_leaf_values)(const float *leaf_values, size_t width,
                                    const struct row_block_leaves *results, size_t tree_count,
                                    size_t row_count, float *sums)
{
    /* A constant tree_count lets the inner loops unroll. */
    if (width == 1 && tree_count == ROW_BLOCK_MAX_TREES)
        add_scalar_values(leaf_values, results, ROW_BLOCK_MAX_TREES, row_count, sums);
    else if (width == 1)
        add_scalar_values(leaf_values, results, tree_count, row_count, sums);
    else if (tree_count == ROW_BLOCK_MAX_TREES)
        add_vector_values(leaf_values, results, ROW_BLOCK_MAX_TREES, row_count, sums);
    else
        add_vector_values(leaf_values, results, tree_count, row_count, sums);
}

void KERNEL(forest_gather_values)(const float *values, size_t width, const int32_t *rows,
                                  size_t row_count, size_t target_count, float *const *columns,
                                  size_t first_row)
{
    size_t row = 0;
    for (; width > 1 && row + LANE_COUNT <= row_count; row += LANE_COUNT)
        for (size_t offset = 0; offset < target_count; offset += LANE_COUNT) {
            vfloat matrix[LANE_COUNT];
            for (int i = 0; i < LANE_COUNT; i++)
                matrix[i] = vfloat_load(values + rows[row + i] * width + offset);
            vfloat_transpose(matrix);
            for (size_t k = offset; k < target_count && k < offset + LANE_COUNT; k++)
                vfloat_store(columns[k] + first_row + row, matrix[k - offset]);
        }
    for (; row < row_count; row++)
        for (size_t k = 0; k < target_count; k++)
            columns[k][first_row + row] = values[rows[row] * width + k];
}

void KERNEL(forest_sort_samples)(const float *values, size_t width, size_t target_count,
                                 const struct forest_samples *samples, size_t first_row,
                                 size_t row_count,
                                 float sorted[FOREST_SAMPLE_COUNT][FOREST_SORT_STRIDE])
{
    for (size_t s = 0; s < FOREST_SAMPLE_COUNT; s++)
        for (size_t i = 0; i < row_count; i++) {
            const float *row = values + (size_t)samples->rows[s][first_row + i] * width;
            if (width == 1)
                sorted[s][i] = *row;
            else /* the next row overwrites the padding */
                memcpy(&sorted[s][i * target_count], row, FOREST_VALUE_WIDTH * sizeof *row);
        }
    KERNEL(column_sort_ascending)
    ((float *)sorted, FOREST_SAMPLE_COUNT, FOREST_SORT_STRIDE, row_count * target_count);
}

/* Computes the sum and the count of each leaf's finite values. */
INLINE void sum_members(const float *values, size_t width, const struct decision_tree *tree,
                        size_t row_count, float *sums, float *counts)
{
    for (size_t leaf = 0, first = 0, end; leaf < (size_t)tree->leaf_count; leaf++, first = end) {
        end = first + (size_t)tree->leaf_sizes[leaf];
        if (width == 1) {
            float sum = 0, count = 0;
            for (size_t i = first; i < end; i++) {
                prefetch_row_ahead(values, width, tree->members, i, row_count);
                bool is_finite = fabsf(values[tree->members[i]]) < INFINITY;
                sum += is_finite ? values[tree->members[i]] : 0;
                count += is_finite;
            }
            sums[leaf] = sum, counts[leaf] = count;
            continue;
        }
        vfloat sum[FOREST_VALUE_WIDTH / LANE_COUNT] = {};
        vfloat count[FOREST_VALUE_WIDTH / LANE_COUNT] = {};
        for (size_t i = first; i < end; i++) {
            prefetch_row_ahead(values, width, tree->members, i, row_count);
            for (size_t v = 0; v < FOREST_VALUE_WIDTH / LANE_COUNT; v++) {
                vfloat value = vfloat_load(values + tree->members[i] * width + v * LANE_COUNT);
                vint is_finite = vfloat_abs(value) < INFINITY;
                sum[v] += (vfloat)((vint)value & is_finite);
                count[v] += (vfloat)((vint)vfloat_splat(1) & is_finite);
            }
        }
        memcpy(sums + leaf * width, sum, sizeof sum);
        memcpy(counts + leaf * width, count, sizeof count);
    }
}

/* Accumulates sums bottom-up, then replaces them by means top-down. A link's sign indexes the
 * split or leaf array, because a branch on it would be mispredicted half of the time. */
INLINE void compute_leaf_means(const float *values, size_t width, const struct decision_tree *tree,
                               size_t row_count, float min_leaf_size, float *scratch, float *means)
{
    const size_t array_size = (size_t)tree->leaf_count * width;
    float *const sums[] = {scratch, means};
    float *const counts[] = {scratch + array_size, scratch + 2 * array_size};
    sum_members(values, width, tree, row_count, sums[1], counts[1]);
    for (int32_t split = tree->leaf_count - 2; split >= 0; split--) {
        float sum[FOREST_VALUE_WIDTH] = {}, count[FOREST_VALUE_WIDTH] = {};
        for (int side = 0; side < 2; side++) {
            int32_t child = tree->children[split][side], is_leaf = child < 0;
#pragma omp simd
            for (size_t k = 0; k < width; k++) {
                sum[k] += sums[is_leaf][(child ^ -is_leaf) * width + k];
                count[k] += counts[is_leaf][(child ^ -is_leaf) * width + k];
            }
        }
        memcpy(sums[0] + split * width, sum, width * sizeof *sum);
        memcpy(counts[0] + split * width, count, width * sizeof *count);
    }
    for (size_t k = 0; k < width; k++)
        sums[tree->leaf_count == 1][k] /= fmaxf(counts[tree->leaf_count == 1][k], 1);
    for (int32_t split = 0; split < tree->leaf_count - 1; split++)
        for (int side = 0; side < 2; side++) {
            int32_t child = tree->children[split][side], is_leaf = child < 0;
            float *sum = sums[is_leaf] + (child ^ -is_leaf) * width;
            const float *count = counts[is_leaf] + (child ^ -is_leaf) * width;
#pragma omp simd
            for (size_t k = 0; k < width; k++) {
                float padded_count = count[k] > min_leaf_size ? count[k] : min_leaf_size;
                sum[k] = (sum[k] + (padded_count - count[k]) * sums[0][split * width + k]) /
                         padded_count;
            }
        }
}

void KERNEL(forest_compute_leaf_means)(const float *values, size_t width,
                                       const struct decision_tree *tree, size_t row_count,
                                       float min_leaf_size, float *scratch, float *means)
{
    if (width == 1)
        compute_leaf_means(values, 1, tree, row_count, min_leaf_size, scratch, means);
    else
        compute_leaf_means(values, FOREST_VALUE_WIDTH, tree, row_count, min_leaf_size, scratch,
                           means);
}
