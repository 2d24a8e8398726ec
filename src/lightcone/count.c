/* The first pass over the snapshots, which fixes the position of every row in the output. */
#include "block_reader.h"
#include "galmap/parallel/comm.h"
#include "plan.h"

struct segment_list {
    size_t count, capacity;
    struct segment *items;
};

static void append_segment(struct segment_list *list, struct segment segment)
{
    if (list->count == list->capacity)
        RESIZE(list->items, list->capacity = 2 * list->capacity + 64);
    list->items[list->count++] = segment;
}

/* Appends the block's segments. It is read only if a copy of its cell overlaps the shell. */
static bool count_block_rows(const struct lightcone *cone, struct block_reader *reader,
                             int32_t shell_index, int32_t block_index,
                             struct segment_list *segments, struct error *error)
{
    const struct shell *shell = &cone->shells[shell_index];
    const struct snapshot *snapshot = &cone->series->snapshots[shell_index];
    const struct snapshot_block *block = &snapshot->blocks[block_index];
    const struct bounding_box cell = block_get_cell_bounds(snapshot, block);
    size_t first = 0;
    while (first < shell->replica_count &&
           !replica_classify_box(&cone->replicas[shell->replicas[first]], &shell->region, &cell))
        first++;
    if (first < shell->replica_count && !block_reader_load_block(reader, snapshot, block, error))
        return false;
    for (; first < shell->replica_count && reader->rows.row_count > 0;
         first += SEGMENT_REPLICA_COUNT) {
        struct segment segment = {shell_index, block_index, (int32_t)first};
        for (size_t i = first; i < MIN(first + SEGMENT_REPLICA_COUNT, shell->replica_count); i++) {
            const int32_t replica = shell->replicas[i], *indices;
            const int32_t count = (int32_t)block_reader_select_rows(
                reader, &cone->replicas[replica], &shell->region, &indices);
            if (count == 0)
                continue;
            segment.row_count += count;
#pragma omp atomic
            cone->replica_row_counts[replica] += count;
        }
        if (segment.row_count > 0)
            append_segment(segments, segment);
    }
    return true;
}

/* Local. Counts this rank's blocks of every snapshot. */
static struct segment_list count_local_rows(const struct context *context,
                                            const struct lightcone *cone, struct error *error)
{
    const struct snapshot_series *series = cone->series;
    const int rank = comm_get_rank(context->comm), rank_count = comm_get_size(context->comm);
    struct segment_list all_segments = {};
#pragma omp parallel num_threads(context->thread_count)
    {
        AUTO_CLEANUP(block_reader_free)
        struct block_reader reader =
            block_reader_create(series, cone->isa, series->filter_column_count);
        struct segment_list segments = {};
        struct error cause = {};
        for (int32_t shell = 0; shell < (int32_t)series->count; shell++) {
            const int32_t block_count = (int32_t)series->snapshots[shell].block_count;
#pragma omp for schedule(dynamic)
            for (int32_t block = rank; block < block_count; block += rank_count)
                if (!cause.status)
                    count_block_rows(cone, &reader, shell, block, &segments, &cause);
        }
#pragma omp critical
        {
            error_merge(error, &cause);
            for (size_t i = 0; i < segments.count; i++)
                append_segment(&all_segments, segments.items[i]);
        }
        free(segments.items);
    }
    return all_segments;
}

static int compare_segments(const void *left, const void *right)
{
    const struct segment *a = left, *b = right;
    return a->shell != b->shell   ? a->shell - b->shell
           : a->block != b->block ? a->block - b->block
                                  : a->first_replica - b->first_replica;
}

bool lightcone_count_rows(const struct context *context, struct lightcone *cone, int64_t *row_count,
                          struct error *error)
{
    cone->replica_row_counts = NEW_ZEROED(int64_t, cone->replica_count);
    const struct segment_list local = count_local_rows(context, cone, error);
    cone->segments = comm_allgather(context->comm, local.items, local.count, sizeof *local.items,
                                    &cone->segment_count);
    free(local.items);
    if (!comm_check_error(context->comm, error))
        return false;
    comm_allreduce_sum_array(context->comm, cone->replica_row_counts, cone->replica_count);
    for (size_t i = 0; i < cone->replica_count; i++)
        cone->occupied_replica_count += cone->replica_row_counts[i] > 0;
    qsort(cone->segments, cone->segment_count, sizeof *cone->segments, compare_segments);
    *row_count = 0;
    for (size_t i = 0; i < cone->segment_count; i++) {
        struct segment *segment = &cone->segments[i];
        segment->first_row = *row_count;
        *row_count += segment->row_count;
        cone->shells[segment->shell].row_count += segment->row_count;
    }
    return true;
}
