/* One thread's access to the rows of an open table. */
#include "table_reader_internal.h"

#include <string.h>

#include "formats/field_value.h"
#include "formats/format_detection.h"
#include "formats/stored_values.h"
#include "galmap/core/string.h"
#include "galmap/parallel/stop_monitor.h"

struct cached_binding {
    struct column_request request; /* As the caller gave it. Owns its name. */
    struct bound_request bound;
};

struct range table_reader_get_file_rows(const struct table_reader *reader, size_t file_index)
{
    return reader->summaries[file_index].rows;
}

int64_t table_reader_get_row_count(const struct table_reader *reader)
{
    const struct range last_rows = table_reader_get_file_rows(reader, reader->paths.count - 1);
    return last_rows.first + last_rows.count;
}

struct table_cursor *table_cursor_new(const struct table_reader *reader)
{
    struct table_cursor *cursor = NEW(struct table_cursor, 1);
    *cursor = (struct table_cursor){reader};
    return cursor;
}

static void release_file(struct table_cursor *cursor)
{
    for (; cursor->binding_count > 0; cursor->binding_count--)
        free((char *)cursor->bindings[cursor->binding_count - 1].request.name);
    cursor->text.lines = nullptr;
    if (!MOVE_POINTER(cursor->file))
        return;
    struct shared_file *shared = &cursor->reader->shared_files[cursor->file_index];
    pthread_mutex_lock(&shared->mutex);
    if (--shared->reference_count == 0)
        table_file_close(MOVE_POINTER(shared->file));
    pthread_mutex_unlock(&shared->mutex);
}

void table_cursor_clear(struct table_cursor *cursor)
{
    release_file(cursor);
    free(cursor->bindings);
    free(cursor->requests);
    free(cursor->scratch.data);
    free(cursor->mask_scratch.data);
    free(cursor->text.bytes);
    *cursor = (struct table_cursor){cursor->reader};
}

void table_cursor_free(struct table_cursor *cursor)
{
    if (cursor)
        table_cursor_clear(cursor);
    free(cursor);
}

/* Whether the file has changed since it was summarised. Copies that were staged on each host before
 * the job may differ in their times. */
static bool is_modified(const struct table_reader *reader, size_t file_index,
                        const struct table_file *file)
{
    const struct file_version *expected = &reader->summaries[file_index].version;
    return file->version.size != expected->size ||
           (file->version.modification_nanoseconds != expected->modification_nanoseconds &&
            file->status_change_seconds >= reader->open_time);
}

bool table_cursor_select_file(struct table_cursor *cursor, size_t file_index, struct error *error)
{
    if (cursor->file && cursor->file_index == file_index)
        return true;
    release_file(cursor);
    const struct table_reader *reader = cursor->reader;
    const char *path = reader->paths.items[file_index];
    struct shared_file *shared = &reader->shared_files[file_index];
    pthread_mutex_lock(&shared->mutex);
    if (!shared->file)
        shared->file = table_file_open(reader->context, path, &reader->options, error);
    shared->reference_count += shared->file != nullptr;
    cursor->file = shared->file;
    cursor->file_index = file_index;
    pthread_mutex_unlock(&shared->mutex);
    if (!cursor->file || !reader->summaries || !is_modified(reader, file_index, cursor->file))
        return cursor->file != nullptr;
    release_file(cursor);
    return file_set_modified_error(path, error);
}

static bool are_equivalent_units(const char *left, const char *right)
{
    AUTO_FREE char *ratio = string_format("(%s)/(%s)", left, right);
    struct unit_conversion conversion;
    return !strcmp(left, right) || (unit_is_magnitude(left) && unit_is_magnitude(right)) ||
           (unit_parse_conversion(ratio, UNIT_NONE, &conversion, &(struct error){}) &&
            conversion.factor > 1 - 1e-9 && conversion.factor < 1 + 1e-9 &&
            !conversion.h_exponent && !conversion.a_exponent);
}

