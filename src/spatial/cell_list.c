#include "galmap/spatial/cell_list.h"

#include <math.h>
#include <string.h>

#include "galmap/core/memory.h"

constexpr int POINTS_PER_COLUMN = 96;       /* of bins; enough to fill several vectors */
constexpr int Z_REFINEMENT = 4;             /* bins are this many times thinner along z */
constexpr int MIN_SPLIT_POINT_COUNT = 2048; /* a smaller cell is always a single task */

struct cell_task *cell_list_plan_tasks(const struct context *context, const struct domain *domain,
                                       size_t *task_count)
{
    const int thread_count = context->thread_count;
    const struct range cells = domain_get_local_cells(domain);
    const int64_t point_count =
        domain->rank_offsets[domain->rank + 1] - domain->rank_offsets[domain->rank];
    const int64_t split_threshold = MAX(point_count / (16 * thread_count), MIN_SPLIT_POINT_COUNT);
    struct cell_task *tasks = nullptr;
    size_t capacity = 0;
    *task_count = 0;
    for (int64_t cell = cells.first; cell < cells.first + cells.count; cell++) {
        const struct range points = domain_get_local_points(domain, cell);
        const int part_count = points.count > split_threshold ? thread_count : points.count > 0;
        if (*task_count + part_count > capacity) {
            capacity = 2 * capacity + thread_count;
            RESIZE(tasks, capacity);
        }
        for (int part = 0; part < part_count; part++) {
            const struct range range = range_get_part(points.count, part, part_count);
            tasks[(*task_count)++] =
                (struct cell_task){cell, {points.first + range.first, range.count}};
        }
    }
    return tasks;
}

static void resize_points(struct labelled_points *points, size_t capacity)
{
    for (int axis = 0; axis < 3; axis++)
        RESIZE(points->position[axis], capacity);
    RESIZE(points->weight, capacity);
    RESIZE(points->label, capacity);
}

static void free_points(struct labelled_points *points)
{
    for (int axis = 0; axis < 3; axis++)
        free(points->position[axis]);
    free(points->weight);
    free(points->label);
}

static void reserve_points(struct cell_list_workspace *workspace, size_t point_count)
{
    if (point_count <= workspace->capacity)
        return;
    workspace->capacity = point_count + point_count / 4;
    resize_points(&workspace->unsorted, workspace->capacity);
    resize_points(&workspace->queries.points, workspace->capacity);
    resize_points(&workspace->neighbours.points, workspace->capacity);
    RESIZE(workspace->bin_indices, workspace->capacity);
}

void cell_list_workspace_free(struct cell_list_workspace *workspace)
{
    free_points(&workspace->unsorted);
    free_points(&workspace->queries.points);
    free_points(&workspace->neighbours.points);
    free(workspace->queries.bin_offsets);
    free(workspace->neighbours.bin_offsets);
    free(workspace->bin_indices);
    *workspace = (struct cell_list_workspace){};
}

/* Appends the points in `range` that have weight >= `min_weight`, without branching. */
static void append_local_points(struct labelled_points *destination,
                                const struct domain_points *points, struct range range,
                                const float origin[3], float min_weight)
{
    const struct labelled_points arrays = *destination;
    const float *x = points->position[0], *y = points->position[1], *z = points->position[2];
    const float x_origin = origin[0], y_origin = origin[1], z_origin = origin[2];
    size_t count = destination->count;
    for (int64_t i = range.first; i < range.first + range.count; i++) {
        const float weight = points->weight[i];
        arrays.position[0][count] = x[i] - x_origin;
        arrays.position[1][count] = y[i] - y_origin;
        arrays.position[2][count] = z[i] - z_origin;
        arrays.weight[count] = weight;
        arrays.label[count] = (int32_t)i;
        count += weight >= min_weight;
    }
    destination->count = count;
}

static void append_ghosts(struct labelled_points *destination, const struct ghost_lists *lists,
                          size_t list)
{
    for (size_t i = lists->list_offsets[list]; i < lists->list_offsets[list + 1]; i++) {
        const size_t index = destination->count++;
        for (int axis = 0; axis < 3; axis++)
            destination->position[axis][index] = lists->ghosts[i].position[axis];
        destination->weight[index] = lists->ghosts[i].weight;
        destination->label[index] = ~(int32_t)(i - lists->list_offsets[list - list % 2]);
    }
}

