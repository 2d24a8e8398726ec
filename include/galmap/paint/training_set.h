/* Preparation of the rows that a model is trained and tested on. */
#pragma once

#include "galmap/halo/catalogue.h"
#include "galmap/paint/training.h"

/* Collective. Moves the rows out of `catalogue`, and gives every rank the galaxies that pass the
 * cuts of `method`. `path` is for messages. The caller frees `halos`, also on failure. */
bool paint_gather_training_halos(const struct context *context, struct halo_catalogue *catalogue,
                                 const char *path, const struct paint_method *method,
                                 struct table *halos, struct error *error);

/* Local. Assigns each halo to `test_set` with probability `test_fraction`, keyed by its id, and
 * otherwise to `training_set`. The caller frees both. */
void paint_split_test_set(const struct context *context, const struct table *halos,
                          double test_fraction, uint64_t seed, struct table *training_set,
                          struct table *test_set);

/* Local. Whether the column `name` has a finite, non-zero value. */
bool paint_has_nonzero_values(const struct table *halos, const char *name);

/* Local. The median sfr / stellar_mass, per year, of the star-forming galaxies from 1e9 to 3e10
 * Msun; NaN if there are fewer than 30. */
double paint_measure_main_sequence(const struct table *halos);

/* Collective. The minimum dm_mass in Msun over each rank's `halos`, or NaN if there is none. */
double paint_find_min_halo_mass(const struct context *context, const struct table *halos);

struct paint_training_size {
    double memory_per_rank, model_file_size; /* bytes */
};

/* Local. Upper bounds for `row_count` halos: the paper's cuts, and halos without galaxies, make the
 * forests smaller. */
struct paint_training_size paint_estimate_training_size(const struct context *context,
                                                        const struct paint_method *method,
                                                        const struct paint_training_config *config,
                                                        size_t row_count, bool has_test_set);
