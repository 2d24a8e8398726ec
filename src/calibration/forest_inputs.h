/* The number of inputs of the redshift forest. */
#pragma once

#include "galmap/kernels/calibration/inputs.h"

size_t calibration_count_inputs(size_t band_count);
