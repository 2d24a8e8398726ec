/* Reading of a calibration file. */
#pragma once

#include "galmap/calibration/calibration.h"

#define CALIBRATION_KIND "calibration"
constexpr int CALIBRATION_FORMAT_VERSION = 1;

/* Collective. Reads and validates the file. Call calibration_free even after a failure. */
bool calibration_read_file(const struct context *context, const char *path,
                           struct calibration *calibration, struct error *error);
