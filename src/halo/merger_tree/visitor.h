/* Passes groups of complete merger trees to a callback, on all threads. */
#pragma once

#include "galmap/core/context.h"
#include "tree.h"

struct merger_tree_visitor {
    /* Called concurrently, with `thread` below context->thread_count. Returns the status of
     * merger_tree_link for the nodes. */
    enum merger_tree_status (*visit_nodes)(void *data, int thread,
                                           const struct merger_tree_node *nodes, size_t node_count,
                                           bool allow_dangling_links, struct error *error);
    void *data;
};

/* Initialise with {}. */
struct merger_tree_validation {
    enum merger_tree_status status;
    size_t first_node; /* of the invalid group */
    struct error error;
};

/* Local. Visits nodes[offsets[i], offsets[i + 1]) for each i below `group_count`, and records the
 * first invalid group in `validation`. */
void merger_tree_visit_groups(const struct context *context,
                              const struct merger_tree_visitor *visitor,
                              const struct merger_tree_node *nodes, const size_t *offsets,
                              size_t group_count, bool allow_dangling_links,
                              struct merger_tree_validation *validation);
