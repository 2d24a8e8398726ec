/* Creation of a table reader: the ranks share the work of inspecting and counting the files. */
#include "table_reader_internal.h"

#include <time.h>

#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "galmap/parallel/comm.h"

/* Opening files and counting rows mostly wait for I/O, so they use more threads than cores. */
constexpr int OPENING_THREADS_PER_CORE = 3;

static struct table_reader_options copy_options(const struct table_reader_options *options)
{
    const char **names = NEW(const char *, options->expected_name_count);
    for (size_t i = 0; i < options->expected_name_count; i++)
        names[i] = string_format("%s", options->expected_names[i]);
    struct table_reader_options copy = *options;
    copy.expected_names = names;
    copy.group = options->group ? string_format("%s", options->group) : nullptr;
    copy.hdu = options->hdu ? string_format("%s", options->hdu) : nullptr;
    return copy;
}

/* Sets the start of each file's rows and extent by a prefix sum. */
static void compute_file_offsets(struct table_reader *reader)
{
    for (size_t i = 1; i < reader->paths.count; i++) {
        const struct file_summary *previous = &reader->summaries[i - 1];
        reader->summaries[i].rows.first = previous->rows.first + previous->rows.count;
        reader->summaries[i].extent.first = previous->extent.first + previous->extent.count;
    }
}

struct local_summaries {
    struct range files;
    struct file_summary *items;
};

static bool summarise_file(struct table_cursor *cursor, size_t index, void *argument,
                           struct error *error)
{
    const struct local_summaries *summaries = argument;
    if (!table_cursor_select_file(cursor, summaries->files.first + index, error))
        return false;
    const struct table_file *file = cursor->file;
    const struct table_reader_options *options = &cursor->reader->options;
    struct file_summary *summary = &summaries->items[index];
    summary->is_text = file->format->is_text;
    summary->is_gzipped = file->gzip != nullptr;
    summary->rows.count = file->row_count;
    summary->extent.count = file->format->is_text ? file->data_size : file->row_count;
    summary->header_line_count = file->header_line_count;
    summary->column_count = (int64_t)file->column_names.count;
    summary->version = file->version;
    for (size_t i = 0, column_index; i < options->expected_name_count; i++)
        if (table_file_match_column(file, options->expected_names[i], &column_index)) {
            summary->has_columns = true;
            summary->unit_count += file->columns[column_index].unit != nullptr;
        }
    return true;
}

static bool summarise_files(struct table_reader *reader, struct error *error)
{
    const struct comm *comm = reader->context->comm;
    const struct range local_files = comm_get_local_range(comm, (int64_t)reader->paths.count);
    AUTO_FREE struct file_summary *summaries = NEW_ZEROED(struct file_summary, local_files.count);
    table_reader_run_tasks(reader, local_files.count, summarise_file,
                           &(struct local_summaries){local_files, summaries}, error);
    if (!comm_check_error(comm, error))
        return false;
    reader->summaries =
        comm_allgather(comm, summaries, local_files.count, sizeof *summaries, &(size_t){0});
    compute_file_offsets(reader);
    return true;
}

/* Replaces the estimated row counts of text files by exact ones, and indexes their chunks. */
static bool count_text_rows(struct table_reader *reader, struct error *error)
{
    size_t chunk_count, chunk_index = 0;
    AUTO_FREE struct text_chunk *local_chunks = nullptr;
    if (!table_scan_count_chunks(reader, &local_chunks, &chunk_count, error))
        return false;
    reader->chunks = comm_allgather(reader->context->comm, local_chunks, chunk_count,
                                    sizeof *local_chunks, &chunk_count);
    for (size_t i = 0; i < reader->paths.count; i++) {
        struct file_summary *summary = &reader->summaries[i];
        summary->chunks.first = (int64_t)chunk_index;
        if (summary->is_text)
            summary->rows.count = 0;
        int64_t line_count = summary->header_line_count;
        while (chunk_index < chunk_count && reader->chunks[chunk_index].file_index == (int64_t)i) {
            struct text_chunk *chunk = &reader->chunks[chunk_index++];
            chunk->first_row = summary->rows.count;
            chunk->first_line = line_count;
            summary->rows.count += chunk->row_count;
            line_count += chunk->line_count;
            summary->chunks.count++;
        }
    }
    compute_file_offsets(reader);
    return true;
}

/* Collective. Opens the files that describe the columns. */
static bool open_schema_files(struct table_reader *reader, struct error *error)
{
    const struct file_summary *summaries = reader->summaries;
    size_t schema_index = 0, unit_index = 0;
    while (schema_index < reader->paths.count && !summaries[schema_index].has_columns)
        schema_index++;
    for (size_t i = 0; i < reader->paths.count; i++)
        if (summaries[i].unit_count > summaries[unit_index].unit_count)
            unit_index = i;
    if (schema_index < reader->paths.count &&
        table_cursor_select_file(reader->schema_cursor, schema_index, error) &&
        table_cursor_select_file(reader->unit_cursor, unit_index, error)) {
        const struct table_file *file = reader->schema_cursor->file;
        if (file->selection_note)
            log_info(reader->context, "%s: %s", file->path, file->selection_note);
    }
    return comm_check_error(reader->context->comm, error);
}

struct table_reader *table_reader_open(const struct context *context,
                                       const struct string_list *paths,
                                       const struct table_reader_options *options,
                                       struct error *error)
{
    const int team_size =
        context->thread_count > 1 ? OPENING_THREADS_PER_CORE * context->thread_count : 1;
    AUTO_RELEASE(table_reader_close)
    struct table_reader *reader = NEW(struct table_reader, 1);
    *reader = (struct table_reader){context,
                                    *paths,
                                    copy_options(options),
                                    time(nullptr),
                                    .shared_files = NEW(struct shared_file, paths->count),
                                    .cursors = NEW(struct table_cursor, team_size),
                                    .team_size = team_size,
                                    .schema_cursor = table_cursor_new(reader),
                                    .unit_cursor = table_cursor_new(reader)};
    for (size_t i = 0; i < paths->count; i++)
        reader->shared_files[i] = (struct shared_file){PTHREAD_MUTEX_INITIALIZER};
    for (int i = 0; i < team_size; i++)
        reader->cursors[i] = (struct table_cursor){reader};
    if (!summarise_files(reader, error) || !open_schema_files(reader, error) ||
        (!options->is_scan_only && !count_text_rows(reader, error)))
        return nullptr;
    for (int i = 0; i < team_size; i++)
        table_cursor_clear(&reader->cursors[i]);
    reader->team_size = context->thread_count;
    return MOVE_POINTER(reader);
}

void table_reader_close(struct table_reader *reader)
{
    if (!reader)
        return;
    for (int i = 0; i < reader->team_size; i++)
        table_cursor_clear(&reader->cursors[i]);
    free(reader->cursors);
    table_cursor_free(reader->schema_cursor);
    table_cursor_free(reader->unit_cursor);
    free(reader->shared_files);
    for (size_t i = 0; i < reader->options.expected_name_count; i++)
        free((char *)reader->options.expected_names[i]);
    free((void *)reader->options.expected_names);
    free((char *)reader->options.group);
    free((char *)reader->options.hdu);
    free(reader->summaries);
    free(reader->chunks);
    free(reader);
}
