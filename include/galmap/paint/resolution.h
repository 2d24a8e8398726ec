/* The galaxies that a catalogue lacks because it does not resolve their halos. */
#pragma once

#include "galmap/halo/catalogue.h"
#include "galmap/paint/matching.h"

/* Collective, over each rank's `halos`. Sets resolved_fractions[bin] to the catalogue's abundance
 * of halos relative to the training set's, or to 1 where it has no deficit. Returns false, and sets
 * nothing, unless both have dm_mass and the training set has stellar_mass. */
bool paint_measure_resolved_fractions(const struct context *context,
                                      const struct paint_model *model, const struct table *halos,
                                      float resolved_fractions[MASS_GRID_SIZE]);

/* Local. The lowest stellar mass in Msun above which 95% of the training galaxies have a resolved
 * halo or, with `has_satellites`, a resolved host. Infinity if there is none. */
double paint_find_complete_stellar_mass(const struct context *context,
                                        const struct paint_model *model,
                                        const float resolved_fractions[MASS_GRID_SIZE],
                                        bool has_satellites);

/* Local. The first column that paint_add_satellites needs and the model lacks, or nullptr. */
const char *paint_find_missing_satellite_column(const struct paint_model *model);

struct paint_satellite_config {
    const struct paint_model *model;
    const size_t
        *model_rows; /* the painter's row of each training row; nullptr if they are equal */
    const struct paint_matching *matching;
    const float *resolved_fractions;
    double min_stellar_mass; /* Msun */
    double training_fraction;
    uint64_t seed;
};

/* Collective. Adds rows with PAINT_FLAG_UNRESOLVED_SATELLITE, which copy the unresolved satellites
 * of training hosts of similar mass, and restores the catalogue's spatial order. */
bool paint_add_satellites(const struct context *context,
                          const struct paint_satellite_config *config,
                          struct halo_catalogue *catalogue, struct error *error);
