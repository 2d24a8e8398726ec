/* The main thread's access to an open table, through a team of cursors. */
#include "table_reader_internal.h"

#include <omp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "galmap/core/number_text.h"
#include "galmap/parallel/comm.h"

constexpr int64_t MIN_SLICE_ROW_COUNT = 4096;
constexpr int64_t MAX_SLICE_ROW_COUNT = 65536;
constexpr int64_t MEASURED_SLICE_ROW_COUNT = 16384;

bool table_reader_has_column(const struct table_reader *reader, const char *name)
{
    const struct table_file *file = reader->schema_cursor->file;
    return file && table_file_match_column(file, name, &(size_t){0}) > 0;
}

const struct string_list *table_reader_get_column_names(const struct table_reader *reader)
{
    static const struct string_list no_names = {};
    return reader->schema_cursor->file ? &reader->schema_cursor->file->column_names : &no_names;
}

size_t table_reader_run_tasks(struct table_reader *reader, size_t task_count, table_task *task,
                              void *argument, struct error *error)
{
    _Atomic size_t next_index = 0, failed_index = task_count;
    struct error first_error = {};
#pragma omp parallel if (task_count > 1) num_threads(reader->team_size)
    {
        struct table_cursor *cursor = &reader->cursors[omp_get_thread_num()];
        struct error task_error = {};
        size_t index;
        while ((index = next_index++) < failed_index && task(cursor, index, argument, &task_error))
            continue;
#pragma omp critical(table_task_failure)
        if (task_error.status && index < failed_index) {
            failed_index = index;
            first_error = task_error;
        }
    }
    error_merge(error, &first_error);
    return failed_index;
}

struct sliced_read {
    struct range rows;
    int64_t slice_row_count;
    const struct column_request *requests;
    size_t request_count;
    size_t group_count; /* The requests of a slice are divided among this many tasks. */
};

static size_t count_slices(const struct sliced_read *read)
{
    return MAX((read->rows.count + read->slice_row_count - 1) / read->slice_row_count, 1);
}

static struct range get_slice(const struct sliced_read *read, size_t slice_index)
{
    const int64_t offset = (int64_t)slice_index * read->slice_row_count;
    return (struct range){read->rows.first + offset,
                          MIN(read->rows.count - offset, read->slice_row_count)};
}

static bool read_slice(struct table_cursor *cursor, size_t task_index, void *argument,
                       struct error *error)
{
    const struct sliced_read *read = argument;
    const struct range slice = get_slice(read, task_index / read->group_count);
    const struct range group =
        range_get_part((int64_t)read->request_count, (int64_t)(task_index % read->group_count),
                       (int64_t)read->group_count);
    return table_cursor_read_rows_at(cursor, slice, read->requests + group.first, group.count,
                                     slice.first - read->rows.first, error);
}

bool table_reader_read_rows(struct table_reader *reader, struct range rows,
                            const struct column_request *requests, size_t request_count,
                            struct error *error)
{
    const int64_t rows_per_thread = rows.count / reader->team_size + 1;
    struct sliced_read read = {rows,
                               MIN(MAX(rows_per_thread, MIN_SLICE_ROW_COUNT), MAX_SLICE_ROW_COUNT),
                               requests, request_count, 1};
    const struct table_file *file = reader->schema_cursor->file;
    if (file && file->format->has_column_streams && rows.count > 0)
        read.group_count = MAX(MIN(request_count, reader->team_size / count_slices(&read)), 1);
    if (!error->status)
        table_reader_run_tasks(reader, count_slices(&read) * read.group_count, read_slice, &read,
                               error);
    return !error->status;
}

struct text_measurement {
    struct sliced_read read;
    int64_t max_length, word_count, first_word_row, first_missing_row;
};

static bool measure_slice(struct table_cursor *cursor, size_t slice_index, void *argument,
                          struct error *error)
{
    struct text_measurement *measurement = argument;
    const struct range slice = get_slice(&measurement->read, slice_index);
    struct column_request request = measurement->read.requests[0];
    AUTO_FREE char *texts = request.data = NEW(char, slice.count * MAX_TEXT_WIDTH);
    if (!table_cursor_read_rows(cursor, slice, &request, 1, error))
        return false;
    int64_t max_length = 0, word_count = 0, first_word_row = INT64_MAX,
            first_missing_row = INT64_MAX;
    for (int64_t i = 0; i < slice.count; i++) {
        const char *text = texts + i * MAX_TEXT_WIDTH;
        const struct text_field field = {text, text + strnlen(text, MAX_TEXT_WIDTH)};
        max_length = MAX(max_length, field.end - field.begin);
        if (field_is_missing(field, nullptr))
            first_missing_row = MIN(first_missing_row, slice.first + i);
        if (!parse_int64(field.begin, field.end, &(int64_t){0}) && word_count++ == 0)
            first_word_row = slice.first + i;
    }
#pragma omp critical(table_text_measurement)
    {
        measurement->max_length = MAX(measurement->max_length, max_length);
        measurement->word_count += word_count;
        measurement->first_word_row = MIN(measurement->first_word_row, first_word_row);
        measurement->first_missing_row = MIN(measurement->first_missing_row, first_missing_row);
    }
    return true;
}

bool table_reader_measure_text(struct table_reader *reader, const char *name,
                               struct text_profile *profile, struct error *error)
{
    const struct comm *comm = reader->context->comm;
    const struct column_request request = {name, TYPE_TEXT, .text_width = MAX_TEXT_WIDTH};
    struct text_measurement measurement = {
        {comm_get_local_range(comm, table_reader_get_row_count(reader)), MEASURED_SLICE_ROW_COUNT,
         &request, 1},
        .first_word_row = INT64_MAX,
        .first_missing_row = INT64_MAX};
    table_reader_run_tasks(reader, count_slices(&measurement.read), measure_slice, &measurement,
                           error);
    double extremes[] = {(double)measurement.max_length, -(double)measurement.first_missing_row,
                         -(double)measurement.first_word_row};
    comm_allreduce_max_array(comm, extremes, COUNT_OF(extremes));
    *profile = (struct text_profile){MAX((size_t)extremes[0], 1),
                                     comm_allreduce_sum(comm, measurement.word_count),
                                     -extremes[2] < 0x1p63 ? (int64_t)-extremes[2] : -1,
                                     -extremes[1] < 0x1p63 ? (int64_t)-extremes[1] : -1};
    return comm_check_error(comm, error);
}

bool table_reader_set_row_error(struct table_reader *reader, int64_t row, struct error *error,
                                const char *format, ...)
{
    if (error->status)
        return false;
    char cause[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_set(error, "%s", cause);
    AUTO_RELEASE(table_cursor_free) struct table_cursor *cursor = table_cursor_new(reader);
    return table_cursor_add_row_location(cursor, row, error);
}
