/* Prepares a forest for prediction. */
#include "galmap/parallel/comm.h"
#include "node_packing.h"
#include "predictor_data.h"
#include "tree_view.h"

static size_t get_value_width(size_t target_count)
{
    return target_count == 1 ? 1 : FOREST_VALUE_WIDTH;
}

/* Collective. Each rank computes the means of a range of trees. */
static float *compute_leaf_means(const struct context *context,
                                 const struct forest_predictor *predictor)
{
    const struct forest *forest = predictor->forest;
    const struct range local_trees =
        comm_get_local_range(context->comm, (int64_t)forest->tree_count);
    const size_t first_tree = (size_t)local_trees.first;
    const size_t end_tree = first_tree + (size_t)local_trees.count;
    const size_t width = predictor->width;
    size_t max_leaf_count = 0;
    for (size_t tree_index = 0; tree_index < forest->tree_count; tree_index++)
        max_leaf_count = MAX(max_leaf_count, (size_t)forest_get_leaf_count(forest, tree_index));
    float *means = NEW(float, forest->leaf_offsets[forest->tree_count] * width);
#pragma omp parallel num_threads(context->thread_count)
    {
        float *scratch = NEW(float, 3 * max_leaf_count * width);
#pragma omp for schedule(dynamic)
        for (size_t tree_index = first_tree; tree_index < end_tree; tree_index++) {
            const struct decision_tree tree = forest_get_tree(forest, tree_index);
            float *tree_means = means + forest->leaf_offsets[tree_index] * width;
            KERNEL_CALL(predictor->isa, forest_compute_leaf_means)(
                predictor->values, width, &tree, forest->row_count, (float)forest->min_leaf_size,
                scratch, tree_means);
        }
        free(scratch);
    }
    const int64_t local_leaf_count =
        forest->leaf_offsets[end_tree] - forest->leaf_offsets[first_tree];
    comm_allgather_in_place(context->comm, means, (size_t)local_leaf_count, width * sizeof *means);
    return means;
}

static void build_nodes(const struct context *context, struct forest_predictor *predictor)
{
    const struct forest *forest = predictor->forest;
    predictor->nodes = NEW(struct forest_node, forest->leaf_offsets[forest->tree_count]);
    predictor->roots = NEW(int32_t, forest->tree_count);
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t tree_index = 0; tree_index < forest->tree_count; tree_index++) {
        const struct decision_tree tree = forest_get_tree(forest, tree_index);
        const int32_t first_leaf = (int32_t)forest->leaf_offsets[tree_index];
        const int32_t first_node = first_leaf - (int32_t)tree_index;
        predictor->roots[tree_index] = tree.leaf_count > 1 ? first_node : ~first_leaf;
        for (int32_t split = 0; split < tree.leaf_count - 1; split++) {
            struct forest_node *node = &predictor->nodes[first_node + split];
            node->threshold = tree.thresholds[split];
            node->input = tree.inputs[split];
            memcpy(node->links, tree.children[split], sizeof node->links);
            decision_tree_rebase_links(node->links, 2, first_node, first_leaf);
        }
    }
}

struct forest_predictor *forest_predictor_new(const struct context *context,
                                              const struct forest *forest,
                                              const float *const *target_values,
                                              size_t target_count, enum forest_predictor_mode mode)
{
    const size_t width = get_value_width(target_count);
    struct forest_predictor *predictor = NEW(struct forest_predictor, 1);
    *predictor = (struct forest_predictor){
        .forest = forest,
        .isa = context->isa,
        .target_count = target_count,
        .width = width,
        .root_blocks = NEW(int32_t, forest->tree_count),
        .member_offsets = forest_compute_member_offsets(context, forest),
        .values = NEW(float, forest->row_count * width),
    };
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t row = 0; row < forest->row_count; row++)
        for (size_t k = 0; k < width; k++)
            predictor->values[row * width + k] = k < target_count ? target_values[k][row] : 0;
    const size_t packed_tree_count = mode == FOREST_PREDICT_DRAWS ? forest->tree_count : 1;
    predictor->node_blocks =
        pack_forest_nodes(context, forest, packed_tree_count, predictor->root_blocks);
    if (mode != FOREST_PREDICT_DRAWS)
        build_nodes(context, predictor);
    if (mode == FOREST_PREDICT_MEANS)
        predictor->leaf_means = compute_leaf_means(context, predictor);
    return predictor;
}

void forest_predictor_free(struct forest_predictor *predictor)
{
    if (!predictor)
        return;
    free(predictor->nodes);
    free(predictor->roots);
    free(predictor->node_blocks);
    free(predictor->root_blocks);
    free(predictor->member_offsets);
    free(predictor->values);
    free(predictor->leaf_means);
    free(predictor);
}

double forest_estimate_memory(size_t member_count, size_t leaf_count, size_t target_count)
{
    constexpr size_t FOREST_BYTES_PER_LEAF = 25; /* a split, a leaf size and a member offset */
    const size_t mean_bytes = get_value_width(target_count) * sizeof(float);
    const size_t bytes_per_leaf = FOREST_BYTES_PER_LEAF + sizeof(struct forest_node) +
                                  MAX(mean_bytes, sizeof(struct node_block) / 4);
    return (double)(member_count * sizeof(int32_t) + leaf_count * bytes_per_leaf);
}