/* The file whose statement of the column's unit applies to the table, or nullptr. */
static const struct table_file *find_unit_file(const struct table_reader *reader, const char *name,
                                               const char **unit)
{
    const struct table_file *files[] = {reader->schema_cursor->file, reader->unit_cursor->file};
    for (size_t i = 0, column_index; i < COUNT_OF(files); i++)
        if (files[i] && table_file_match_column(files[i], name, &column_index) &&
            (*unit = files[i]->columns[column_index].unit))
            return files[i];
    return nullptr;
}

struct column_description table_reader_describe_column(const struct table_reader *reader,
                                                       const char *name)
{
    const struct table_file *file = reader->schema_cursor->file;
    struct column_description description = {TYPE_DOUBLE};
    size_t column_index;
    if (file && table_file_match_column(file, name, &column_index))
        description.type = file->columns[column_index].type;
    find_unit_file(reader, name, &description.unit);
    return description;
}

static bool check_column(const struct table_reader *reader, const struct table_file *file,
                         const struct bound_request *bound, struct error *error)
{
    const char *name = bound->request.name, *unit;
    const struct file_column_info *column = &file->columns[bound->column_index];
    if (column->defect)
        return error_set(error, "%s: the column '%s' %s", file->path, name, column->defect);
    const struct table_file *unit_file =
        column->unit ? find_unit_file(reader, name, &unit) : nullptr;
    if (unit_file && !are_equivalent_units(unit, column->unit))
        return error_set(error,
                         "%s: the column '%s' is in '%s', but in '%s' in %s; convert the files to "
                         "one unit",
                         file->path, name, column->unit, unit, unit_file->path);
    return table_file_check_width(file, &bound->request, column->width, error);
}

static bool bind_request(const struct table_reader *reader, const struct table_file *file,
                         struct bound_request *bound, struct error *error)
{
    const struct string_list *names = &file->column_names;
    const char *name = bound->request.name;
    const size_t match_count = table_file_match_request(file, bound);
    if (match_count == 0 && parse_column_number(name) && !file->format->has_path_names)
        return error_set(error, "%s: has no column '%s', since it has only %zu; check the number",
                         file->path, name, names->count);
    if (match_count == 0)
        return error_set(error, "%s: has no column '%s'; the nearest is '%s'", file->path, name,
                         names->count ? string_find_nearest(name, names->items, names->count) : "");
    if (match_count > 1 && !reader->options.allows_repeated_names)
        return error_set(error,
                         "%s: %zu columns match '%s'; rename all but one, or specify the full "
                         "name, such as '%s'",
                         file->path, match_count, name, names->items[bound->column_index]);
    /* astropy's convention for a masked column. */
    AUTO_FREE char *mask_name = string_format("%s.mask", names->items[bound->column_index]);
    size_t mask_index;
    if (table_file_match_column(file, mask_name, &mask_index) &&
        file->columns[mask_index].width == file->columns[bound->column_index].width &&
        !file->columns[mask_index].defect) {
        bound->has_mask = true;
        bound->mask_column_index = mask_index;
    }
    return check_column(reader, file, bound, error);
}

static bool is_same_column(const struct column_request *left, const struct column_request *right)
{
    return left->name && !strcmp(left->name, right->name) &&
           left->is_component == right->is_component && left->component == right->component;
}

/* Sets cursor->requests. Their data start at element `output_offset`. */
static bool bind_requests(struct table_cursor *cursor, const struct column_request *requests,
                          size_t request_count, int64_t output_offset, struct error *error)
{
    if (request_count > cursor->binding_count) {
        RESIZE(cursor->bindings, request_count);
        RESIZE(cursor->requests, request_count);
        while (cursor->binding_count < request_count)
            cursor->bindings[cursor->binding_count++] = (struct cached_binding){};
    }
    for (size_t i = 0; i < request_count; i++) {
        struct cached_binding *cached = &cursor->bindings[i];
        if (!is_same_column(&cached->request, &requests[i])) {
            struct bound_request bound = {requests[i]};
            if (!bind_request(cursor->reader, cursor->file, &bound, error))
                return false;
            free((char *)cached->request.name);
            *cached = (struct cached_binding){requests[i], bound};
            cached->request.name = string_format("%s", requests[i].name);
        }
        cursor->requests[i] = cached->bound;
        struct column_request *request = &cursor->requests[i].request;
        *request = requests[i];
        request->is_component = cached->bound.request.is_component;
        request->component = cached->bound.request.component;
        if (output_offset)
            request->data =
                (char *)request->data + output_offset * column_request_get_size(request);
    }
    return true;
}

