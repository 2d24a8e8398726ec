#include "row_selection.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

#include <omp.h>

#include "galmap/core/log.h"
#include "galmap/kernels/random.h"

struct workspace {
    struct table batch;
    size_t *row_indices; /* Of the kept rows. */
    size_t kept_count;
    struct scratch scratch;
};

static struct workspace workspace_new(const struct table_view *view)
{
    const size_t max_row_count = table_view_get_batch_rows(view, 0).count;
    struct workspace workspace = {{.row_count = max_row_count}, NEW(size_t, max_row_count)};
    for (size_t i = 0; i < view->schema.column_count; i++) {
        const struct column *column = &view->schema.columns[i];
        table_add_vector_column(&workspace.batch, &column->quantity, column->width);
    }
    return workspace;
}

static void workspace_free(struct workspace *workspace)
{
    table_free(&workspace->batch);
    free(workspace->row_indices);
    free(workspace->scratch.data);
}

static bool select_rows(const struct row_selection *selection, int64_t batch_index,
                        struct workspace *workspace, struct error *error)
{
    const struct export_config *config = selection->config;
    const struct range rows = table_view_get_batch_rows(selection->view, batch_index);
    size_t *row_indices = workspace->row_indices, row_count = 0;
    for (int64_t i = 0; i < rows.count; i++)
        if (config->fraction == 1 ||
            random_generate_bits(config->seed, RANDOM_EXPORT, rows.first + i, 0).word[0] <
                config->fraction * 0x1p32)
            row_indices[row_count++] = i;
    for (size_t k = 0; k < config->region_names.count && row_count; k++) {
        const struct column *column =
            table_find_column(&workspace->batch, config->region_names.items[k]);
        const struct value_range interval = config->region_intervals[k];
        if (!table_view_read_column(selection->view, batch_index, column - workspace->batch.columns,
                                    column->data, error))
            return false;
        size_t kept_count = 0;
        for (size_t i = 0; i < row_count; i++) {
            const double value = table_view_get_value(column, row_indices[i]);
            if (value_range_contains(interval, value))
                row_indices[kept_count++] = row_indices[i];
        }
        row_count = kept_count;
    }
    workspace->kept_count = row_count;
    return true;
}

/* Moves the kept rows to the start of the column. */
static void compact_column(const struct column *column, const struct workspace *workspace)
{
    const size_t row_size = column_get_row_size(column);
    char *data = column->data;
    for (size_t i = 0; i < workspace->kept_count; i++)
        if (workspace->row_indices[i] != i)
            copy_value(data + i * row_size, data + workspace->row_indices[i] * row_size, row_size);
}

/* One pass over the batches. Without a consumer, it counts their rows. */
struct pass {
    const struct row_selection *selection;
    size_t column_count;
    batch_consumer *consume_batch;
    void *state;
    pthread_mutex_t mutex;
    pthread_cond_t has_advanced;
    int64_t next_row; /* The first of the batch that may enter the ordered section. */
    atomic_bool has_failed;
};

bool selected_batch_begin_ordered_section(const struct selected_batch *batch)
{
    struct pass *pass = batch->pass;
    pthread_mutex_lock(&pass->mutex);
    while (pass->next_row != batch->first_row && !pass->has_failed)
        pthread_cond_wait(&pass->has_advanced, &pass->mutex);
    pthread_mutex_unlock(&pass->mutex);
    return !pass->has_failed;
}

void selected_batch_end_ordered_section(const struct selected_batch *batch)
{
    struct pass *pass = batch->pass;
    pthread_mutex_lock(&pass->mutex);
    pass->next_row += (int64_t)batch->table.row_count;
    pthread_cond_broadcast(&pass->has_advanced);
    pthread_mutex_unlock(&pass->mutex);
}

static void record_failure(struct pass *pass, const struct error *cause, struct error *error)
{
    pthread_mutex_lock(&pass->mutex);
    error_merge(error, cause);
    pass->has_failed = true;
    pthread_cond_broadcast(&pass->has_advanced);
    pthread_mutex_unlock(&pass->mutex);
}

static bool process_batch(struct pass *pass, int64_t batch_index, struct workspace *workspace,
                          struct error *error)
{
    const struct table_view *view = pass->selection->view;
    int64_t *offsets = pass->selection->batch_offsets + batch_index;
    if (pass->consume_batch && offsets[1] == offsets[0])
        return true;
    if (!select_rows(pass->selection, batch_index, workspace, error))
        return false;
    if (!pass->consume_batch) {
        offsets[1] = (int64_t)workspace->kept_count;
        return true;
    }
    if ((int64_t)workspace->kept_count != offsets[1] - offsets[0])
        return error_set(error, "%s: changed while it was being read; rerun the job",
                         pass->selection->config->input_path);
    const struct table batch = {workspace->kept_count, pass->column_count,
                                workspace->batch.columns};
    for (size_t i = 0; i < batch.column_count; i++) {
        if (!table_view_read_column(view, batch_index, i, batch.columns[i].data, error))
            return false;
        if ((int64_t)batch.row_count < table_view_get_batch_rows(view, batch_index).count)
            compact_column(&batch.columns[i], workspace);
    }
    return pass->consume_batch(
        pass->state, &(struct selected_batch){batch, offsets[0], &workspace->scratch, pass}, error);
}

static bool run_pass(struct pass *pass, const char *task_name, struct error *error)
{
    const struct context *context = pass->selection->context;
    const struct table_view *view = pass->selection->view;
    struct progress progress = progress_begin(context, task_name, "rows", view->row_count);
    pass->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pass->has_advanced = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
#pragma omp parallel num_threads(MIN(context->thread_count, MAX(view->batch_count, 1)))
    {
        struct workspace workspace = workspace_new(view);
        struct error thread_error = {};
#pragma omp for schedule(monotonic : dynamic) nowait
        for (int64_t i = 0; i < view->batch_count; i++) {
            if (!pass->has_failed && !process_batch(pass, i, &workspace, &thread_error))
                record_failure(pass, &thread_error, error);
            if (omp_get_thread_num() == 0)
                progress_update(&progress, table_view_get_batch_rows(view, i).first);
        }
        workspace_free(&workspace);
    }
    return !pass->has_failed;
}

bool row_selection_count_rows(struct row_selection *selection, struct error *error)
{
    const struct table_view *view = selection->view;
    int64_t *offsets = selection->batch_offsets = NEW_ZEROED(int64_t, view->batch_count + 1);
    const bool keeps_all =
        selection->config->fraction == 1 && !selection->config->region_names.count;
    if (!keeps_all && !run_pass(&(struct pass){selection}, "selecting", error))
        return false;
    for (int64_t i = 0; i < view->batch_count; i++)
        offsets[i + 1] =
            offsets[i] + (keeps_all ? table_view_get_batch_rows(view, i).count : offsets[i + 1]);
    return true;
}

bool row_selection_copy_rows(const struct row_selection *selection, size_t column_count,
                             batch_consumer *consume_batch, void *state, struct error *error)
{
    return run_pass(&(struct pass){selection, column_count, consume_batch, state}, "exporting",
                    error) &&
           table_view_check_unchanged(selection->view, error);
}