/* Covers `neighbours` with columns at least `search_radius` wide. The grid determines the order of
 * summation, so `cell_point_count` is that of the whole cell, over all ranks and tasks. */
static struct bin_grid plan_grid(enum isa isa, const struct labelled_points *neighbours,
                                 int64_t cell_point_count, double search_radius)
{
    if (neighbours->count == 0)
        return (struct bin_grid){.bin_counts = {1, 1, 1}};
    const double columns_per_side = sqrt((double)cell_point_count / POINTS_PER_COLUMN) + 1;
    struct bin_grid grid;
    for (int axis = 0; axis < 3; axis++) {
        float extent[2];
        KERNEL_CALL(isa, binning_compute_extent)(neighbours->position[axis], neighbours->count,
                                                 extent);
        const double length = fmax(extent[1] - extent[0], search_radius);
        const double bin_count =
            fmin(columns_per_side, length / search_radius) * (axis == 2 ? Z_REFINEMENT : 1);
        grid.bin_counts[axis] = (int32_t)fmin(bin_count, axis == 2 ? POINTS_PER_COLUMN : bin_count);
        grid.origin[axis] = extent[0];
        grid.inverse_bin_size[axis] = (float)(grid.bin_counts[axis] / length);
    }
    return grid;
}

/* Moves workspace->unsorted into `list` by a stable counting sort. */
static void sort_by_bin(enum isa isa, struct cell_list_workspace *workspace, struct cell_list *list)
{
    const struct bin_grid *grid = &workspace->grid;
    const size_t bin_count =
        (size_t)grid->bin_counts[0] * grid->bin_counts[1] * grid->bin_counts[2];
    const struct labelled_points source = workspace->unsorted, destination = list->points;
    const int32_t *bin_indices = workspace->bin_indices;
    KERNEL_CALL(isa, binning_compute_indices)(grid, &source, workspace->bin_indices);

    /* Filling bin i advances cursors[i] to bin_offsets[i + 1], which it aliases. */
    RESIZE(list->bin_offsets, bin_count + 2);
    memset(list->bin_offsets, 0, (bin_count + 2) * sizeof *list->bin_offsets);
    int32_t *cursors = list->bin_offsets + 1;
    for (size_t i = 0; i < source.count; i++)
        cursors[bin_indices[i] + 1]++;
    for (size_t bin = 0; bin < bin_count; bin++)
        cursors[bin + 1] += cursors[bin];
    for (size_t i = 0; i < source.count; i++) {
        const int32_t index = cursors[bin_indices[i]]++;
        for (int axis = 0; axis < 3; axis++)
            destination.position[axis][index] = source.position[axis][i];
        destination.weight[index] = source.weight[i];
        destination.label[index] = source.label[i];
    }
    list->points.count = source.count;
    workspace->unsorted.count = 0;
}

void cell_list_build(const struct context *context, const struct domain *domain,
                     const struct domain_points *points, const struct ghost_lists *ghosts,
                     struct cell_task task, struct cell_list_workspace *workspace)
{
    const struct range cell_points = domain_get_local_points(domain, task.cell);
    const size_t list = 2 * (task.cell - ghosts->local_cells.first);
    reserve_points(workspace,
                   cell_points.count + ghosts->list_offsets[list + 2] - ghosts->list_offsets[list]);

    float origin[3];
    ghost_get_cell_origin(domain, task.cell, ghosts->search_radius, origin);
    append_ghosts(&workspace->unsorted, ghosts, list);
    append_local_points(&workspace->unsorted, points, cell_points, origin, ghosts->min_weight);
    append_ghosts(&workspace->unsorted, ghosts, list + 1);

    const int64_t cell_point_count =
        domain->cell_offsets[task.cell + 1] - domain->cell_offsets[task.cell];
    workspace->grid =
        plan_grid(context->isa, &workspace->unsorted, cell_point_count, ghosts->min_bin_size);
    sort_by_bin(context->isa, workspace, &workspace->neighbours);

    append_local_points(&workspace->unsorted, points, task.points, origin, 0);
    sort_by_bin(context->isa, workspace, &workspace->queries);
}
