/* Calibration of a model's quantile levels, so that their coverage is nominal on unseen halos. */
#pragma once

#include "validation.h"

/* Collective. Sets the calibrated_levels of `model`, which `method` trained with `config`. Targets
 * with too few validation rows keep the nominal levels. */
void calibrate_quantile_levels(const struct context *context, const struct paint_method *method,
                               const struct paint_training_config *config,
                               const struct validation_split *split, struct paint_model *model);
