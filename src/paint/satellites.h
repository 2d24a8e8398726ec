/* The training satellites that stand in for those that a catalogue does not resolve. Local. */
#pragma once

#include "galmap/core/range.h"
#include "galmap/kernels/paint/mass_grid.h"
#include "galmap/kernels/simd/scalar_math.h"
#include "galmap/paint/model.h"

/* An int32 column of a catalogue with added satellites: the training row of each, and else -1. */
#define SATELLITE_SOURCE_COLUMN "/training_row"

/* A training halo's host within one virial radius or, without one, its outer host. */
struct satellite_host {
    float mass, distance; /* in virial radii; 0 if the halo has no host */
};

struct host_columns {
    const float *masses[2], *distances[2]; /* inner, then outer, which may be nullptr */
};

static inline struct host_columns satellite_get_host_columns(const struct table *halos)
{
    const float *outer_masses = table_get_floats(halos, "outer_host_mass");
    return (struct host_columns){
        {table_get_floats(halos, "host_mass"), outer_masses},
        {table_get_floats(halos, "host_distance"),
         outer_masses ? table_get_floats(halos, "outer_host_distance") : nullptr}};
}

static inline struct satellite_host satellite_get_host(const struct host_columns *columns,
                                                       size_t row)
{
    const int level = columns->distances[0][row] == 0 && columns->distances[1];
    return (struct satellite_host){columns->masses[level][row], columns->distances[level][row]};
}

static inline int satellite_find_mass_bin(float mass)
{
    return mass_grid_find_bin(portable_log10f(mass));
}

/* Replaces the draws of the added satellites among the `rows` of `halos` by their training
 * galaxies. Row 0 of `galaxies` is rows.first. */
void satellite_copy_galaxies(const struct paint_model *model, const struct table *halos,
                             struct range rows, const struct table *galaxies);
