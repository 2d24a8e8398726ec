/* Hashing of 64-bit ids, and partitioning of records by that hash. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint64_t hash_id(int64_t id)
{
    uint64_t hash = (uint64_t)id * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ (hash >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return hash ^ (hash >> 32);
}

/* The bit offsets of the 24-bit hash fields that nested partitions use. Hash tables index with the
 * lowest bits. */
enum hash_field {
    HASH_FIELD_LOW = 0,
    HASH_FIELD_MIDDLE = 20,
    HASH_FIELD_HIGH = 40,
};

/* The bucket of `id`, in [0, bucket_count). `bucket_count` is at most 2^24. */
static inline size_t hash_get_bucket(int64_t id, enum hash_field field, size_t bucket_count)
{
    return (((hash_id(id) >> field) & 0xffffff) * bucket_count) >> 24;
}

/* The power-of-two size of a hash table that `count` ids fill to at most one half. */
static inline size_t hash_get_table_size(size_t count)
{
    size_t slot_count = 2;
    while (slot_count < 2 * count)
        slot_count *= 2;
    return slot_count;
}

/* An array of records, each with an int64_t key at `key_offset`. */
struct keyed_records {
    const void *data;
    size_t count, record_size, key_offset;
};

/* Returns a copy of the records, stably sorted by hash_get_bucket(key, field, bucket_count); the
 * caller frees it. `bucket_offsets` receives the start of each bucket, then the total. */
void *hash_partition_records(struct keyed_records records, enum hash_field field,
                             size_t bucket_count, size_t *bucket_offsets, int thread_count);
