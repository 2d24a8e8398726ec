#include "galmap/parallel/table_exchange.h"

#include "galmap/core/counting_sort.h"
#include "galmap/core/memory.h"
#include "galmap/parallel/comm.h"

void table_exchange_rows(const struct context *context, struct table *table,
                         const int *destinations)
{
    const int rank_count = comm_get_size(context->comm);
    if (rank_count == 1)
        return;
    AUTO_FREE size_t *cursors = NEW_ZEROED(size_t, rank_count);
    AUTO_FREE size_t *send_counts = NEW(size_t, rank_count + 1);
    for (size_t row = 0; row < table->row_count; row++)
        cursors[destinations[row]]++;
    compute_bucket_offsets(cursors, 1, rank_count, send_counts);
    convert_offsets_to_counts(send_counts, rank_count);
    size_t *order = NEW(size_t, table->row_count);
    for (size_t row = 0; row < table->row_count; row++)
        order[cursors[destinations[row]]++] = row;
    table_select_rows(table, order, table->row_count, context->thread_count);
    free(order);

    for (size_t i = 0; i < table->column_count; i++) {
        struct column *column = &table->columns[i];
        AUTO_FREE void *sent = column->data;
        column->data = comm_alltoallv(context->comm, sent, send_counts, column_get_row_size(column),
                                      &table->row_count, nullptr);
    }
    table->capacity = table->row_count;
}

void table_allgather_rows(const struct context *context, struct table *table)
{
    if (comm_get_size(context->comm) == 1)
        return;
    const size_t local_row_count = table->row_count;
    for (size_t i = 0; i < table->column_count; i++) {
        struct column *column = &table->columns[i];
        column->data = comm_allgather_resize(context->comm, column->data, local_row_count,
                                             column_get_row_size(column), &table->row_count);
    }
    table->capacity = table->row_count;
}

void *exchange_records_by_key(const struct context *context, struct keyed_records records,
                              size_t *received_count)
{
    const int rank_count = comm_get_size(context->comm);
    AUTO_FREE size_t *send_counts = NEW(size_t, rank_count + 1);
    AUTO_FREE void *sorted = hash_partition_records(records, HASH_FIELD_HIGH, rank_count,
                                                    send_counts, context->thread_count);
    convert_offsets_to_counts(send_counts, rank_count);
    return comm_alltoallv(context->comm, sorted, send_counts, records.record_size, received_count,
                          nullptr);
}
