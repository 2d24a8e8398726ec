/* The rows of a view that an export keeps, processed in batches by a team of threads. Each thread
 * reads its own batch, so that as many reads and writes are in flight as there are threads. */
#pragma once

#include "galmap/io/export.h"
#include "table_view.h"

/* Initialise with {context, config, view}, and free `batch_offsets`. */
struct row_selection {
    const struct context *context;
    const struct export_config *config;
    const struct table_view *view;
    int64_t *batch_offsets; /* The number of kept rows before each batch, then their total. */
};

/* Sets batch_offsets. Reads only the region's columns. */
bool row_selection_count_rows(struct row_selection *selection, struct error *error);

/* The kept rows of one batch; at least one. */
struct selected_batch {
    struct table table;      /* Its values may be modified. */
    int64_t first_row;       /* In the output. */
    struct scratch *scratch; /* The thread's. */
    struct pass *pass;
};

typedef bool batch_consumer(void *state, const struct selected_batch *batch, struct error *error);

/* These bracket a section that the batches enter one at a time, in order. The first returns false
 * if another batch has failed. (GCC's `omp ordered` would extend to the end of the iteration.) */
bool selected_batch_begin_ordered_section(const struct selected_batch *batch);
void selected_batch_end_ordered_section(const struct selected_batch *batch);

/* Passes the view's first `column_count` columns to `consume_batch`. */
bool row_selection_copy_rows(const struct row_selection *selection, size_t column_count,
                             batch_consumer *consume_batch, void *state, struct error *error);
