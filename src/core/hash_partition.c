#include "galmap/core/hash_partition.h"

#include "galmap/core/counting_sort.h"
#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/core/table.h"

static inline size_t get_record_bucket(const struct keyed_records *records, int64_t index,
                                       enum hash_field field, size_t bucket_count)
{
    int64_t key;
    memcpy(&key, (const char *)records->data + index * records->record_size + records->key_offset,
           sizeof key);
    return hash_get_bucket(key, field, bucket_count);
}

void *hash_partition_records(struct keyed_records records, enum hash_field field,
                             size_t bucket_count, size_t *bucket_offsets, int thread_count)
{
    AUTO_FREE size_t *cursors = NEW(size_t, thread_count * bucket_count);
#pragma omp parallel for num_threads(thread_count) firstprivate(records)
    for (int part = 0; part < thread_count; part++) {
        const struct range range = range_get_part((int64_t)records.count, part, thread_count);
        /* Each thread updates a private array, because `cursors` would be falsely shared. */
        AUTO_FREE size_t *counts = NEW_ZEROED(size_t, bucket_count);
        for (int64_t i = range.first; i < range.first + range.count; i++)
            counts[get_record_bucket(&records, i, field, bucket_count)]++;
        memcpy(cursors + part * bucket_count, counts, bucket_count * sizeof *counts);
    }
    compute_bucket_offsets(cursors, thread_count, bucket_count, bucket_offsets);

    char *sorted = memory_new(records.count, records.record_size);
#pragma omp parallel for num_threads(thread_count) firstprivate(records)
    for (int part = 0; part < thread_count; part++) {
        const struct range range = range_get_part((int64_t)records.count, part, thread_count);
        AUTO_FREE size_t *cursor = NEW(size_t, bucket_count);
        memcpy(cursor, cursors + part * bucket_count, bucket_count * sizeof *cursor);
        for (int64_t i = range.first; i < range.first + range.count; i++)
            copy_value(sorted + cursor[get_record_bucket(&records, i, field, bucket_count)]++ *
                                    records.record_size,
                       (const char *)records.data + i * records.record_size, records.record_size);
    }
    return sorted;
}
