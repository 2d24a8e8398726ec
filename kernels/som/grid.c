#include "galmap/kernels/som/grid.h"

#include <math.h>

#include "simd/simd.h"

constexpr int COLUMNS_PER_STEP = 2 * LANE_COUNT; /* four vectors of doubles */

struct gaussian {
    size_t max_distance;
    const double *weights; /* [max_distance + 1] */
};

/* Convolves `width` adjacent columns at one row. */
INLINE void convolve_strip(const double *input, size_t row_count, size_t column_count, size_t row,
                           size_t width, const struct gaussian *gaussian, double *output)
{
    double sums[COLUMNS_PER_STEP] = {};
    size_t max_distance = gaussian->max_distance;
    for (size_t other = row > max_distance ? row - max_distance : 0;
         other < row_count && other <= row + max_distance; other++) {
        double weight = gaussian->weights[row > other ? row - other : other - row];
        for (size_t i = 0; i < width; i++)
            sums[i] += weight * input[other * column_count + i];
    }
    memcpy(output, sums, width * sizeof *sums);
}

static void convolve_columns(const double *input, size_t height, size_t width,
                             const struct gaussian *gaussian, double *output)
{
    for (size_t row = 0; row < height; row++, output += width)
        for (size_t column = 0; column < width; column += COLUMNS_PER_STEP) {
            /* The last strip overlaps the one before it, so that its width is a constant. */
            size_t first = column + COLUMNS_PER_STEP < width ? column : width - COLUMNS_PER_STEP;
            if (width < COLUMNS_PER_STEP)
                convolve_strip(input, height, width, row, width, gaussian, output);
            else
                convolve_strip(input + first, height, width, row, COLUMNS_PER_STEP, gaussian,
                               output + first);
        }
}

static void transpose_matrix(const double *input, size_t height, size_t width, double *output)
{
    for (size_t row = 0; row < height; row++)
        for (size_t column = 0; column < width; column++)
            output[column * height + row] = input[row * width + column];
}

void KERNEL(grid_convolve_gaussian)(double *values, size_t row_count, size_t column_count,
                                    double sigma, double *scratch)
{
    double *weights = scratch + row_count * column_count;
    double max_extent = (double)(row_count > column_count ? row_count : column_count);
    struct gaussian gaussian = {(size_t)fmin(4 * sigma, max_extent - 1), weights};
    weights[0] = 1;
    for (size_t i = 1; i <= gaussian.max_distance; i++)
        weights[i] = exp(-0.5 * (double)(i * i) / (sigma * sigma));
    transpose_matrix(values, row_count, column_count, scratch);
    convolve_columns(scratch, column_count, row_count, &gaussian, values);
    transpose_matrix(values, column_count, row_count, scratch);
    convolve_columns(scratch, row_count, column_count, &gaussian, values);
}
