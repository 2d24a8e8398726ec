/* The bins of a catalogue's histograms and of the image of its slice, and their CUDA kernels. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/kernels/gpu.h"
#include "galmap/kernels/isa.h"

constexpr int SLICE_IMAGE_WIDTH = 512; /* pixels */
constexpr size_t SLICE_PIXEL_COUNT = (size_t)SLICE_IMAGE_WIDTH * SLICE_IMAGE_WIDTH;
constexpr double SLICE_DEPTH = 20; /* Mpc/h, or the whole of a smaller box */
/* In Msun. It is also the unit of the fixed-point sums of stellar mass. */
constexpr float SLICE_MIN_STELLAR_MASS = 1e8f;

/* Columns of a batch. Positions are within the box. */
struct slice_columns {
    const float *x, *y, *z, *stellar_masses;
    double pixels_per_length;
};

ELEMENTWISE bool slice_includes_row(const struct slice_columns *columns, size_t row)
{
    return columns->z[row] < SLICE_DEPTH && columns->stellar_masses[row] >= SLICE_MIN_STELLAR_MASS;
}

ELEMENTWISE size_t slice_find_pixel(const struct slice_columns *columns, size_t row)
{
    const size_t x = (size_t)(columns->x[row] * columns->pixels_per_length);
    const size_t y = (size_t)(columns->y[row] * columns->pixels_per_length);
    const size_t last = SLICE_IMAGE_WIDTH - 1;
    return (x < last ? x : last) * SLICE_IMAGE_WIDTH + (y < last ? y : last);
}

ELEMENTWISE int64_t slice_get_fixed_point_mass(const struct slice_columns *columns, size_t row)
{
    const float mass = columns->stellar_masses[row] / SLICE_MIN_STELLAR_MASS;
    return (int64_t)((mass < 1e9f ? mass : 1e9f) + 0.5f);
}

constexpr int GPU_MAX_HISTOGRAMS = 32;

/* As struct histogram_axis. Pointers are to device memory. */
struct gpu_histogram_axis {
    const float *values, *divisors; /* nullptr if the axis, or its divisor, is absent */
    bool is_logarithmic;
    float min_value, bins_per_unit;
    int32_t bin_count;
};

struct gpu_histogram {
    struct gpu_histogram_axis x, y;
    int64_t *counts;
};

struct gpu_histogram_set {
    size_t row_count;
    int count;
    struct gpu_histogram items[GPU_MAX_HISTOGRAMS];
    struct slice_columns slice;
    int64_t *slice_sums; /* the pixels' galaxy counts, then their masses; nullptr without a slice */
};

GPU_LAUNCHER int gpu_launch_histograms(const struct gpu_histogram_set *set, void *stream);

/* Increments counts[flags[row] % PAINT_FLAG_COMBINATION_COUNT] for each row that has a flag. */
GPU_LAUNCHER int gpu_launch_flag_counts(const uint32_t *flags, size_t row_count, int64_t *counts,
                                        void *stream);
