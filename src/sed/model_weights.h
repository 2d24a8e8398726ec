/* The prior probability of a grid's models: a density times the volume that each grid point
 * represents, so that it does not depend on the spacing. doc/library.md states the densities. */
#pragma once

#include "galmap/sed/library_config.h"

/* Local. Returns one weight for each of the `models` of `config`, with a mean of 1. The caller
 * frees them. */
double *compute_model_weights(const struct library_config *config,
                              const struct library_models *models);
