/* Half-open ranges of rows. */
#pragma once

#include <stdint.h>

#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif

struct range {
    int64_t first, count;
};

/* Part `part` of `part_count` consecutive ranges that cover [0, total_count) and differ in length
 * by at most one. */
static inline struct range range_get_part(int64_t total_count, int64_t part, int64_t part_count)
{
    const int64_t quotient = total_count / part_count, remainder = total_count % part_count;
    return (struct range){part * quotient + MIN(part, remainder), quotient + (part < remainder)};
}

/* The last index i below `count` with offsets[i] <= position. `offsets` is ascending, and
 * offsets[0] <= position. Given each rank's first row, it returns the rank that owns a row. */
static inline int range_find_owner(const int64_t *offsets, int count, int64_t position)
{
    int low = 0, high = count;
    while (high - low > 1) {
        const int middle = low + (high - low) / 2;
        if (offsets[middle] <= position)
            low = middle;
        else
            high = middle;
    }
    return low;
}
