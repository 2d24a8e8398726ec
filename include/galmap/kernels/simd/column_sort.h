/* Sorting of the columns of a matrix, one column per vector lane. */
#pragma once

#include <stddef.h>

#include "galmap/kernels/isa.h"

constexpr int COLUMN_SORT_SHORT_LENGTH = 128;
constexpr int COLUMN_SORT_LONG_LENGTH = 1024;

/* Sorts the first `column_count` columns of values[length][stride] in ascending order.
 * `column_count` is rounded up to whole vectors. `length` must be one of the two constants above,
 * and no value may be NaN. */
KERNEL_DECLARE(void, column_sort_ascending,
               (float *values, size_t length, size_t stride, size_t column_count));
