#include "node_packing.h"

#include "galmap/core/memory.h"
#include "tree_view.h"

struct packing_state {
    struct decision_tree tree;
    int32_t *split_sizes; /* the number of training rows below each split */
    int32_t *block_roots; /* the link to the top node of each block */
    int32_t block_count;
};

static void compute_split_sizes(struct packing_state *state)
{
    const struct decision_tree *tree = &state->tree;
    for (int32_t split = tree->leaf_count - 2; split >= 0; split--) {
        state->split_sizes[split] = 0;
        for (int side = 0; side < 2; side++) {
            const int32_t child = tree->children[split][side];
            state->split_sizes[split] +=
                *(child < 0 ? &tree->leaf_sizes[~child] : &state->split_sizes[child]);
        }
    }
}

/* Expands the child with the most training rows until the block is full, so that frequent paths
 * cross few blocks. Children stay in left-to-right order. Enqueues those that are not leaves. */
static struct node_block build_block(struct packing_state *state, int32_t root)
{
    struct node_block block = {.children = {root}};
    int32_t sizes[NODE_BLOCK_CHILD_COUNT] = {root >= 0}; /* 0 for a leaf */
    int child_count = 1;
    for (; child_count < NODE_BLOCK_CHILD_COUNT; child_count++) {
        int largest = 0;
        for (int i = 1; i < child_count; i++)
            largest = sizes[i] > sizes[largest] ? i : largest;
        if (sizes[largest] == 0)
            break;
        const int32_t split = block.children[largest];
        for (int i = child_count; i > largest; i--) {
            block.children[i] = block.children[i - 1];
            block.left_masks[i] = block.left_masks[i - 1];
            sizes[i] = sizes[i - 1];
        }
        for (int side = 0; side < 2; side++) {
            const int32_t child = block.children[largest + side] =
                state->tree.children[split][side];
            sizes[largest + side] = child < 0 ? 0 : state->split_sizes[child];
        }
        block.left_masks[largest] |= 1 << (child_count - 1);
        block.inputs[child_count - 1] = state->tree.inputs[split];
        block.thresholds[child_count - 1] = state->tree.thresholds[split];
    }
    for (int32_t *link = block.children; link < block.children + child_count; link++)
        if (*link >= 0) {
            state->block_roots[state->block_count] = *link;
            *link = state->block_count++;
        }
    return block;
}

/* Only a full block has child blocks. With b blocks, of which f are full, b <= 16 f + 1 and
 * 15 f + (b - f) <= the number of splits. */
static size_t get_max_block_count(int32_t leaf_count)
{
    return (size_t)leaf_count * 8 / 15 + 2;
}

struct node_block *pack_tree_nodes(const struct decision_tree *tree, int32_t *block_count)
{
    struct node_block *blocks = NEW(struct node_block, get_max_block_count(tree->leaf_count));
    struct packing_state state = {
        .tree = *tree,
        .split_sizes = NEW(int32_t, tree->leaf_count),
        .block_roots = NEW(int32_t, tree->leaf_count),
        .block_count = 1,
    };
    compute_split_sizes(&state);
    state.block_roots[0] = tree->leaf_count > 1 ? 0 : ~0;
    for (int32_t i = 0; i < state.block_count; i++)
        blocks[i] = build_block(&state, state.block_roots[i]);
    free(state.split_sizes);
    free(state.block_roots);
    *block_count = state.block_count;
    return blocks;
}

struct node_block *pack_forest_nodes(const struct context *context, const struct forest *forest,
                                     size_t tree_count, int32_t *root_blocks)
{
    size_t capacity = 0;
    for (size_t tree_index = 0; tree_index < tree_count; tree_index++)
        capacity += get_max_block_count(forest_get_leaf_count(forest, tree_index));
    /* Trees are stored in order of completion. Unused pages are not touched. */
    struct node_block *blocks = NEW(struct node_block, capacity);
    int32_t total_block_count = 0;
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count)
    for (size_t tree_index = 0; tree_index < tree_count; tree_index++) {
        const struct decision_tree tree = forest_get_tree(forest, tree_index);
        int32_t block_count, end;
        struct node_block *tree_blocks = pack_tree_nodes(&tree, &block_count);
#pragma omp atomic capture
        end = total_block_count += block_count;
        const int32_t root = root_blocks[tree_index] = end - block_count;
        for (int32_t i = 0; i < block_count; i++) {
            blocks[root + i] = tree_blocks[i];
            decision_tree_rebase_links(blocks[root + i].children, NODE_BLOCK_CHILD_COUNT, root,
                                       (int32_t)forest->leaf_offsets[tree_index]);
        }
        free(tree_blocks);
    }
    return blocks;
}
