#include "galmap/parallel/id_lookup.h"

#include <string.h>

#include "galmap/core/counting_sort.h"
#include "galmap/core/memory.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/table_exchange.h"

constexpr int MAX_ROUNDS = 16;
constexpr int IDS_PER_ROUND = 1 << 18;  /* on one rank, unless that needs more than MAX_ROUNDS */
constexpr int IDS_PER_BUCKET = 1 << 13; /* so that a bucket's hash table fits in the L2 cache */
constexpr int FETCH_BATCH_SIZE = 1 << 15;
constexpr int PREFETCH_DISTANCE = 16;

struct id_entry {
    int64_t id, row;
};

/* Entries, grouped by the rank that they go to or came from. */
struct message_buffer {
    size_t count, *rank_counts;
    struct id_entry *entries;
};

static void message_buffer_free(struct message_buffer *buffer)
{
    free(buffer->rank_counts);
    free(buffer->entries);
}

static struct message_buffer exchange_messages(const struct comm *comm,
                                               const struct message_buffer *sent)
{
    struct message_buffer received = {.rank_counts = NEW(size_t, comm_get_size(comm))};
    received.entries = comm_alltoallv(comm, sent->entries, sent->rank_counts, sizeof *sent->entries,
                                      &received.count, received.rank_counts);
    return received;
}

static size_t get_max_count(const struct comm *comm, size_t local_count)
{
    double max_count = (double)local_count;
    comm_allreduce_max_array(comm, &max_count, 1);
    return (size_t)max_count;
}

/* A subset of the ids, selected by the top four bits of their hash. `count` is a power of two. */
struct round {
    unsigned index, count;
};

static unsigned count_rounds(const struct comm *comm, size_t local_count)
{
    const size_t max_count = get_max_count(comm, local_count);
    unsigned round_count = 1;
    while (round_count < MAX_ROUNDS && max_count / round_count > IDS_PER_ROUND)
        round_count *= 2;
    return round_count;
}

/* The ids of one round with their rows, partitioned among the ranks by hash. */
static struct message_buffer partition_ids(const struct context *context, const int64_t *ids,
                                           size_t count, int64_t first_row, struct round round)
{
    size_t selected_count = 0, capacity = count / round.count + count / 256 + 1024;
    struct id_entry *entries = NEW(struct id_entry, capacity);
    for (size_t i = 0; i < count; i++) {
        if (selected_count == capacity)
            RESIZE(entries, capacity *= 2);
        entries[selected_count] = (struct id_entry){ids[i], first_row + (int64_t)i};
        selected_count += ((hash_id(ids[i]) >> 60) & (round.count - 1)) == round.index;
    }
    const int rank_count = comm_get_size(context->comm);
    struct message_buffer buffer = {selected_count, NEW(size_t, rank_count + 1)};
    buffer.entries = hash_partition_records(
        (struct keyed_records){entries, selected_count, sizeof *entries}, HASH_FIELD_MIDDLE,
        rank_count, buffer.rank_counts, context->thread_count);
    convert_offsets_to_counts(buffer.rank_counts, rank_count);
    free(entries);
    return buffer;
}

/* Open addressing with linear probing. An empty slot has the row ID_ABSENT. */
struct id_hash_table {
    size_t mask;
    struct id_entry *slots;
};

/* The slot that has the id of buffer->entries[index], or else the empty slot for it. */
static struct id_entry *find_slot(const struct id_hash_table *table,
                                  const struct message_buffer *buffer, size_t index)
{
    if (index + PREFETCH_DISTANCE < buffer->count)
        __builtin_prefetch(
            &table->slots[hash_id(buffer->entries[index + PREFETCH_DISTANCE].id) & table->mask]);
    const int64_t id = buffer->entries[index].id;
    size_t slot = hash_id(id) & table->mask;
    while (table->slots[slot].row != ID_ABSENT && table->slots[slot].id != id)
        slot = (slot + 1) & table->mask;
    return &table->slots[slot];
}

