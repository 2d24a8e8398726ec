#include "galmap/forest/forest.h"

#include "galmap/core/memory.h"
#include "galmap/parallel/comm.h"
#include "tree_builder.h"
#include "tree_view.h"

typedef double input_gains[FOREST_MAX_INPUTS];

/* Transposes the columns to the kernel's row-major layout. The caller frees `values`. */
static struct decision_tree_data pack_training_rows(const struct context *context,
                                                    const struct forest_training_data *data,
                                                    int32_t min_leaf_size)
{
    struct decision_tree_data packed = {
        .row_count = (int32_t)data->row_count,
        .input_count = (int32_t)data->input_count,
        .target_count = (int32_t)data->split_target_count,
        .min_leaf_size = min_leaf_size,
    };
    packed.stride = decision_tree_get_row_stride(packed.input_count, packed.target_count);
    float *values = NEW(float, data->row_count * packed.stride);
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t i = 0; i < data->row_count; i++) {
        float *row = memset(values + i * packed.stride, 0, packed.stride * sizeof *row);
        for (size_t input = 0; input < data->input_count; input++)
            row[input] = data->inputs[input][i];
        decision_tree_set_row_index(row, packed.input_count, (int32_t)i);
        for (size_t target = 0; target < data->split_target_count; target++)
            row[data->input_count + 1 + target] = data->split_targets[target][i];
    }
    packed.values = values;
    return packed;
}

/* Allocates all arrays but `members`, for the maximum leaf count. Unused pages are not touched. */
static struct forest allocate_forest(const struct decision_tree_data *data, size_t tree_count)
{
    const size_t leaf_capacity = tree_count * (data->row_count / data->min_leaf_size + 1);
    return (struct forest){
        .tree_count = tree_count,
        .row_count = (size_t)data->row_count,
        .input_count = (size_t)data->input_count,
        .min_leaf_size = data->min_leaf_size,
        .leaf_offsets = NEW_ZEROED(int64_t, tree_count + 1),
        .split_inputs = NEW(uint8_t, leaf_capacity),
        .split_thresholds = NEW(float, leaf_capacity),
        .split_children = memory_new(leaf_capacity, sizeof(int32_t[2])),
        .leaf_sizes = NEW(int32_t, leaf_capacity),
    };
}

/* Copies the single tree of `buffer` into the forest, and frees the buffer. The tree's members and
 * offsets are already in the forest. */
static void copy_tree(struct forest *forest, size_t tree_index, struct forest *buffer)
{
    const size_t leaf_count = (size_t)buffer->leaf_offsets[1], split_count = leaf_count - 1;
    const struct decision_tree tree = forest_get_tree(forest, tree_index);
    memcpy(tree.inputs, buffer->split_inputs, split_count * sizeof *tree.inputs);
    memcpy(tree.thresholds, buffer->split_thresholds, split_count * sizeof *tree.thresholds);
    memcpy(tree.children, buffer->split_children, split_count * sizeof *tree.children);
    memcpy(tree.leaf_sizes, buffer->leaf_sizes, leaf_count * sizeof *tree.leaf_sizes);
    forest_free(buffer);
}

/* A tree's offset depends on the sizes of all earlier trees, so it is buffered until they finish.
 */
static struct forest build_local_trees(const struct context *context,
                                       const struct decision_tree_data *data,
                                       const struct forest_config *config, input_gains *gains,
                                       struct progress *progress, int64_t progress_offset)
{
    const struct range local_trees =
        comm_get_local_range(context->comm, (int64_t)config->tree_count);
    struct forest forest = allocate_forest(data, (size_t)local_trees.count);
    forest.is_distributed = true;
    forest.members = NEW(int32_t, forest.tree_count * forest.row_count);
    struct forest *buffers = NEW_ZEROED(struct forest, forest.tree_count + 1);
    size_t appended_count = 0;
#pragma omp parallel num_threads(context->thread_count)
    {
        struct tree_builder *builder = tree_builder_new(context->isa, data, config->seed);
#pragma omp for schedule(dynamic) nowait
        for (size_t i = 0; i < forest.tree_count; i++) {
            struct forest buffer = allocate_forest(data, 1);
            struct decision_tree tree = {
                .inputs = buffer.split_inputs,
                .thresholds = buffer.split_thresholds,
                .children = buffer.split_children,
                .leaf_sizes = buffer.leaf_sizes,
                .members = forest.members + i * forest.row_count,
            };
            tree_builder_build_tree(builder, local_trees.first + i, &tree, gains[i]);
            buffer.leaf_offsets[1] = tree.leaf_count;
            size_t first_ready, end_ready;
#pragma omp critical(forest_tree_buffers)
            {
                first_ready = appended_count;
                for (buffers[i] = buffer; buffers[appended_count].tree_count; appended_count++)
                    forest.leaf_offsets[appended_count + 1] =
                        forest.leaf_offsets[appended_count] +
                        buffers[appended_count].leaf_offsets[1];
                end_ready = appended_count;
                const size_t estimated_count =
                    appended_count * config->tree_count / forest.tree_count;
                if (progress)
                    progress_update(progress, progress_offset + (int64_t)estimated_count);
            }
            for (size_t ready = first_ready; ready < end_ready; ready++)
                copy_tree(&forest, ready, &buffers[ready]);
        }
        tree_builder_free(builder);
    }
    free(buffers);
    return forest;
}

