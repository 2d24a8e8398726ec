/* A calibration, prepared for the fit of one map. */
#pragma once

#include "galmap/calibration/calibration.h"
#include "galmap/fit/campaign.h"

struct calibrator;

/* Collective. Reads the calibration at `path`, checks that it belongs to `map_fit`, and makes that
 * fit use it. Call it before any slice is built, and free the result after the fit. Returns nullptr
 * on failure. */
struct calibrator *calibrator_attach(const struct context *context, const char *path,
                                     struct map_fit *map_fit, struct error *error);

/* Local. Accepts nullptr. */
void calibrator_free(struct calibrator *calibrator);
DEFINE_AUTO_RELEASE(struct calibrator, calibrator_free);
