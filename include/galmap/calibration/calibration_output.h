/* Writing of a calibration file. doc/calibration.md describes the layout. */
#pragma once

#include "galmap/calibration/training.h"

/* Collective. Logs the scores, and writes the root's results. */
bool calibration_write_file(const struct context *context, const char *path,
                            const struct library *library, const struct calibration *calibration,
                            const struct calibration_validation *validation, struct error *error);
