#include "galmap/cosmology/distance_table.h"

#include <math.h>

#include "galmap/core/memory.h"

struct distance_table *distance_table_new(const struct cosmology *cosmology,
                                          const double *slice_redshifts, size_t slice_count,
                                          double max_redshift)
{
    struct distance_table *table = NEW(struct distance_table, 1);
    table->steps_per_redshift = DISTANCE_TABLE_STEP_COUNT / max_redshift;
    table->slice_redshifts = slice_redshifts;
    size_t slice = 0;
    for (size_t i = 0; i < COUNT_OF(table->nodes); i++) {
        /* distance / z is 0 / 0 at z = 0. */
        double z = fmax((double)i / table->steps_per_redshift, 1e-7);
        while (slice + 1 < slice_count &&
               slice_redshifts[slice + 1] - z < z - slice_redshifts[slice])
            slice++;
        table->nodes[i] = (struct distance_table_node){
            .distance_per_redshift =
                pow(10, 0.2 * cosmology_compute_distance_modulus(cosmology, z)) / z,
            .log_age = log10(cosmology_compute_age(cosmology, z)),
            .nearest_slice = slice,
        };
    }
    return table;
}
