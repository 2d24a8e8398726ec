#include <string.h>

#include "lightcone/sky_math.h"

constexpr size_t CHUNK_ROW_COUNT = 512;

ROW_FUNCTION double transform_position(struct replica_axis axis, float position)
{
    const double shifted = position + axis.shift;
    return axis.origin + axis.sign * (shifted < axis.period ? shifted : shifted - axis.period);
}

ROW_FUNCTION void mark_rows(const struct replica_axis axes[3], struct sky_limits limits,
                            bool tests_angles, const float *const positions[3], size_t first_row,
                            size_t row_count, int32_t *restrict is_inside)
{
    const struct replica_axis x_axis = axes[0], y_axis = axes[1], z_axis = axes[2];
    const float *box_x = positions[x_axis.box_axis] + first_row,
                *box_y = positions[y_axis.box_axis] + first_row,
                *box_z = positions[z_axis.box_axis] + first_row;
    const int32_t required_ra_count = limits.min_ra > limits.max_ra ? 1 : 2;
#pragma omp simd
    for (size_t i = 0; i < row_count; i++) {
        const double x = transform_position(x_axis, box_x[i]),
                     y = transform_position(y_axis, box_y[i]),
                     z = transform_position(z_axis, box_z[i]);
        const double distance_squared = x * x + y * y + z * z;
        int32_t passes = (distance_squared >= limits.min_distance_squared) &
                         (distance_squared < limits.max_distance_squared);
        if (tests_angles) {
            const double ra = compute_ra(x, y), dec = compute_dec(x, y, z);
            passes &= ((ra >= limits.min_ra) + (ra < limits.max_ra) >= required_ra_count) &
                      (dec >= limits.min_dec) & (dec < limits.max_dec);
        }
        is_inside[i] = passes;
    }
}

size_t KERNEL(lightcone_select_rows)(const struct replica_axis axes[3],
                                     const struct sky_limits *limits, bool tests_angles,
                                     const float *const positions[3], size_t row_count,
                                     int32_t *indices)
{
    size_t selected_count = 0;
    for (size_t first = 0; first < row_count; first += CHUNK_ROW_COUNT) {
        const size_t count =
            row_count - first < CHUNK_ROW_COUNT ? row_count - first : CHUNK_ROW_COUNT;
        int32_t is_inside[CHUNK_ROW_COUNT];
        if (tests_angles)
            mark_rows(axes, *limits, true, positions, first, count, is_inside);
        else
            mark_rows(axes, *limits, false, positions, first, count, is_inside);
        for (size_t i = 0; i < count; i++) {
            indices[selected_count] = (int32_t)(first + i);
            selected_count += is_inside[i];
        }
    }
    return selected_count;
}

void KERNEL(lightcone_gather_values)(const void *source, size_t value_size, const int32_t *indices,
                                     size_t count, void *restrict destination)
{
    if (!indices)
        memcpy(destination, source, count * value_size);
    else if (value_size == 4)
        for (size_t i = 0; i < count; i++)
            memcpy((char *)destination + 4 * i, (const char *)source + 4 * (size_t)indices[i], 4);
    else
        for (size_t i = 0; i < count; i++)
            memcpy((char *)destination + 8 * i, (const char *)source + 8 * (size_t)indices[i], 8);
}

void KERNEL(lightcone_transform_rows)(const struct replica_axis axes[3],
                                      const float *const positions[3],
                                      const float *const velocities[3], const int32_t *indices,
                                      size_t count, const struct sky_vectors *vectors,
                                      size_t first_row)
{
    for (int a = 0; a < 3; a++) {
        const struct replica_axis axis = axes[a];
        double *restrict position = vectors->position[a] + first_row;
        float *restrict values = vectors->velocity[a] + first_row; /* first holds the positions */
        KERNEL(lightcone_gather_values)(positions[axis.box_axis], 4, indices, count, values);
        for (size_t i = 0; i < count; i++)
            position[i] = transform_position(axis, values[i]);
        if (velocities)
            KERNEL(lightcone_gather_values)(velocities[axis.box_axis], 4, indices, count, values);
        else
            memset(values, 0, count * sizeof *values);
        if (axis.sign < 0)
            for (size_t i = 0; i < count; i++)
                values[i] = -values[i];
    }
}

void KERNEL(lightcone_project_rows)(const struct redshift_series *series,
                                    const struct sky_vectors *vectors, size_t row_count,
                                    const struct sky_coordinates *coordinates)
{
    /* The stores cannot alias these copies. */
    const struct redshift_series local_series = *series;
    const struct sky_vectors inputs = *vectors;
    const struct sky_coordinates outputs = *coordinates;
#pragma omp simd
    for (size_t row = 0; row < row_count; row++)
        project_row(&local_series, &inputs, row, &outputs);
}
