/* Chooses a calibration's exponents and coverage distance from out-of-fold predictions. */
#pragma once

#include "galmap/calibration/training.h"

/* Local; `context` must be serial. `calibration` has its rows, tree count and seed, and gets its
 * exponents and max_distance. `validation` has the templates' percentiles, and gets the
 * forest's. `template_pdfs` is [row][slice]. */
void calibration_cross_validate(const struct context *context, const struct som_map *map,
                                size_t fold_count, const float *template_pdfs,
                                struct calibration *calibration,
                                struct calibration_validation *validation);
