#include "galmap/kernels/spatial/binning.h"

#include "binning_inline.h"

void KERNEL(binning_compute_extent)(const float *values, size_t count, float extent[2])
{
    vfloat minimum = vfloat_splat(values[0]), maximum = minimum;
    for (size_t i = 0; i < count; i += LANE_COUNT) {
        const vfloat vector = load_padded(values + i, count - i);
        minimum = vfloat_min(minimum, vector);
        maximum = vfloat_max(maximum, vector);
    }
    extent[0] = vfloat_reduce_min(minimum);
    extent[1] = -vfloat_reduce_min(-maximum);
}

void KERNEL(binning_compute_indices)(const struct bin_grid *grid,
                                     const struct labelled_points *points,
                                     int32_t *restrict bin_indices)
{
    const struct bin_grid local_grid = *grid; /* a copy cannot alias bin_indices */
    const float *x = points->position[0], *y = points->position[1], *z = points->position[2];
    for (size_t i = 0; i < points->count; i++) {
        const int32_t column = compute_axis_bin(&local_grid, 0, x[i]) * local_grid.bin_counts[1] +
                               compute_axis_bin(&local_grid, 1, y[i]);
        bin_indices[i] = column * local_grid.bin_counts[2] + compute_axis_bin(&local_grid, 2, z[i]);
    }
}
