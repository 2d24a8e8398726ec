/* A lookup table, uniform in redshift, of the luminosity distance, the age of the Universe and the
 * nearest redshift slice. */
#pragma once

#include <stddef.h>

#include "galmap/kernels/isa.h"

constexpr int DISTANCE_TABLE_STEP_COUNT = 2048;

struct distance_table_node {
    double distance_per_redshift; /* luminosity distance / z, in units of 10 pc */
    double log_age;               /* log10 of the age of the Universe in years */
    size_t nearest_slice;
};

struct distance_table {
    double steps_per_redshift;
    struct distance_table_node nodes[DISTANCE_TABLE_STEP_COUNT + 2];
    const double *slice_redshifts;
};

struct distance_table_value {
    double distance_factor; /* 10^(0.4 distance modulus) */
    double log_age;         /* log10 of the age of the Universe in years */
};

/* Interpolates linearly between the two nodes that bracket z. */
ELEMENTWISE struct distance_table_value
distance_table_interpolate_value(const struct distance_table *table, double z)
{
    double position = z * table->steps_per_redshift, fraction = position - (int)position;
    const struct distance_table_node *node = table->nodes + (int)position;
    double distance =
        z * (node[0].distance_per_redshift +
             fraction * (node[1].distance_per_redshift - node[0].distance_per_redshift));
    return (struct distance_table_value){
        distance * distance, node[0].log_age + fraction * (node[1].log_age - node[0].log_age)};
}

/* Returns the index of the slice whose redshift is nearest to z. */
ELEMENTWISE size_t distance_table_find_slice(const struct distance_table *table, double z)
{
    const struct distance_table_node *node = table->nodes + (int)(z * table->steps_per_redshift);
    const double *redshifts = table->slice_redshifts;
    size_t slice = node[0].nearest_slice;
    while (slice < node[1].nearest_slice && redshifts[slice + 1] - z < z - redshifts[slice])
        slice++;
    return slice;
}
