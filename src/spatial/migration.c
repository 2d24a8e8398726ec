/* A distributed sort of points by cell and id: a local sort, an exchange, and a local sort. */
#include "galmap/spatial/migration.h"

#include <string.h>

#include "galmap/core/counting_sort.h"
#include "galmap/core/memory.h"
#include "galmap/parallel/comm.h"

constexpr int RADIX_BITS = 10;
constexpr int RADIX = 1 << RADIX_BITS;

/* Returns the scratch buffer as the destination of a move, and makes `values` the next scratch
 * buffer. The page faults of a new buffer would cost more than the move. */
static void *swap_scratch(struct migration *migration, void *values, size_t value_size)
{
    void *buffer = migration->scratch;
    migration->scratch = values;
    return memory_resize(buffer, MAX(migration->source_count, migration->destination_count),
                         value_size);
}

/* Moves values[i] to index permutation[i]. Returns `values` if `permutation` is nullptr. */
static void *permute_values(const struct context *context, struct migration *migration,
                            void *values, size_t value_size, const uint32_t *permutation,
                            size_t count)
{
    if (!permutation)
        return values;
    char *destination = swap_scratch(migration, values, value_size);
    const char *source = values;
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t i = 0; i < count; i++) {
        char *target = destination + permutation[i] * value_size;
        if (value_size == sizeof(uint32_t))
            memcpy(target, source + i * value_size, sizeof(uint32_t));
        else
            memcpy(target, source + i * value_size, sizeof(uint64_t));
    }
    return destination;
}

static void *exchange_values(const struct context *context, struct migration *migration,
                             void *values, size_t value_size)
{
    return comm_alltoallv_into(context->comm, swap_scratch(migration, values, value_size), values,
                               migration->send_counts, value_size, &(size_t){0}, nullptr);
}

/* Replaces each point's cell in `indices` by its index in a stable sort by cell, and fills
 * `cell_offsets`. Returns false if that permutation is the identity. */
static bool compute_cell_permutation(const struct context *context, uint32_t *indices, size_t count,
                                     size_t *cell_offsets, size_t cell_count)
{
    const int part_count = context->thread_count;
    AUTO_FREE size_t *cursors = NEW_ZEROED(size_t, part_count * cell_count);
#pragma omp parallel for num_threads(context->thread_count)
    for (int part = 0; part < part_count; part++) {
        const struct range points = range_get_part((int64_t)count, part, part_count);
        size_t *part_cursors = cursors + part * cell_count;
        for (int64_t i = points.first; i < points.first + points.count; i++)
            part_cursors[indices[i]]++;
    }
    compute_bucket_offsets(cursors, part_count, cell_count, cell_offsets);
    bool is_reordered = false;
#pragma omp parallel for reduction(| : is_reordered) num_threads(context->thread_count)
    for (int part = 0; part < part_count; part++) {
        const struct range points = range_get_part((int64_t)count, part, part_count);
        size_t *part_cursors = cursors + part * cell_count;
        for (int64_t i = points.first; i < points.first + points.count; i++) {
            indices[i] = (uint32_t)part_cursors[indices[i]]++;
            is_reordered |= indices[i] != i;
        }
    }
    return is_reordered;
}

static inline size_t get_radix_digit(int64_t id, int64_t min_id, int shift)
{
    return (((uint64_t)id - (uint64_t)min_id) >> shift) % RADIX;
}

/* Radix-sorts ids[first, end), and stores the new index of each in `permutation`. */
static void sort_ids(int64_t *ids, uint32_t *permutation, uint32_t first, uint32_t end)
{
    struct entry {
        int64_t id;
        uint32_t original_index;
    };
    const size_t count = end - first;
    AUTO_FREE struct entry *buffer = NEW(struct entry, 2 * count);
    struct entry *source = buffer, *destination = buffer + count;
    int64_t min_id = INT64_MAX, max_id = INT64_MIN;
    for (uint32_t i = first; i < end; i++) {
        source[i - first] = (struct entry){ids[i], i};
        min_id = MIN(min_id, ids[i]);
        max_id = MAX(max_id, ids[i]);
    }
    const uint64_t id_span = (uint64_t)max_id - (uint64_t)min_id;
    for (int shift = 0; count > 1 && shift < 64 && id_span >> shift; shift += RADIX_BITS) {
        uint32_t cursors[RADIX + 1] = {};
        for (size_t i = 0; i < count; i++)
            cursors[get_radix_digit(source[i].id, min_id, shift) + 1]++;
        for (int digit = 0; digit < RADIX; digit++)
            cursors[digit + 1] += cursors[digit];
        for (size_t i = 0; i < count; i++)
            destination[cursors[get_radix_digit(source[i].id, min_id, shift)]++] = source[i];
        struct entry *const sorted = destination;
        destination = source;
        source = sorted;
    }
    for (uint32_t i = first; i < end; i++) {
        ids[i] = source[i - first].id;
        permutation[source[i - first].original_index] = i;
    }
}

static bool are_ids_sorted_in_cells(const struct context *context, const int64_t *ids,
                                    const size_t *cell_offsets, size_t cell_count)
{
    int has_inversion = 0;
#pragma omp parallel for reduction(| : has_inversion) schedule(dynamic, 16)                        \
    num_threads(context->thread_count)
    for (size_t cell = 0; cell < cell_count; cell++)
        for (size_t i = cell_offsets[cell] + 1; i < cell_offsets[cell + 1]; i++)
            has_inversion |= ids[i] < ids[i - 1];
    return !has_inversion;
}

