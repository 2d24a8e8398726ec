/* Lays out a batch's columns in one block of memory, so that each transfer is a single copy. */
#pragma once

#include "galmap/pipeline/executor.h"

/* The block holds the inputs, the computed outputs and the source columns, in that order. */
struct batch_layout {
    size_t computed_offset, source_offset, size; /* bytes */
};

/* Initialise with {}. The tables borrow their quantities from the schemas. */
struct batch_buffer {
    struct batch batch;
    struct batch_layout layout;
};

bool batch_is_source_column(const struct executor_config *config, const struct column *column);

/* Points the columns of buffer->batch into `block`, and sets buffer->layout. If `block` is nullptr,
 * so are the columns' data. */
void batch_buffer_map_rows(struct batch_buffer *buffer, const struct executor_config *config,
                           struct range rows, char *block);

struct batch_layout batch_compute_layout(const struct executor_config *config, int64_t row_count);

/* The tables have the same columns. */
void batch_copy_table_rows(const struct table *destination, size_t destination_row,
                           const struct table *source, size_t source_row, size_t row_count);

/* Copies the rows of `destination` from all columns of `source`, which must contain them. */
void batch_copy_rows(struct batch *destination, const struct batch *source, size_t output_count);

/* Does not free the block. */
void batch_buffer_free(struct batch_buffer *buffer);
