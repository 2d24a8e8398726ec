#include "galmap/kernels/simd/column_math.h"

void KERNEL(column_compute_log10)(const float *input, size_t count, float *output)
{
    for (size_t i = 0; i < count; i++)
        output[i] = portable_log10f(input[i]);
}

void KERNEL(column_compute_exp10)(const float *input, size_t count, float *output)
{
    for (size_t i = 0; i < count; i++)
        output[i] = portable_exp10f(input[i]);
}

void KERNEL(column_add_scaled)(float factor, const float *values, size_t count, float *sums)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += factor * values[i];
}

void KERNEL(column_append_bin_indices)(const float *values, size_t count, float min_value,
                                       float bins_per_unit, int32_t bin_count, int32_t *indices)
{
    for (size_t i = 0; i < count; i++)
        indices[i] = indices[i] * (bin_count + 1) +
                     histogram_find_bin(values[i], min_value, bins_per_unit, bin_count);
}
