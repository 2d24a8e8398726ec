/* Splitting a large node is bound by memory bandwidth, and a subsample selects nearly the same
 * split. The top levels of a large tree are therefore built on a subsample. All rows are then
 * assigned to the leaves of this top tree, and each leaf is replaced by a subtree. */
#include "tree_builder.h"

#include "galmap/core/counting_sort.h"
#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "node_packing.h"

constexpr int MAX_ROWS_WITHOUT_TOP_TREE = 1 << 18;
constexpr int SUBTREE_ROWS = 1 << 14; /* the top tree splits nodes of about this size or more */
constexpr int SUBSAMPLING_FACTOR = 8;
constexpr int ROWS_PER_BATCH = 256; /* fits the L1 cache */

struct tree_builder {
    enum isa isa;
    const struct decision_tree_data *data;
    uint64_t seed;
    float *scratch;
    int32_t *row_to_subtree;
    size_t tree_index; /* of the tree being built */
};

struct tree_builder *tree_builder_new(enum isa isa, const struct decision_tree_data *data,
                                      uint64_t seed)
{
    struct tree_builder *builder = NEW(struct tree_builder, 1);
    *builder = (struct tree_builder){
        .isa = isa,
        .data = data,
        .seed = seed,
        /* Sized for a subtree with all rows. Most pages are normally not touched. */
        .scratch = NEW(float, (size_t)data->row_count * (data->stride + 1)),
        .row_to_subtree = NEW(int32_t, data->row_count),
    };
    return builder;
}

void tree_builder_free(struct tree_builder *builder)
{
    if (!builder)
        return;
    free(builder->scratch);
    free(builder->row_to_subtree);
    free(builder);
}

/* task_index keys the random numbers: 0 for a whole tree or top tree, i + 1 for subtree i. */
static void run_build_task(const struct tree_builder *builder, uint32_t task_index,
                           int32_t row_count, int32_t min_split_size, struct decision_tree *tree,
                           double *gains)
{
    const struct random_bits bits =
        random_generate_bits(builder->seed, FOREST_RANDOM_TREE, builder->tree_index, task_index);
    const struct decision_tree_task task = {
        .row_count = row_count,
        .min_split_size = MAX(min_split_size, 2 * builder->data->min_leaf_size),
        .random_key = (uint64_t)bits.word[1] << 32 | bits.word[0],
    };
    KERNEL_CALL(builder->isa, decision_tree_build)(builder->data, task, builder->scratch, tree,
                                                   gains);
}

/* Samples one random row from every SUBSAMPLING_FACTOR consecutive rows, using one byte each. */
static void build_top_tree(const struct tree_builder *builder, struct decision_tree *tree,
                           double *gains)
{
    const int32_t sample_count = builder->data->row_count / SUBSAMPLING_FACTOR;
    struct random_bits bits = {};
    for (int32_t i = 0; i < sample_count; i++) {
        if (i % sizeof bits == 0)
            bits = random_generate_bits(builder->seed, FOREST_RANDOM_TOP_TREE_ROWS,
                                        builder->tree_index, (uint32_t)i);
        tree->members[i] =
            i * SUBSAMPLING_FACTOR + (bits.word[i / 4 % 4] >> i % 4 * 8) % SUBSAMPLING_FACTOR;
    }
    double sample_gains[FOREST_MAX_INPUTS] = {};
    run_build_task(builder, 0, sample_count, SUBTREE_ROWS / SUBSAMPLING_FACTOR, tree, sample_gains);
    for (int32_t input = 0; input < builder->data->input_count; input++)
        gains[input] += SUBSAMPLING_FACTOR * sample_gains[input];
}

/* Fills top_tree->members with all rows, grouped by leaf. Returns the leaf_count + 1 offsets of the
 * groups, which the caller frees. */