static struct id_hash_table build_hash_table(const struct context *context, const int64_t *ids,
                                             size_t count, struct round round)
{
    const int64_t first_row = comm_exscan_sum(context->comm, (int64_t)count);
    struct message_buffer sent = partition_ids(context, ids, count, first_row, round);
    struct message_buffer received = exchange_messages(context->comm, &sent);
    message_buffer_free(&sent);

    const size_t slot_count = hash_get_table_size(received.count);
    struct id_hash_table table = {slot_count - 1, NEW(struct id_entry, slot_count)};
    memset(table.slots, (int)ID_ABSENT, slot_count * sizeof *table.slots);
    for (size_t i = 0; i < received.count; i++) {
        struct id_entry *slot = find_slot(&table, &received, i);
        if (slot->row == ID_ABSENT)
            *slot = received.entries[i];
    }
    message_buffer_free(&received);
    return table;
}

int64_t *id_lookup_find_rows(const struct context *context, const int64_t *requested_ids,
                             size_t requested_count, const int64_t *stored_ids, size_t stored_count)
{
    int64_t *rows = NEW(int64_t, requested_count);
    struct round round = {.count = count_rounds(context->comm, MAX(requested_count, stored_count))};
    for (; round.index < round.count; round.index++) {
        const struct id_hash_table table =
            build_hash_table(context, stored_ids, stored_count, round);
        struct message_buffer sent =
            partition_ids(context, requested_ids, requested_count, 0, round);
        struct message_buffer requests = exchange_messages(context->comm, &sent);
#pragma omp parallel for num_threads(context->thread_count)
        for (size_t i = 0; i < requests.count; i++)
            requests.entries[i].row = find_slot(&table, &requests, i)->row;
        free(table.slots);

        struct message_buffer responses = exchange_messages(context->comm, &requests);
        for (size_t i = 0; i < sent.count; i++)
            rows[sent.entries[i].row] = responses.entries[i].row;
        message_buffer_free(&sent);
        message_buffer_free(&requests);
        message_buffer_free(&responses);
    }
    return rows;
}

/* Whether the ids of all ranks are strictly ascending, as in most catalogues. */
static bool are_ids_ascending(const struct context *context, const int64_t *ids, size_t count)
{
    const struct comm *comm = context->comm;
    bool is_ascending = true;
#pragma omp parallel for reduction(& : is_ascending) num_threads(context->thread_count)
    for (size_t i = 1; i < count; i++)
        is_ascending &= ids[i - 1] < ids[i];

    const int64_t local_bounds[] = {count ? ids[0] : 0, count ? ids[count - 1] : 0};
    size_t bound_count;
    AUTO_FREE int64_t *bounds =
        comm_allgather(comm, local_bounds, MIN(count, 2), sizeof *local_bounds, &bound_count);
    for (size_t i = 1; i < bound_count; i++)
        is_ascending &= bounds[i - 1] < bounds[i];
    return comm_allreduce_sum(comm, !is_ascending) == 0;
}

/* Whether an id occurs twice in one bucket. If so, lowers *min_id to the smallest such id. */
static bool find_bucket_duplicate(const int64_t *ids, size_t count, int64_t *min_id)
{
    const size_t mask = 2 * hash_get_table_size(count) - 1;
    AUTO_FREE uint32_t *slots = NEW_ZEROED(uint32_t, mask + 1); /* index + 1; 0 if empty */
    bool has_duplicate = false;
    for (size_t i = 0; i < count; i++) {
        size_t slot = hash_id(ids[i]) & mask;
        while (slots[slot] && ids[slots[slot] - 1] != ids[i])
            slot = (slot + 1) & mask;
        if (slots[slot]) {
            has_duplicate = true;
            *min_id = MIN(*min_id, ids[i]);
        }
        slots[slot] = (uint32_t)i + 1;
    }
    return has_duplicate;
}

