/* Training of a model's forests, and their predictors. Both are collective, with the same model on
 * every rank. */
#pragma once

#include "galmap/forest/predictor.h"
#include "galmap/paint/training.h"

/* Trains the forests in order. All but the intermediate ones remain distributed. */
void model_train_forests(const struct context *context, struct paint_model *model,
                         const struct paint_training_config *config);

/* Local. Fills residuals[training row] with the scaled values of `target` minus its trend. */
void model_compute_residuals(enum isa isa, const struct paint_model *model,
                             const struct paint_target *target, float *residuals);

/* A predictor of the residuals of the targets of `forest` from the model's trends. The caller frees
 * it. */
struct forest_predictor *model_create_predictor(const struct context *context,
                                                const struct paint_model *model,
                                                const struct paint_forest *forest,
                                                enum forest_predictor_mode mode);
