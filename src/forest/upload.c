#include "galmap/forest/upload.h"

#include "galmap/core/memory.h"
#include "tree_view.h"

static_assert(FOREST_MAX_INPUTS <= GPU_FOREST_INPUT_MASK + 1);

constexpr int32_t MAX_FIRST_CHILD_LEAF_COUNT = UINT32_MAX >> GPU_FOREST_LEAF_COUNT_SHIFT;

struct subtree {
    int32_t first_leaf, leaf_count;
    int32_t node_index; /* of its root, in preorder */
};

/* Returns false if a leaf count does not fit in a node. */
static bool convert_tree(const struct decision_tree *tree, struct gpu_forest_node *nodes)
{
    AUTO_FREE struct subtree *storage = NEW(struct subtree, 2 * (size_t)tree->leaf_count);
    struct subtree *subtrees = storage + tree->leaf_count; /* indexed by link */
    for (int32_t leaf = 0; leaf < tree->leaf_count; leaf++)
        subtrees[~leaf] = (struct subtree){leaf, 1};
    for (int32_t split = tree->leaf_count - 2; split >= 0; split--) {
        const struct subtree left = subtrees[tree->children[split][0]];
        const struct subtree right = subtrees[tree->children[split][1]];
        subtrees[split] = (struct subtree){MIN(left.first_leaf, right.first_leaf),
                                           left.leaf_count + right.leaf_count};
    }
    for (int32_t split = 0; split < tree->leaf_count - 1; split++) {
        const struct subtree parent = subtrees[split];
        const int32_t *links = tree->children[split];
        const bool is_right_first = subtrees[links[1]].first_leaf == parent.first_leaf;
        struct subtree *first = &subtrees[links[is_right_first]];
        if (first->leaf_count > MAX_FIRST_CHILD_LEAF_COUNT)
            return false;
        first->node_index = parent.node_index + 1;
        subtrees[links[!is_right_first]].node_index = parent.node_index + first->leaf_count;
        nodes[parent.node_index] = (struct gpu_forest_node){
            tree->thresholds[split],
            tree->inputs[split] | (is_right_first ? GPU_FOREST_RIGHT_FIRST_BIT : 0) |
                (uint32_t)first->leaf_count << GPU_FOREST_LEAF_COUNT_SHIFT};
    }
    return true;
}

static struct gpu_forest_node *upload_nodes(const struct context *context,
                                            const struct forest *forest, struct device_pool *pool,
                                            struct error *error)
{
    const size_t node_count = (size_t)forest->leaf_offsets[forest->tree_count] - forest->tree_count;
    AUTO_FREE struct gpu_forest_node *nodes = NEW(struct gpu_forest_node, node_count);
    bool is_converted = true;
#pragma omp parallel for num_threads(context->thread_count) reduction(&& : is_converted)
    for (size_t tree_index = 0; tree_index < forest->tree_count; tree_index++) {
        const struct decision_tree tree = forest_get_tree(forest, tree_index);
        is_converted &= convert_tree(&tree, nodes + forest->leaf_offsets[tree_index] - tree_index);
    }
    if (is_converted)
        return device_pool_upload_copy(pool, nodes, node_count * sizeof *nodes, error);
    error_set_system(error,
                     "a subtree of the forest has more than %d leaves, the limit on a GPU; set "
                     "`device: cpu`",
                     MAX_FIRST_CHILD_LEAF_COUNT);
    return nullptr;
}

bool forest_upload(const struct context *context, const struct forest *forest,
                   struct device_pool *pool, struct gpu_forest *copy, struct error *error)
{
    const size_t tree_count = forest->tree_count;
    const size_t leaf_count = (size_t)forest->leaf_offsets[tree_count];
    *copy = (struct gpu_forest){(int)tree_count, (int)forest->input_count};
    if (leaf_count > INT32_MAX)
        return error_set_system(
            error, "the forest has %zu leaves, but the limit on a GPU is %d; set `device: cpu`",
            leaf_count, INT32_MAX);
    AUTO_FREE int64_t *member_offsets = forest_compute_member_offsets(context, forest);
    copy->nodes = upload_nodes(context, forest, pool, error);
    copy->leaf_offsets = device_pool_upload_copy(pool, forest->leaf_offsets,
                                                 (tree_count + 1) * sizeof(int64_t), error);
    copy->member_offsets =
        device_pool_upload_copy(pool, member_offsets, (leaf_count + 1) * sizeof(int64_t), error);
    copy->members = device_pool_upload_copy(
        pool, forest->members, tree_count * forest->row_count * sizeof(int32_t), error);
    return !error->status;
}
