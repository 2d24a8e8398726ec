/* The prefix sum of a stable counting sort that several threads share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Replaces counts[part * bucket_count + bucket], the number of items that `part` has in `bucket`,
 * by the output index of the first of them. `bucket_offsets` receives the start of each bucket,
 * then the total. */
static inline void compute_bucket_offsets(size_t *counts, int part_count, size_t bucket_count,
                                          size_t *bucket_offsets)
{
    size_t offset = 0;
    for (size_t bucket = 0; bucket < bucket_count; bucket++) {
        bucket_offsets[bucket] = offset;
        for (int part = 0; part < part_count; part++) {
            const size_t count = counts[part * bucket_count + bucket];
            counts[part * bucket_count + bucket] = offset;
            offset += count;
        }
    }
    bucket_offsets[bucket_count] = offset;
}

/* Replaces `count` + 1 offsets by the `count` differences between them. */
static inline void convert_offsets_to_counts(size_t *offsets, int count)
{
    for (int i = 0; i < count; i++)
        offsets[i] = offsets[i + 1] - offsets[i];
}

/* Adds one thread's histogram to that of its team. */
static inline void add_counts_atomically(int64_t *totals, const uint32_t *counts,
                                         size_t bucket_count)
{
    for (size_t bucket = 0; bucket < bucket_count; bucket++)
        if (counts[bucket]) {
#pragma omp atomic
            totals[bucket] += counts[bucket];
        }
}