static bool apply_mask(struct table_cursor *cursor, struct range rows,
                       const struct bound_request *bound, struct error *error)
{
    float *mask = scratch_reserve(&cursor->mask_scratch, rows.count, sizeof *mask);
    const struct bound_request mask_request = {
        {cursor->file->column_names.items[bound->mask_column_index], TYPE_FLOAT, mask,
         bound->request.is_component, bound->request.component},
        bound->mask_column_index};
    if (!cursor->file->format->read_rows(
            cursor->file, &(struct row_selection){rows, &mask_request, 1, &cursor->scratch}, error))
        return false;
    for (int64_t i = 0; i < rows.count; i++)
        if (mask[i] > 0 && !field_store_null(&bound->request, i, error))
            return stored_values_add_error_location(cursor->file, rows.first + i, error);
    return true;
}

static bool read_binary_rows(struct table_cursor *cursor, const struct row_selection *selection,
                             struct error *error)
{
    if (!cursor->file->format->read_rows(cursor->file, selection, error))
        return false;
    for (size_t i = 0; i < selection->request_count; i++)
        if (selection->requests[i].has_mask &&
            !apply_mask(cursor, selection->rows, &selection->requests[i], error))
            return false;
    return true;
}

bool table_cursor_read_chunk(struct table_cursor *cursor, struct text_chunk *chunk,
                             const struct column_request *requests, size_t request_count,
                             struct error *error)
{
    if (!table_cursor_select_file(cursor, chunk->file_index, error) ||
        !bind_requests(cursor, requests, request_count, chunk->first_row, error))
        return false;
    const struct table_file *file = cursor->file;
    struct row_selection selection = {
        {chunk->offset, chunk->size}, cursor->requests, request_count, &cursor->scratch};
    if (file->format->is_text) {
        selection.rows = (struct range){chunk->first_row, TEXT_CHUNK_BYTES + 1};
        text_table_parse_chunk(file, chunk, &selection, &cursor->text, error);
    } else if (read_binary_rows(cursor, &selection, error)) {
        chunk->row_count = chunk->size;
    }
    if (!table_file_check_version(file, error))
        chunk->line_count = 0;
    return !error->status;
}

/* The last file that starts at or before `row`. */
static size_t find_file(const struct table_reader *reader, int64_t row)
{
    size_t low = 0;
    for (size_t high = reader->paths.count; high - low > 1;) {
        const size_t middle = (low + high) / 2;
        *(reader->summaries[middle].rows.first <= row ? &low : &high) = middle;
    }
    return low;
}

/* The last chunk of a text file that starts at or before the file's row `row`. */
static const struct text_chunk *find_chunk(const struct table_reader *reader, size_t file_index,
                                           int64_t row)
{
    const struct range chunks = reader->summaries[file_index].chunks;
    int64_t low = chunks.first;
    for (int64_t high = low + chunks.count; high - low > 1;) {
        const int64_t middle = (low + high) / 2;
        *(reader->chunks[middle].first_row <= row ? &low : &high) = middle;
    }
    return &reader->chunks[low];
}

bool table_reader_add_error_location(const struct table_reader *reader, size_t file_index,
                                     int64_t number, struct error *error)
{
    return error_add_prefix(error,
                            reader->summaries[file_index].is_text ? "%s:%lld" : "%s, row %lld",
                            reader->paths.items[file_index], (long long)number);
}

