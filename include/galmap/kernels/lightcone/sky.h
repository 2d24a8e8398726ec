/* Selects the galaxies of one copy of a box that are in a light cone, and projects them onto the
 * sky. Distances are in comoving Mpc/h, and angles in degrees. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/kernels/gpu.h"
#include "galmap/kernels/isa.h"

constexpr int REDSHIFT_SERIES_TERM_COUNT = 20;

/* With r the distance, (1 - (1 + z)^-1/2) / r as a Chebyshev series in r * scale - 1. */
struct redshift_series {
    double scale;
    double coefficients[REDSHIFT_SERIES_TERM_COUNT];
    double min_redshift, max_redshift; /* inclusive limits, against rounding at the cone's edges */
};

/* Along one axis of the sky, a galaxy at p in the box is at
 * origin + sign * ((p[box_axis] + shift) mod box_size) from the observer. */
struct replica_axis {
    double origin, shift, period; /* `period` is box_size, or infinity without a shift */
    int32_t box_axis, sign;
};

/* Each range includes only its minimum. `ra` wraps through 0 if min_ra > max_ra. */
struct sky_limits {
    double min_distance_squared, max_distance_squared;
    double min_ra, max_ra, min_dec, max_dec;
};

/* Positions relative to the observer and velocities in km/s, along the sky's axes. */
struct sky_vectors {
    double *position[3];
    float *velocity[3];
};

struct sky_coordinates {
    double *ra, *dec, *cosmological_redshift, *redshift;
};

/* Stores the indices of the rows within `limits`, ascending, and returns their count. Only the
 * distance is tested unless `tests_angles`. */
KERNEL_DECLARE(size_t, lightcone_select_rows,
               (const struct replica_axis axes[3], const struct sky_limits *limits,
                bool tests_angles, const float *const positions[3], size_t row_count,
                int32_t *indices));

/* In these two, nullptr `indices` are 0, 1, 2, ... */

/* Fills `count` rows of `vectors`, from `first_row` on. Null `velocities` are 0. */
KERNEL_DECLARE(void, lightcone_transform_rows,
               (const struct replica_axis axes[3], const float *const positions[3],
                const float *const velocities[3], const int32_t *indices, size_t count,
                const struct sky_vectors *vectors, size_t first_row));

/* `value_size` is 4 or 8. */
KERNEL_DECLARE(void, lightcone_gather_values,
               (const void *source, size_t value_size, const int32_t *indices, size_t count,
                void *destination));

KERNEL_DECLARE(void, lightcone_project_rows,
               (const struct redshift_series *series, const struct sky_vectors *vectors,
                size_t row_count, const struct sky_coordinates *coordinates));

/* The same on a GPU. The structs are in host memory, and their arrays in device memory. */
GPU_LAUNCHER int gpu_launch_lightcone_projection(const struct redshift_series *series,
                                                 const struct sky_vectors *vectors,
                                                 size_t row_count,
                                                 const struct sky_coordinates *coordinates,
                                                 void *stream);
