/* Elementwise arithmetic on arrays of `count` floats. */
#pragma once

#include <stddef.h>

#include "galmap/kernels/simd/scalar_math.h"

/* output[i] = portable_log10f(input[i]). `output` may equal `input`. */
KERNEL_DECLARE(void, column_compute_log10, (const float *input, size_t count, float *output));

/* output[i] = portable_exp10f(input[i]). `output` may equal `input`. */
KERNEL_DECLARE(void, column_compute_exp10, (const float *input, size_t count, float *output));

/* sums[i] += factor * values[i] */
KERNEL_DECLARE(void, column_add_scaled,
               (float factor, const float *values, size_t count, float *sums));

/* Appends one axis to row-major histogram indices: indices[i] = indices[i] * (bin_count + 1) + bin.
 * bin is that of histogram_find_bin. */
KERNEL_DECLARE(void, column_append_bin_indices,
               (const float *values, size_t count, float min_value, float bins_per_unit,
                int32_t bin_count, int32_t *indices));