/* Sorts `*ids` by cell and id, and fills `cell_offsets`. Takes ownership of `cell_indices`. Returns
 * the permutation, or nullptr for the identity. */
static uint32_t *sort_points(const struct context *context, struct migration *migration,
                             uint32_t *cell_indices, int64_t **ids, size_t count,
                             size_t *cell_offsets, size_t cell_count)
{
    uint32_t *permutation = cell_indices;
    if (!compute_cell_permutation(context, permutation, count, cell_offsets, cell_count)) {
        free(permutation);
        permutation = nullptr;
    }
    *ids = permute_values(context, migration, *ids, sizeof **ids, permutation, count);
    if (are_ids_sorted_in_cells(context, *ids, cell_offsets, cell_count))
        return permutation;

    uint32_t *id_permutation = NEW(uint32_t, count);
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count)
    for (size_t cell = 0; cell < cell_count; cell++)
        sort_ids(*ids, id_permutation, cell_offsets[cell], cell_offsets[cell + 1]);
    if (!permutation)
        return id_permutation;
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t i = 0; i < count; i++)
        permutation[i] = id_permutation[permutation[i]];
    free(id_permutation);
    return permutation;
}

/* The number of sorted ids in `cell` whose key, id - INT64_MIN, is less than `key_limit`. */
static uint32_t count_ids_below(const int64_t *ids, const size_t *cell_offsets, size_t cell,
                                uint64_t key_limit)
{
    const uint32_t first = cell_offsets[cell];
    uint32_t low = first, high = cell_offsets[cell + 1];
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if ((uint64_t)ids[middle] - (uint64_t)INT64_MIN < key_limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low - first;
}

/* Collective. Returns the number of sorted local points for each rank. A rank's range may begin
 * inside a cell, so a distributed bisection finds the key of its first point. */
static size_t *compute_send_counts(const struct context *context, const struct domain *domain,
                                   const int64_t *ids, const size_t *cell_offsets)
{
    const int rank_count = domain->rank_count;
    AUTO_FREE size_t *first_cells = NEW_ZEROED(size_t, rank_count);
    for (int rank = 1; rank < rank_count; rank++) {
        size_t cell = first_cells[rank - 1];
        while (cell + 1 < domain->cell_count &&
               domain->cell_offsets[cell + 1] <= domain->rank_offsets[rank])
            cell++;
        first_cells[rank] = cell;
    }

    AUTO_FREE uint64_t *first_keys = NEW_ZEROED(uint64_t, rank_count);
    AUTO_FREE int64_t *counts = NEW(int64_t, rank_count);
    for (uint64_t bit = UINT64_C(1) << 63; bit; bit >>= 1) {
        for (int rank = 0; rank < rank_count; rank++)
            counts[rank] =
                count_ids_below(ids, cell_offsets, first_cells[rank], first_keys[rank] | bit);
        comm_allreduce_sum_array(context->comm, counts, rank_count);
        for (int rank = 0; rank < rank_count; rank++)
            if (domain->cell_offsets[first_cells[rank]] + counts[rank] <=
                domain->rank_offsets[rank])
                first_keys[rank] |= bit;
    }

    size_t *send_counts = NEW(size_t, rank_count), end = cell_offsets[domain->cell_count];
    for (int rank = rank_count - 1; rank >= 0; end -= send_counts[rank--])
        send_counts[rank] = end - cell_offsets[first_cells[rank]] -
                            count_ids_below(ids, cell_offsets, first_cells[rank], first_keys[rank]);
    return send_counts;
}

struct migration migration_plan(const struct context *context, const struct domain *domain,
                                uint32_t *cell_indices, int64_t **ids, size_t point_count)
{
    AUTO_FREE size_t *cell_offsets = NEW(size_t, domain->cell_count + 1);
    struct migration migration = {
        .source_count = point_count,
        .destination_count =
            domain->rank_offsets[domain->rank + 1] - domain->rank_offsets[domain->rank],
    };
    migration.send_permutation = sort_points(context, &migration, cell_indices, ids, point_count,
                                             cell_offsets, domain->cell_count);
    if (domain->rank_count == 1)
        return migration;

    migration.send_counts = compute_send_counts(context, domain, *ids, cell_offsets);
    *ids = exchange_values(context, &migration, *ids, sizeof **ids);
    uint32_t *sent_cells = migration.scratch; /* the buffer of the sent ids */
    for (size_t cell = 0; cell < domain->cell_count; cell++)
        for (size_t i = cell_offsets[cell]; i < cell_offsets[cell + 1]; i++)
            sent_cells[i] = (uint32_t)cell;
    uint32_t *received_cells = comm_alltoallv(context->comm, sent_cells, migration.send_counts,
                                              sizeof *sent_cells, &(size_t){0}, nullptr);
    migration.receive_permutation =
        sort_points(context, &migration, received_cells, ids, migration.destination_count,
                    cell_offsets, domain->cell_count);
    return migration;
}

void *migration_move_values(const struct context *context, struct migration *migration,
                            void *values, size_t value_size)
{
    values = permute_values(context, migration, values, value_size, migration->send_permutation,
                            migration->source_count);
    if (migration->send_counts)
        values = exchange_values(context, migration, values, value_size);
    return permute_values(context, migration, values, value_size, migration->receive_permutation,
                          migration->destination_count);
}

void migration_release_scratch(struct migration *migration)
{
    free(migration->scratch);
    migration->scratch = nullptr;
    memory_trim_heap();
}

void migration_free(struct migration *migration)
{
    free(migration->send_permutation);
    free(migration->send_counts);
    free(migration->receive_permutation);
    free(migration->scratch);
    *migration = (struct migration){};
}
