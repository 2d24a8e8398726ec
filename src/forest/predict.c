/* Prediction on the CPU. Draws alone need one tree per row. Means and quantiles need all trees, for
 * which the rows are sorted by similarity and traversed in blocks. */
#include "galmap/core/counting_sort.h"
#include "galmap/core/range.h"
#include "galmap/kernels/prefetch.h"
#include "predictor_data.h"

/* The state of one call. Buffers for outputs that are not requested are nullptr. */
struct prediction {
    const struct forest_predictor *predictor;
    const struct forest_request *request;
    uint32_t *sorted_rows;   /* [sorted index] */
    int32_t *sorted_indices; /* [row] */
    float *packed_inputs;    /* [row][input], so that reading a row costs one cache miss */
    int32_t *draw_leaves;    /* [sorted index]: ~tree until that tree is traversed, then the leaf */
    float *means, *quantiles[FOREST_MAX_QUANTILES]; /* [sorted index][width] */
    struct row_block *block;
    struct forest_samples *samples;
};

static void pack_inputs(const struct forest_batch *batch, size_t input_count, size_t first_row,
                        size_t row_count, float *packed_inputs)
{
    for (size_t input = 0; input < input_count; input++)
        for (size_t row = 0; row < row_count; row++)
            packed_inputs[row * input_count + input] = batch->inputs[input][first_row + row];
}

/* Writes the draws of row_count <= ROW_BLOCK_SIZE rows, and overwrites `leaves`. Every step misses
 * the cache; separate loops let the misses overlap. */
static void draw_members(const struct forest_predictor *predictor,
                         const struct forest_request *request, size_t first_row, size_t row_count,
                         int32_t *leaves)
{
    const int32_t *members = predictor->forest->members;
    int64_t member_indices[ROW_BLOCK_SIZE];
    for (size_t i = 0; i < row_count; i++)
        prefetch_address(&predictor->member_offsets[leaves[i]]);
    for (size_t i = 0; i < row_count; i++) {
        member_indices[i] = forest_select_member(predictor->member_offsets, leaves[i],
                                                 request->draw_bits[first_row + i].word[1]);
        prefetch_address(&members[member_indices[i]]);
    }
    for (size_t i = 0; i < row_count; i++)
        leaves[i] = members[member_indices[i]];
    if (request->drawn_rows)
        memcpy(request->drawn_rows + first_row, leaves, row_count * sizeof *leaves);
    KERNEL_CALL(predictor->isa, forest_gather_values)(predictor->values, predictor->width, leaves,
                                                      row_count, predictor->target_count,
                                                      request->draws, first_row);
}

/* Traverses only the selected tree of each row. Needs the node blocks of all trees. */
static void predict_draws_by_row(const struct forest_predictor *predictor,
                                 const struct forest_batch *batch,
                                 const struct forest_request *request)
{
    const size_t input_count = predictor->forest->input_count;
    AUTO_FREE float *packed_inputs = NEW(float, ROW_BLOCK_SIZE * input_count);
    for (size_t first_row = 0; first_row < batch->row_count; first_row += ROW_BLOCK_SIZE) {
        const size_t count = MIN(ROW_BLOCK_SIZE, batch->row_count - first_row);
        int32_t links[ROW_BLOCK_SIZE];
        for (size_t i = 0; i < count; i++)
            links[i] = predictor->root_blocks[forest_select_tree(&request->draw_bits[first_row + i],
                                                                 predictor->forest->tree_count)];
        pack_inputs(batch, input_count, first_row, count, packed_inputs);
        KERNEL_CALL(predictor->isa, node_block_find_leaves)(predictor->node_blocks, packed_inputs,
                                                            input_count, input_count, count, links);
        draw_members(predictor, request, first_row, count, links);
    }
}

/* The caller frees `block` and `samples`. The other buffers are in `workspace`. */
static struct prediction begin_prediction(const struct forest_predictor *predictor,
                                          const struct forest_request *request, size_t row_count,
                                          struct scratch *workspace)
{
    const size_t input_count = predictor->forest->input_count, capacity = (row_count / 16 + 2) * 16;
    const size_t output_size = capacity * predictor->width;
    const size_t means_offset = (3 + input_count) * capacity;
    const size_t quantiles_offset = means_offset + (request->means[0] ? output_size : 0);
    float *buffer = scratch_reserve(
        workspace, quantiles_offset + request->quantile_count * output_size, sizeof(float));
    struct prediction prediction = {
        .predictor = predictor,
        .request = request,
        .sorted_rows = (uint32_t *)buffer,
        .sorted_indices = (int32_t *)buffer + capacity,
        .draw_leaves = request->draws[0] ? (int32_t *)buffer + 2 * capacity : nullptr,
        .packed_inputs = buffer + 3 * capacity,
        .means = request->means[0] ? buffer + means_offset : nullptr,
        .block =
            memory_new(1, sizeof(struct row_block) + input_count * sizeof(struct row_block_index)),
        .samples = request->quantile_count ? NEW(struct forest_samples, 1) : nullptr,
    };
    for (size_t q = 0; q < request->quantile_count; q++)
        prediction.quantiles[q] = buffer + quantiles_offset + q * output_size;
    return prediction;
}