/* Replaces this rank's `count` items in `array` by those of all ranks. */
#define ALLGATHER(comm, array, count)                                                              \
    ((array) = comm_allgather_resize(comm, array, count, sizeof *(array), &(size_t){0}))

static void compute_importances(struct forest *forest, input_gains *gains, size_t tree_count)
{
    double total_gain = 0;
    for (size_t tree = 0; tree < tree_count; tree++)
        for (size_t input = 0; input < forest->input_count; input++) {
            forest->importances[input] += gains[tree][input];
            total_gain += gains[tree][input];
        }
    for (size_t input = 0; input < forest->input_count && total_gain > 0; input++)
        forest->importances[input] /= total_gain;
}

struct forest forest_train(const struct context *context, const struct forest_training_data *data,
                           const struct forest_config *config, struct progress *progress,
                           int64_t progress_offset)
{
    const struct decision_tree_data packed =
        pack_training_rows(context, data, config->min_leaf_size);
    input_gains *gains = NEW_ZEROED(input_gains, config->tree_count);
    struct forest forest =
        build_local_trees(context, &packed, config, gains, progress, progress_offset);
    free((float *)packed.values);
    ALLGATHER(context->comm, gains, forest.tree_count);
    compute_importances(&forest, gains, config->tree_count);
    free(gains);
    return forest;
}

void forest_allgather(const struct context *context, struct forest *forest)
{
    if (!forest->is_distributed)
        return;
    const struct comm *comm = context->comm;
    const size_t tree_count = forest->tree_count;
    const size_t leaf_count = (size_t)forest->leaf_offsets[tree_count];
    const size_t split_count = leaf_count - tree_count;
    ALLGATHER(comm, forest->split_inputs, split_count);
    ALLGATHER(comm, forest->split_thresholds, split_count);
    ALLGATHER(comm, forest->split_children, split_count);
    ALLGATHER(comm, forest->leaf_sizes, leaf_count);
    ALLGATHER(comm, forest->members, tree_count * forest->row_count);

    const int64_t first_leaf = comm_exscan_sum(comm, (int64_t)leaf_count);
    for (size_t tree = 0; tree < tree_count; tree++)
        forest->leaf_offsets[tree] += first_leaf;
    forest->leaf_offsets = comm_allgather_resize(comm, forest->leaf_offsets, tree_count,
                                                 sizeof(int64_t), &forest->tree_count);
    RESIZE(forest->leaf_offsets, forest->tree_count + 1);
    forest->leaf_offsets[forest->tree_count] = comm_allreduce_sum(comm, (int64_t)leaf_count);
    forest->is_distributed = false;
}

int64_t *forest_compute_member_offsets(const struct context *context, const struct forest *forest)
{
    const int64_t *leaf_offsets = forest->leaf_offsets;
    int64_t *offsets = NEW(int64_t, leaf_offsets[forest->tree_count] + 1);
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t tree_index = 0; tree_index < forest->tree_count; tree_index++) {
        int64_t offset = (int64_t)(tree_index * forest->row_count);
        for (int64_t leaf = leaf_offsets[tree_index]; leaf < leaf_offsets[tree_index + 1]; leaf++) {
            offsets[leaf] = offset;
            offset += forest->leaf_sizes[leaf];
        }
    }
    offsets[leaf_offsets[forest->tree_count]] = (int64_t)(forest->tree_count * forest->row_count);
    return offsets;
}

void forest_free(struct forest *forest)
{
    if (!forest)
        return;
    free(forest->leaf_offsets);
    free(forest->split_inputs);
    free(forest->split_thresholds);
    free(forest->split_children);
    free(forest->leaf_sizes);
    free(forest->members);
    *forest = (struct forest){};
}
