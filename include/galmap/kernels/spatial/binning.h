/* Assignment of points to the bins of a regular grid. Arrays may be read and written up to 64 bytes
 * past their end. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/kernels/isa.h"

struct labelled_points {
    size_t count;
    float *position[3];
    float *weight;
    int32_t *label; /* identifies a point in several lists */
};

/* Bins are numbered with z varying fastest, so the points of a column of bins are contiguous.
 * Points outside the grid belong to its outermost bins. */
struct bin_grid {
    float origin[3];
    float inverse_bin_size[3];
    int32_t bin_counts[3];
};

struct cell_list {
    struct labelled_points points; /* sorted by bin */
    int32_t *bin_offsets;          /* index of each bin's first point, then the point count */
};

/* The bin of `position` along `axis`, clamped to the grid. */
ELEMENTWISE int32_t compute_axis_bin(const struct bin_grid *grid, int axis, float position)
{
    const float bin = (position - grid->origin[axis]) * grid->inverse_bin_size[axis];
    const float last_bin = (float)(grid->bin_counts[axis] - 1);
    const float clamped = bin < last_bin ? bin : last_bin;
    return (int32_t)(clamped > 0 ? clamped : 0);
}

/* The bins first[axis] to last[axis], inclusive. */
struct bin_box {
    int32_t first[3], last[3];
};

/* The bins within `margin` of the box from `lower` to `upper`. */
ELEMENTWISE struct bin_box find_bin_box(const struct bin_grid *grid, const float lower[3],
                                        const float upper[3], float margin)
{
    struct bin_box box;
    for (int axis = 0; axis < 3; axis++) {
        box.first[axis] = compute_axis_bin(grid, axis, lower[axis] - margin);
        box.last[axis] = compute_axis_bin(grid, axis, upper[axis] + margin);
    }
    return box;
}

/* The bin offsets of the column (x, y), indexed by z. */
ELEMENTWISE const int32_t *get_column_offsets(const struct bin_grid *grid,
                                              const struct cell_list *list, int32_t x, int32_t y)
{
    return list->bin_offsets + (size_t)(x * grid->bin_counts[1] + y) * grid->bin_counts[2];
}

/* Stores the minimum and the maximum of `values` in `extent`. Requires count > 0. */
KERNEL_DECLARE(void, binning_compute_extent, (const float *values, size_t count, float extent[2]));

KERNEL_DECLARE(void, binning_compute_indices,
               (const struct bin_grid *grid, const struct labelled_points *points,
                int32_t *bin_indices));
