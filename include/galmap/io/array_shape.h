/* The dimensions of a row-major array. */
#pragma once

#include <stddef.h>

constexpr int ARRAY_MAX_DIMENSION_COUNT = 5;

struct array_shape {
    int dimension_count;
    size_t extents[ARRAY_MAX_DIMENSION_COUNT];
};

/* For example ARRAY_SHAPE(row_count, band_count). */
#define ARRAY_SHAPE(...)                                                                           \
    ((struct array_shape){sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t), {__VA_ARGS__}})
