#include "schedule.h"

#include "galmap/parallel/comm.h"

/* A job of fewer rounds gets batches of equal size, so that no thread idles in the last round. */
constexpr int MIN_UNBALANCED_ROUND_COUNT = 16;

/* From this many rows a thread, there are at least two rounds, so that I/O overlaps computing. */
constexpr int MIN_OVERLAPPED_ROW_COUNT = 1 << 14;

/* A stop request waits for a rank's first batch, so in a long job that one is this much smaller. */
constexpr int FIRST_BATCH_DIVISOR = 16;

void range_list_append(struct range_list *list, struct range range)
{
    if (list->count > 0) {
        struct range *last = &list->items[list->count - 1];
        if (last->first + last->count == range.first) {
            last->count += range.count;
            return;
        }
    }
    RESIZE(list->items, list->count + 1);
    list->items[list->count++] = range;
}

static int compare_range_starts(const void *left, const void *right)
{
    const int64_t left_start = ((const struct range *)left)->first;
    const int64_t right_start = ((const struct range *)right)->first;
    return (left_start > right_start) - (left_start < right_start);
}

void range_list_normalise(struct range_list *list)
{
    if (list->count == 0)
        return;
    qsort(list->items, list->count, sizeof *list->items, compare_range_starts);
    struct range_list merged = {};
    for (size_t i = 0; i < list->count; i++)
        range_list_append(&merged, list->items[i]);
    free(list->items);
    *list = merged;
}

int64_t range_list_count_rows(const struct range_list *list)
{
    int64_t row_count = 0;
    for (size_t i = 0; i < list->count; i++)
        row_count += list->items[i].count;
    return row_count;
}

static int64_t divide_rounding_up(int64_t dividend, int64_t divisor)
{
    return (dividend + divisor - 1) / divisor;
}

struct schedule schedule_create(const struct context *context, const struct executor_config *config,
                                struct range_list restored)
{
    struct schedule schedule = {.restored = restored,
                                .batch_row_count = config->max_batch_row_count,
                                .max_next_row_count = INT64_MAX};
    if (config->local_rows) {
        schedule.block = *config->local_rows;
        schedule.block_stride = schedule.block.count;
        schedule.end_row = schedule.block.first + schedule.block.count;
    } else {
        /* In each round, a rank gets one block, with one batch for each of its threads. */
        const int64_t total_thread_count = comm_allreduce_sum(context->comm, context->thread_count);
        const int64_t rows_per_thread = divide_rounding_up(
            MAX(config->row_count - range_list_count_rows(&restored), 1), total_thread_count);
        const bool can_overlap =
            context->thread_count > 1 && rows_per_thread >= MIN_OVERLAPPED_ROW_COUNT;
        const int64_t round_count =
            MAX(divide_rounding_up(rows_per_thread, schedule.batch_row_count), 1 + can_overlap);
        if (round_count < MIN_UNBALANCED_ROUND_COUNT)
            schedule.batch_row_count = divide_rounding_up(rows_per_thread, round_count);
        comm_broadcast(context->comm, &schedule.batch_row_count, sizeof schedule.batch_row_count);
        schedule.block = (struct range){schedule.batch_row_count *
                                            comm_exscan_sum(context->comm, context->thread_count),
                                        schedule.batch_row_count * context->thread_count};
        schedule.block_stride = schedule.batch_row_count * total_thread_count;
        schedule.end_row = config->row_count;
        if (rows_per_thread > config->max_batch_row_count)
            schedule.max_next_row_count =
                divide_rounding_up(schedule.batch_row_count, FIRST_BATCH_DIVISOR);
    }
    schedule.next_row = schedule.block.first;
    return schedule;
}

bool schedule_get_next_batch(struct schedule *schedule, struct range *rows)
{
    struct range *block = &schedule->block;
    while (schedule->next_row < schedule->end_row) {
        const struct range restored = schedule->next_restored_index < schedule->restored.count
                                          ? schedule->restored.items[schedule->next_restored_index]
                                          : (struct range){INT64_MAX, 0};
        if (schedule->next_row >= block->first + block->count) {
            block->first += schedule->block_stride;
            schedule->next_row = MAX(schedule->next_row, block->first);
        } else if (schedule->next_row >= restored.first) {
            schedule->next_row = MAX(schedule->next_row, restored.first + restored.count);
            schedule->next_restored_index++;
        } else {
            const int64_t batch_index =
                (schedule->next_row - block->first) / schedule->batch_row_count;
            const int64_t batch_end = block->first + (batch_index + 1) * schedule->batch_row_count;
            const int64_t end_row = MIN(MIN(batch_end, restored.first), schedule->end_row);
            *rows = (struct range){schedule->next_row,
                                   MIN(end_row - schedule->next_row, schedule->max_next_row_count)};
            schedule->next_row += rows->count;
            schedule->max_next_row_count = INT64_MAX;
            return true;
        }
    }
    return false;
}
