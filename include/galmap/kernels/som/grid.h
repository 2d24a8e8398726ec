/* Convolution on the map's rectangular grid. */
#pragma once

#include <stddef.h>

#include "galmap/kernels/isa.h"

/* Convolves values[row][column], in place, with a Gaussian of peak 1 and standard deviation `sigma`
 * (cells), truncated at 4 sigma. `scratch` holds 2 * row_count * column_count doubles. The result
 * is bitwise identical for every instruction set. */
KERNEL_DECLARE(void, grid_convolve_gaussian,
               (double *values, size_t row_count, size_t column_count, double sigma,
                double *scratch));
