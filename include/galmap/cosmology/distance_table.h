/* Builds the lookup table of distances and ages that a fit interpolates. */
#pragma once

#include "galmap/cosmology/cosmology.h"
#include "galmap/kernels/fit/distance_table.h"

/* Covers 0 <= z <= max_redshift. Borrows `slice_redshifts`, which is ascending and not empty.
 * Release the table with free(). */
struct distance_table *distance_table_new(const struct cosmology *cosmology,
                                          const double *slice_redshifts, size_t slice_count,
                                          double max_redshift);
