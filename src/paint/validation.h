/* Validation rows, on which training is tuned and calibrated. */
#pragma once

#include "galmap/paint/scores.h"
#include "galmap/paint/training.h"

/* A mass-stratified subsample of the training set, divided in two. */
struct validation_split {
    struct table training_set, validation_set;
};

/* Local. The validation set is empty if there are too few halos to divide. */
struct validation_split validation_split_new(const struct context *context,
                                             const struct table *halos, uint64_t seed);
void validation_split_free(struct validation_split *split);

/* Local. A copy of `config` with fewer trees, for a model that is only validated. */
struct paint_training_config validation_reduce_config(const struct paint_training_config *config);

/* Collective. Trains a temporary model with `method`, and scores its means on `test_set`. */
struct paint_scores validation_score_config(const struct context *context,
                                            const struct paint_method *method,
                                            const struct paint_training_config *config,
                                            const struct table *training_set,
                                            const struct table *test_set);
