/* Cell lists for neighbour searches: the points in and around one domain cell, sorted into bins.
 * All functions are local. */
#pragma once

#include "galmap/kernels/spatial/binning.h"
#include "galmap/spatial/ghosts.h"

/* A unit of work for one thread: a range of this rank's points within one domain cell. */
struct cell_task {
    int64_t cell;
    struct range points;
};

/* Returns one task for each occupied local cell, or context->thread_count tasks for a cell that has
 * a large fraction of this rank's points. The caller frees them. */
struct cell_task *cell_list_plan_tasks(const struct context *context, const struct domain *domain,
                                       size_t *task_count);

/* A local point's label is its local index. A ghost's is negative, and this returns the ghost. */
static inline const struct ghost *cell_list_get_ghost(const struct ghost_lists *lists, int64_t cell,
                                                      int32_t label)
{
    return &lists->ghosts[lists->list_offsets[2 * (cell - lists->local_cells.first)] + ~label];
}

/* Per-thread buffers, reused between tasks. Initialise with {}. */
struct cell_list_workspace {
    struct bin_grid grid;
    struct cell_list queries;    /* the points of the task */
    struct cell_list neighbours; /* the cell's ghosts and local points with weight >= min_weight */
    size_t capacity;
    struct labelled_points unsorted;
    int32_t *bin_indices;
};

/* Fills the grid, queries and neighbours of `workspace`, with positions relative to the cell's
 * origin. Weights are not negative. The grid and the order of the neighbours depend on the cell
 * only, not on the task, the rank count or the thread count. */
void cell_list_build(const struct context *context, const struct domain *domain,
                     const struct domain_points *points, const struct ghost_lists *ghosts,
                     struct cell_task task, struct cell_list_workspace *workspace);

void cell_list_workspace_free(struct cell_list_workspace *workspace);