/* Sorts the rows by their leaf in the first tree. Adjacent rows then have similar inputs, so a
 * block visits a small part of every other tree. */
static void sort_rows(const struct prediction *prediction, const struct forest_batch *batch)
{
    const struct forest_predictor *predictor = prediction->predictor;
    const size_t leaf_count = (size_t)forest_get_leaf_count(predictor->forest, 0);
    const size_t input_count = predictor->forest->input_count;
    AUTO_FREE size_t *cursors = NEW_ZEROED(size_t, 2 * leaf_count + 1);
    int32_t *leaves = prediction->sorted_indices; /* overwritten by the last loop */
    for (size_t first_row = 0; first_row < batch->row_count; first_row += ROW_BLOCK_SIZE) {
        const size_t count = MIN(ROW_BLOCK_SIZE, batch->row_count - first_row);
        float *packed_inputs = prediction->packed_inputs + first_row * input_count;
        for (size_t row = first_row; row < first_row + count; row++)
            leaves[row] = predictor->root_blocks[0];
        pack_inputs(batch, input_count, first_row, count, packed_inputs);
        KERNEL_CALL(predictor->isa, node_block_find_leaves)(predictor->node_blocks, packed_inputs,
                                                            input_count, input_count, count,
                                                            leaves + first_row);
    }
    for (size_t row = 0; row < batch->row_count; row++)
        cursors[leaves[row]]++;
    compute_bucket_offsets(cursors, 1, leaf_count, cursors + leaf_count);
    for (uint32_t row = 0; row < batch->row_count; row++) {
        const int32_t sorted_index = (int32_t)cursors[leaves[row]]++;
        prediction->sorted_indices[row] = sorted_index;
        prediction->sorted_rows[sorted_index] = row;
    }
}

static void sample_leaves(const struct prediction *prediction, size_t tree_index,
                          const struct row_block_leaves *result)
{
    const struct forest_predictor *predictor = prediction->predictor;
    const int32_t *members = predictor->forest->members;
    for (size_t s = tree_index; s < FOREST_SAMPLE_COUNT; s += predictor->forest->tree_count) {
        const uint32_t word = forest_get_sample_word(s);
        int64_t selected[ROW_BLOCK_SIZE];
        for (int32_t i = 0; i < result->leaf_count; i++)
            prefetch_address(&predictor->member_offsets[result->leaves[i]]);
        for (int32_t i = 0; i < result->leaf_count; i++) {
            selected[i] = forest_select_member(predictor->member_offsets, result->leaves[i], word);
            prefetch_address(&members[selected[i]]);
        }
        for (int32_t i = 0; i < result->leaf_count; i++)
            selected[i] = members[selected[i]];
        for (size_t row = 0, row_count = prediction->block->row_count; row < row_count; row++)
            prediction->samples->rows[s][row] = (int32_t)selected[result->row_to_leaf[row]];
    }
}

/* For the block whose first sorted index is block_start. */
static void compute_quantiles(const struct prediction *prediction, size_t block_start)
{
    const struct forest_predictor *predictor = prediction->predictor;
    const struct forest_request *request = prediction->request;
    const size_t target_count = predictor->target_count, width = predictor->width;
    const size_t rows_per_sort = FOREST_SORT_COLUMNS / target_count;
    struct sample_position positions[FOREST_MAX_QUANTILES][FOREST_MAX_TARGETS];
    for (size_t q = 0; q < request->quantile_count; q++)
        for (size_t k = 0; k < target_count; k++)
            positions[q][k] = forest_locate_quantile(request->quantile_levels[k][q]);
    alignas(64) float sorted[FOREST_SAMPLE_COUNT][FOREST_SORT_STRIDE] = {};
    for (size_t first = 0; first < prediction->block->row_count; first += rows_per_sort) {
        const size_t count = MIN(rows_per_sort, prediction->block->row_count - first);
        KERNEL_CALL(predictor->isa, forest_sort_samples)(predictor->values, width, target_count,
                                                         prediction->samples, first, count, sorted);
        for (size_t q = 0; q < request->quantile_count; q++)
            for (size_t i = 0; i < count; i++)
                for (size_t k = 0, column = i * target_count; k < target_count; k++, column++) {
                    const struct sample_position position = positions[q][k];
                    prediction->quantiles[q][(block_start + first + i) * width + k] =
                        forest_interpolate_samples(sorted[position.index][column],
                                                   sorted[position.index + 1][column],
                                                   position.fraction);
                }
    }
}

