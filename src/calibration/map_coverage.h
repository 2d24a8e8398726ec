/* How faint the spectroscopic sample reaches in each region of the map. */
#pragma once

#include "galmap/calibration/calibration.h"
#include "galmap/kernels/calibration/inputs.h"

struct map_coverage map_coverage_compute(const struct som_map *map,
                                         const struct calibration_rows *rows);
