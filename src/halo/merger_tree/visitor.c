#include "visitor.h"

#include <omp.h>

void merger_tree_visit_groups(const struct context *context,
                              const struct merger_tree_visitor *visitor,
                              const struct merger_tree_node *nodes, const size_t *offsets,
                              size_t group_count, bool allow_dangling_links,
                              struct merger_tree_validation *validation)
{
#pragma omp parallel num_threads(context->thread_count)
    {
        const int thread = omp_get_thread_num();
        struct error error = {};
#pragma omp for schedule(guided)
        for (size_t group = 0; group < group_count; group++) {
            if (error.status)
                continue;
            const size_t first_node = offsets[group];
            const enum merger_tree_status status =
                visitor->visit_nodes(visitor->data, thread, nodes + first_node,
                                     offsets[group + 1] - first_node, allow_dangling_links, &error);
            if (status == MERGER_TREE_VALID)
                continue;
#pragma omp critical(merger_tree_validation)
            if (validation->status == MERGER_TREE_VALID || first_node < validation->first_node)
                *validation = (struct merger_tree_validation){status, first_node, error};
        }
    }
}