static void predict_block(const struct prediction *prediction, size_t block_start, size_t row_count)
{
    const struct forest_predictor *predictor = prediction->predictor;
    const enum isa isa = predictor->isa;
    const size_t width = predictor->width;
    size_t tree_count = predictor->forest->tree_count;
    if (!prediction->means && !prediction->draw_leaves)
        tree_count = MIN(tree_count, FOREST_SAMPLE_COUNT);
    float *sums = prediction->means ? prediction->means + block_start * width : nullptr;
    if (sums)
        memset(sums, 0, row_count * width * sizeof *sums);
    KERNEL_CALL(isa, row_block_build_index)(
        prediction->packed_inputs, predictor->forest->input_count,
        prediction->sorted_rows + block_start, row_count, prediction->block);
    for (size_t first_tree = 0; first_tree < tree_count; first_tree += ROW_BLOCK_MAX_TREES) {
        struct row_block_leaves results[ROW_BLOCK_MAX_TREES];
        const size_t count = MIN(ROW_BLOCK_MAX_TREES, tree_count - first_tree);
        KERNEL_CALL(isa, row_block_traverse_trees)(predictor->nodes, predictor->roots + first_tree,
                                                   count, prediction->block, results);
        if (sums)
            KERNEL_CALL(isa, forest_add_leaf_values)(predictor->leaf_means, width, results, count,
                                                     row_count, sums);
        if (prediction->draw_leaves)
            KERNEL_CALL(isa, row_block_select_leaves)(results, first_tree, count, row_count,
                                                      prediction->draw_leaves + block_start);
        for (size_t i = 0; i < count && prediction->samples; i++)
            sample_leaves(prediction, first_tree + i, &results[i]);
    }
    for (size_t i = 0; i < row_count * width && sums; i++)
        sums[i] /= (float)tree_count;
    if (prediction->samples)
        compute_quantiles(prediction, block_start);
}

static void unsort_values(const struct prediction *prediction, const float *values,
                          size_t row_count, float *const *columns)
{
    const struct forest_predictor *predictor = prediction->predictor;
    KERNEL_CALL(predictor->isa, forest_gather_values)(values, predictor->width,
                                                      prediction->sorted_indices, row_count,
                                                      predictor->target_count, columns, 0);
}

/* Writes the requested columns in the original row order. */
static void write_outputs(const struct prediction *prediction, size_t row_count)
{
    const struct forest_request *request = prediction->request;
    for (size_t first_row = 0; first_row < row_count && prediction->draw_leaves;
         first_row += ROW_BLOCK_SIZE) {
        const size_t count = MIN(ROW_BLOCK_SIZE, row_count - first_row);
        int32_t leaves[ROW_BLOCK_SIZE];
        for (size_t i = 0; i < count; i++)
            leaves[i] = prediction->draw_leaves[prediction->sorted_indices[first_row + i]];
        draw_members(prediction->predictor, request, first_row, count, leaves);
    }
    if (prediction->means)
        unsort_values(prediction, prediction->means, row_count, request->means);
    for (size_t q = 0; q < request->quantile_count; q++) {
        float *columns[FOREST_MAX_TARGETS];
        for (size_t k = 0; k < prediction->predictor->target_count; k++)
            columns[k] = request->quantiles[k][q];
        unsort_values(prediction, prediction->quantiles[q], row_count, columns);
    }
}

static void predict_by_blocks(const struct forest_predictor *predictor, struct scratch *workspace,
                              const struct forest_batch *batch,
                              const struct forest_request *request)
{
    const size_t row_count = batch->row_count;
    struct scratch local_workspace = {};
    const struct prediction prediction =
        begin_prediction(predictor, request, row_count, workspace ? workspace : &local_workspace);
    sort_rows(&prediction, batch);
    for (size_t row = 0; row < row_count && prediction.draw_leaves; row++)
        prediction.draw_leaves[prediction.sorted_indices[row]] =
            ~forest_select_tree(&request->draw_bits[row], predictor->forest->tree_count);
    for (size_t block_start = 0; block_start < row_count; block_start += ROW_BLOCK_SIZE)
        predict_block(&prediction, block_start, MIN(ROW_BLOCK_SIZE, row_count - block_start));
    write_outputs(&prediction, row_count);
    free(prediction.block);
    free(prediction.samples);
    free(local_workspace.data);
}

void forest_predict(const struct forest_predictor *predictor, struct scratch *workspace,
                    const struct forest_batch *batch, const struct forest_request *request)
{
    if ((request->means[0] && !predictor->leaf_means) ||
        (request->quantile_count && !predictor->nodes))
        fatal("forest_predict: the predictor's mode does not support the requested outputs");
    if (!request->draws[0] && !request->means[0] && !request->quantile_count)
        return;
    if (predictor->nodes)
        predict_by_blocks(predictor, workspace, batch, request);
    else
        predict_draws_by_row(predictor, batch, request);
}