bool table_cursor_add_row_location(struct table_cursor *cursor, int64_t row, struct error *error)
{
    const struct table_reader *reader = cursor->reader;
    const size_t file_index = find_file(reader, row);
    const int64_t file_row = row - reader->summaries[file_index].rows.first;
    if (!reader->summaries[file_index].is_text)
        return table_reader_add_error_location(reader, file_index, file_row + 1, error);
    struct error open_error = {};
    if (!table_cursor_select_file(cursor, file_index, &open_error)) {
        *error = open_error;
        return false;
    }
    const struct text_chunk *chunk = find_chunk(reader, file_index, file_row);
    const int64_t line = text_table_find_line(cursor->file, *chunk, file_row - chunk->first_row);
    return table_reader_add_error_location(reader, file_index, chunk->first_line + line, error);
}

static bool read_text_rows(struct table_cursor *cursor, const struct row_selection *selection,
                           struct error *error)
{
    const struct table_reader *reader = cursor->reader;
    const int64_t end_row = selection->rows.first + selection->rows.count;
    const struct text_chunk *last = find_chunk(reader, cursor->file_index, end_row - 1);
    for (const struct text_chunk *indexed =
             find_chunk(reader, cursor->file_index, selection->rows.first);
         indexed <= last; indexed++) {
        struct text_chunk chunk = *indexed;
        if (!text_table_parse_chunk(cursor->file, &chunk, selection, &cursor->text, error))
            return chunk.line_count > 0 &&
                   table_reader_add_error_location(reader, cursor->file_index,
                                                   chunk.first_line + chunk.line_count, error);
        if (chunk.row_count != MIN(indexed->row_count, end_row - indexed->first_row))
            return file_set_modified_error(cursor->file->path, error);
    }
    return true;
}

static bool read_file_rows(struct table_cursor *cursor, size_t file_index, struct range rows,
                           const struct column_request *requests, size_t request_count,
                           int64_t output_offset, struct error *error)
{
    if (!table_cursor_select_file(cursor, file_index, error) ||
        !bind_requests(cursor, requests, request_count, output_offset, error))
        return false;
    const struct row_selection selection = {rows, cursor->requests, request_count,
                                            &cursor->scratch};
    if (!cursor->file->format->is_text)
        read_binary_rows(cursor, &selection, error);
    else if (rows.count > 0)
        read_text_rows(cursor, &selection, error);
    return table_file_check_version(cursor->file, error) && !error->status;
}

bool table_cursor_read_rows_at(struct table_cursor *cursor, struct range rows,
                               const struct column_request *requests, size_t request_count,
                               int64_t output_offset, struct error *error)
{
    const struct table_reader *reader = cursor->reader;
    const int64_t row_count = table_reader_get_row_count(reader);
    if (rows.first < 0 || rows.count < 0 || rows.first + rows.count > row_count)
        fatal("%s: %lld rows from row %lld were requested, but the table has %lld",
              reader->paths.items[0], (long long)rows.count, (long long)rows.first,
              (long long)row_count);
    if (error->status || (rows.count > 0 && !stop_monitor_poll_loading(reader->context, error)))
        return false;
    if (rows.count == 0 && reader->schema_cursor->file)
        return read_file_rows(cursor, reader->schema_cursor->file_index, (struct range){}, requests,
                              request_count, 0, error);
    for (int64_t offset = 0; offset < rows.count;) {
        const size_t file_index = find_file(reader, rows.first + offset);
        const struct range file_rows = reader->summaries[file_index].rows;
        struct range part = {rows.first + offset - file_rows.first};
        part.count = MIN(file_rows.count - part.first, rows.count - offset);
        if (!read_file_rows(cursor, file_index, part, requests, request_count,
                            output_offset + offset, error))
            return false;
        offset += part.count;
    }
    return true;
}

bool table_cursor_read_rows(struct table_cursor *cursor, struct range rows,
                            const struct column_request *requests, size_t request_count,
                            struct error *error)
{
    return table_cursor_read_rows_at(cursor, rows, requests, request_count, 0, error);
}