bool id_lookup_find_duplicate(const struct context *context, const int64_t *ids, size_t count,
                              int64_t *duplicate_id)
{
    if (are_ids_ascending(context, ids, count))
        return false;
    int64_t *received = nullptr;
    if (comm_get_size(context->comm) > 1)
        ids = received = exchange_records_by_key(
            context, (struct keyed_records){ids, count, sizeof *ids}, &count);
    const size_t bucket_count = count / IDS_PER_BUCKET + 1;
    AUTO_FREE size_t *offsets = NEW(size_t, bucket_count + 1);
    int64_t *sorted =
        hash_partition_records((struct keyed_records){ids, count, sizeof *ids}, HASH_FIELD_MIDDLE,
                               bucket_count, offsets, context->thread_count);
    free(received);
    int64_t min_id = INT64_MAX;
    bool has_duplicate = false;
#pragma omp parallel for num_threads(context->thread_count) reduction(| : has_duplicate)           \
    reduction(min : min_id)
    for (size_t bucket = 0; bucket < bucket_count; bucket++)
        has_duplicate |= find_bucket_duplicate(sorted + offsets[bucket],
                                               offsets[bucket + 1] - offsets[bucket], &min_id);
    free(sorted);
    memory_trim_heap();

    size_t duplicate_count;
    AUTO_FREE int64_t *duplicates =
        comm_allgather(context->comm, &min_id, has_duplicate, sizeof min_id, &duplicate_count);
    for (size_t i = 0; i < duplicate_count; i++)
        min_id = MIN(min_id, duplicates[i]);
    *duplicate_id = min_id;
    return duplicate_count > 0;
}

/* One request for each non-negative row, sorted by owner rank. `id` is the index into `rows`. */
static struct message_buffer create_fetch_requests(const int64_t *rows, size_t count,
                                                   const int64_t *first_rows, int rank_count)
{
    AUTO_FREE int *owners = NEW(int, count);
    AUTO_FREE size_t *cursors = NEW_ZEROED(size_t, rank_count);
    for (size_t i = 0; i < count; i++)
        if (rows[i] >= 0)
            cursors[owners[i] = range_find_owner(first_rows, rank_count, rows[i])]++;
    struct message_buffer buffer = {0, NEW(size_t, rank_count + 1), NEW(struct id_entry, count)};
    compute_bucket_offsets(cursors, 1, rank_count, buffer.rank_counts);
    buffer.count = buffer.rank_counts[rank_count];
    convert_offsets_to_counts(buffer.rank_counts, rank_count);
    for (size_t i = 0; i < count; i++)
        if (rows[i] >= 0)
            buffer.entries[cursors[owners[i]]++] = (struct id_entry){(int64_t)i, rows[i]};
    return buffer;
}

/* A response carries the value in its `id` field. */
static void fetch_batch(const struct comm *comm, char *values, const int64_t *rows, size_t count,
                        const struct column *column, const int64_t *first_rows)
{
    struct message_buffer sent =
        create_fetch_requests(rows, count, first_rows, comm_get_size(comm));
    struct message_buffer requests = exchange_messages(comm, &sent);

    const size_t size = column_get_row_size(column);
    const int64_t first_row = first_rows[comm_get_rank(comm)];
    for (size_t i = 0; i < requests.count; i++)
        copy_value(&requests.entries[i].id,
                   (const char *)column->data + (requests.entries[i].row - first_row) * size, size);

    struct message_buffer responses = exchange_messages(comm, &requests);
    for (size_t i = 0; i < sent.count; i++)
        copy_value(values + sent.entries[i].id * size, &responses.entries[i].id, size);
    message_buffer_free(&sent);
    message_buffer_free(&requests);
    message_buffer_free(&responses);
}

void id_lookup_fetch_values(const struct context *context, void *values, const int64_t *rows,
                            size_t count, const struct column *column, size_t stored_count)
{
    const struct comm *comm = context->comm;
    const int64_t first_row = comm_exscan_sum(comm, (int64_t)stored_count);
    size_t rank_count;
    AUTO_FREE int64_t *first_rows =
        comm_allgather(comm, &first_row, 1, sizeof first_row, &rank_count);
    const size_t max_count = get_max_count(comm, count);
    for (size_t offset = 0; offset < max_count; offset += FETCH_BATCH_SIZE) {
        const size_t first = MIN(offset, count);
        fetch_batch(comm, (char *)values + first * column_get_row_size(column), rows + first,
                    MIN(count - first, FETCH_BATCH_SIZE), column, first_rows);
    }
}
