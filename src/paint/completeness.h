/* The completeness of a training set as a function of halo mass.
 *
 * The lightest training halos are often a biased sample: they passed a cut on stellar mass, or are
 * baryonic clumps with little dark matter. Without a correction, every halo of that mass would be
 * painted with a galaxy.
 */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/table.h"
#include "galmap/kernels/paint/mass_grid.h"

/* Local. Adds the halos in each bin of dm_mass to `counts`. */
void completeness_count_halos(const struct context *context, const struct table *halos,
                              int64_t counts[MASS_GRID_SIZE]);

struct training_mass_function {
    int64_t counts[MASS_GRID_SIZE];
    int complete_bin; /* lighter halos may be a biased sample, whatever the catalogue */
};

/* Local. The training set has dm_mass. */
struct training_mass_function completeness_measure_training(const struct context *context,
                                                            const struct table *training_set);

/* Collective, over each rank's `halos`, which have dm_mass. Sets fractions[bin] to the
 * fraction of the halos in that bin that the training set would include, or to 1 if the deficit is
 * not significant. Returns the log10 mass above which all are 1, or -infinity if all are. */
float completeness_measure_fractions(const struct context *context,
                                     const struct training_mass_function *training,
                                     const struct table *halos, float fractions[MASS_GRID_SIZE]);

/* Local. If the mass function `counts` declines gradually at low mass,
 * as after a cut on Vmax, returns the log10 mass above which the halos are an unbiased sample.
 * After a cut on mass, returns -infinity. */
float completeness_find_unbiased_mass(const int64_t counts[MASS_GRID_SIZE]);
