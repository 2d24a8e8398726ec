/* A robust ridge regression of ln(measured flux / template flux) on band offsets and the rest-frame
 * template correction. */
#pragma once

#include "galmap/fit/batch.h"
#include "galmap/sed/correction.h"

/* Local. `batch` was fitted at known redshifts with `factors` and `correction`. Updates both by one
 * Gauss-Newton step, in which each galaxy keeps its template. `factors` is indexed by map band. */
void calibration_update_correction(const struct context *context, const struct fit_model *model,
                                   const struct fit_batch *batch, float *factors,
                                   struct template_correction *correction);
