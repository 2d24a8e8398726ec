/* The assignment of rows to ranks and batches. No function is thread-safe. */
#pragma once

#include "galmap/pipeline/executor.h"

/* Initialise with {}; free `items`. */
struct range_list {
    struct range *items;
    size_t count;
};

/* Appends `range`, or extends the last item if `range` follows it directly. */
void range_list_append(struct range_list *list, struct range range);

/* Sorts disjoint ranges, and merges the adjacent ones. */
void range_list_normalise(struct range_list *list);

int64_t range_list_count_rows(const struct range_list *list);

/* An iterator over one rank's batches. A block is a range of rows that one rank owns. */
struct schedule {
    struct range_list restored; /* Borrowed: the ascending ranges that earlier jobs completed. */
    size_t next_restored_index;
    struct range block;
    int64_t block_stride, batch_row_count, max_next_row_count;
    int64_t next_row, end_row;
};

/* Collective. */
struct schedule schedule_create(const struct context *context, const struct executor_config *config,
                                struct range_list restored);

/* Local. Gives the next batch, which lies within schedule->block. Returns false at the end. */
bool schedule_get_next_batch(struct schedule *schedule, struct range *rows);
