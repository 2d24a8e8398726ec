/* Builds the struct fit_parameters of a model. */
#pragma once

#include "galmap/fit/model.h"

/* `index_memory` is model->index->memory or a copy of it. Allocates `bvhs` and `slices` on the
 * host, leaves flat_penalties null, and borrows the other arrays from `model`. */
struct fit_parameters fit_create_parameters(const struct fit_model *model,
                                            const float *index_memory);

/* Accepts zeroed parameters. */
void fit_parameters_free(struct fit_parameters *parameters);
