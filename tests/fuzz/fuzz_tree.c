/* Merger trees with arbitrary links. Each field is one byte, so that links often resolve. */
#include <stdlib.h>

#include "fuzz.h"
#include "halo/merger_tree/tree.h"

constexpr int BYTES_PER_NODE = 7;

static void check_histories(struct merger_tree *tree, size_t node_count)
{
    const struct halo_history_definition definition = {.major_ratio = 0.3};
    for (size_t i = 0; i < node_count; i++) {
        const struct merger_tree_history history =
            merger_tree_compute_history(tree, i, &definition);
        if (history.major_merger_count > history.merger_count || !(history.last_major_ratio <= 1))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const size_t node_count = size / BYTES_PER_NODE;
    struct merger_tree_node *nodes = calloc(node_count + 1, sizeof *nodes);
    for (size_t i = 0; i < node_count; i++) {
        const int8_t *fields = (const int8_t *)bytes + i * BYTES_PER_NODE;
        nodes[i] = (struct merger_tree_node){
            .id = fields[0],
            .descendant = fields[1],
            .first_progenitor = fields[2],
            .next_progenitor = fields[3],
            .time = fields[4],
            .mass = (uint8_t)fields[5],
            .is_main_progenitor = fields[6] & 1,
        };
    }
    struct merger_tree tree = {};
    for (int allow_dangling_links = 0; allow_dangling_links < 2; allow_dangling_links++)
        if (merger_tree_link(&tree, nodes, node_count, allow_dangling_links, &(struct error){}) ==
            MERGER_TREE_VALID)
            check_histories(&tree, node_count);
    merger_tree_free(&tree);
    free(nodes);
    return 0;
}