static size_t *partition_rows(const struct tree_builder *builder,
                              const struct decision_tree *top_tree)
{
    const struct decision_tree_data *data = builder->data;
    const size_t subtree_count = (size_t)top_tree->leaf_count, row_count = (size_t)data->row_count;
    size_t *offsets = NEW_ZEROED(size_t, 2 * subtree_count + 1);
    size_t *cursors = offsets + subtree_count + 1;
    struct node_block *blocks = pack_tree_nodes(top_tree, &(int32_t){0});
    for (size_t first_row = 0; first_row < row_count; first_row += ROWS_PER_BATCH) {
        const size_t count = MIN(ROWS_PER_BATCH, row_count - first_row);
        int32_t *subtrees =
            memset(builder->row_to_subtree + first_row, 0, count * sizeof *subtrees);
        KERNEL_CALL(builder->isa, node_block_find_leaves)(
            blocks, data->values + first_row * data->stride, (size_t)data->stride,
            (size_t)data->input_count, count, subtrees);
        for (size_t i = 0; i < count; i++)
            cursors[subtrees[i]]++;
    }
    free(blocks);
    compute_bucket_offsets(cursors, 1, subtree_count, offsets);
    for (size_t row = 0; row < row_count; row++)
        top_tree->members[cursors[builder->row_to_subtree[row]]++] = (int32_t)row;
    return offsets;
}

/* Builds a subtree after the tree's last split and last leaf. Returns the link to its root. */
static int32_t append_subtree(const struct tree_builder *builder, struct decision_tree *tree,
                              int32_t *split_count, int32_t subtree_index, const size_t *offsets,
                              double *gains)
{
    struct decision_tree subtree = {
        .inputs = tree->inputs + *split_count,
        .thresholds = tree->thresholds + *split_count,
        .children = tree->children + *split_count,
        .leaf_sizes = tree->leaf_sizes + tree->leaf_count,
        .members = tree->members + offsets[subtree_index],
    };
    const int32_t row_count = (int32_t)(offsets[subtree_index + 1] - offsets[subtree_index]);
    run_build_task(builder, (uint32_t)subtree_index + 1, row_count, 0, &subtree, gains);
    const int32_t root = subtree.leaf_count > 1 ? *split_count : ~tree->leaf_count;
    decision_tree_rebase_links((int32_t *)subtree.children, 2 * (size_t)(subtree.leaf_count - 1),
                               *split_count, tree->leaf_count);
    *split_count += subtree.leaf_count - 1;
    tree->leaf_count += subtree.leaf_count;
    return root;
}

/* Replaces each leaf of the top tree in `tree` by a subtree. */
static void build_subtrees(const struct tree_builder *builder, struct decision_tree *tree,
                           double *gains)
{
    const int32_t subtree_count = tree->leaf_count;
    AUTO_FREE size_t *offsets = partition_rows(builder, tree);
    AUTO_FREE int32_t *roots = NEW(int32_t, subtree_count);
    int32_t split_count = subtree_count - 1;
    tree->leaf_count = 0;
    for (int32_t i = 0; i < subtree_count; i++)
        roots[i] = append_subtree(builder, tree, &split_count, i, offsets, gains);
    for (int32_t split = 0; split < subtree_count - 1; split++)
        for (int32_t *child = tree->children[split]; child < tree->children[split] + 2; child++)
            *child = *child < 0 ? roots[~*child] : *child;
}

void tree_builder_build_tree(struct tree_builder *builder, size_t tree_index,
                             struct decision_tree *tree, double *gains)
{
    const int32_t row_count = builder->data->row_count;
    builder->tree_index = tree_index;
    if (row_count > MAX_ROWS_WITHOUT_TOP_TREE) {
        build_top_tree(builder, tree, gains);
        build_subtrees(builder, tree, gains);
    } else {
        for (int32_t row = 0; row < row_count; row++)
            tree->members[row] = row;
        run_build_task(builder, 0, row_count, 0, tree, gains);
    }
}
