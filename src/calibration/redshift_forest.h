/* A forest whose leaves' spectroscopic redshifts form a p(z) over a map's slices. */
#pragma once

#include "galmap/calibration/calibration.h"
#include "galmap/forest/forest.h"
#include "galmap/kernels/calibration/leaves.h"

/* Immutable, and shared by all threads. */
struct redshift_forest;

/* Collective. Borrows the arrays of `rows`, which are identical on all ranks, and `map`. */
struct redshift_forest *redshift_forest_train(const struct context *context,
                                              const struct som_map *map,
                                              const struct calibration_rows *rows,
                                              size_t tree_count, uint64_t seed);

/* Accepts nullptr. */
void redshift_forest_free(struct redshift_forest *forest);
DEFINE_AUTO_RELEASE(struct redshift_forest, redshift_forest_free);

/* Both results are borrowed from `forest`. `index` is below CALIBRATION_ENSEMBLE_COUNT. */
struct calibration_members redshift_forest_get_members(const struct redshift_forest *forest);
const struct forest *redshift_forest_get_ensemble(const struct redshift_forest *forest, int index);

/* Writes the probability of each slice. Returns the result of calibration_get_distance. */
double redshift_forest_predict(const struct redshift_forest *forest, const float *inputs,
                               double *probabilities);
