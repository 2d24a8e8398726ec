/* Software prefetching for loops with indirect memory access. */
#pragma once

#include <stddef.h>
#include <stdint.h>

constexpr size_t PREFETCH_ROW_DISTANCE = 128;

/* Targets the L2 cache, which supports more outstanding misses than L1. */
static inline void prefetch_address(const void *address)
{
    __builtin_prefetch(address, 0, 2);
}

/* In a loop that is at indices[position], of `count`, prefetches a row that it will read later. */
static inline void prefetch_row_ahead(const float *rows, size_t stride, const int32_t *indices,
                                      size_t position, size_t count)
{
    const size_t ahead = position + PREFETCH_ROW_DISTANCE;
    prefetch_address(rows + indices[ahead < count ? ahead : position] * stride);
}
