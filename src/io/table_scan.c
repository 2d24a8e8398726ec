#include "galmap/io/table_scan.h"

#include <string.h>

#include "galmap/parallel/comm.h"
#include "galmap/parallel/stop_monitor.h"
#include "table_reader_internal.h"

/* A batch is a list of chunks, of text or of rows, which the threads read concurrently. */
constexpr int BATCH_COST_PER_THREAD = 32; /* A chunk of text costs 1. */
constexpr int ROWS_PER_COST = 2048;       /* For other formats. */
constexpr int64_t MIN_CHUNK_ROW_COUNT = 4096;
constexpr int64_t MAX_CHUNK_ROW_COUNT = 32768;
constexpr int PAST_END_BATCH_DIVISOR = 32;

/* For text, `offset` counts bytes from the file's first row. Otherwise it counts rows. */
struct file_position {
    int64_t file_index, offset;
};

struct error_location {
    struct file_position chunk_start;
    int64_t number; /* The line or row within the chunk, from 1; 0 if there is no location. */
};

struct table_scan {
    struct table_reader *reader;
    struct file_position cursor, end;
    int64_t row_count;

    struct column_request *requests;
    size_t request_count;
    size_t row_capacity; /* Of each request's data. */

    /* All chunks so far, to locate an invalid row. */
    struct text_chunk *chunks;
    size_t chunk_count, chunk_capacity;
    struct error_location error_location;
};

int64_t table_scan_get_extent(const struct table_reader *reader)
{
    const struct range last_extent = reader->summaries[reader->paths.count - 1].extent;
    return last_extent.first + last_extent.count;
}

/* A position on the boundary of two files belongs to the second, so that the first is read to its
 * end even if its extent is an estimate. */
static struct file_position find_file_position(const struct table_reader *reader, int64_t position)
{
    for (size_t i = 0; i < reader->paths.count; i++) {
        const struct range extent = reader->summaries[i].extent;
        if (position < extent.first + extent.count)
            return (struct file_position){(int64_t)i, position - extent.first};
    }
    return (struct file_position){(int64_t)reader->paths.count};
}

static struct table_scan *create_scan(struct table_reader *reader, struct file_position begin,
                                      struct file_position end)
{
    struct table_scan *scan = NEW(struct table_scan, 1);
    *scan = (struct table_scan){reader, begin, end};
    return scan;
}

struct table_scan *table_scan_new(struct table_reader *reader, struct range part)
{
    return create_scan(reader, find_file_position(reader, part.first),
                       find_file_position(reader, part.first + part.count));
}

struct table_scan *table_scan_new_local(struct table_reader *reader)
{
    return table_scan_new(
        reader, comm_get_local_range(reader->context->comm, table_scan_get_extent(reader)));
}

void table_scan_free(struct table_scan *scan)
{
    if (!scan)
        return;
    for (size_t i = 0; i < scan->request_count; i++)
        free(scan->requests[i].data);
    free(scan->requests);
    free(scan->chunks);
    free(scan);
}

size_t table_scan_add_column(struct table_scan *scan, struct column_request request)
{
    for (size_t i = 0; i < scan->request_count; i++)
        if (!strcmp(scan->requests[i].name, request.name) &&
            scan->requests[i].component == request.component &&
            scan->requests[i].type == request.type &&
            scan->requests[i].text_width == request.text_width)
            return i;
    RESIZE(scan->requests, scan->request_count + 1);
    request.data = nullptr;
    scan->requests[scan->request_count] = request;
    return scan->request_count++;
}

static void reserve_rows(struct table_scan *scan, size_t row_count)
{
    if (row_count <= scan->row_capacity)
        return;
    for (size_t i = 0; i < scan->request_count; i++) {
        free(scan->requests[i].data);
        scan->requests[i].data = memory_new(row_count, column_request_get_size(&scan->requests[i]));
    }
    scan->row_capacity = row_count;
}

/* Makes the chunks' rows contiguous in each request's data. */
static void compact_rows(const struct table_scan *scan, const struct text_chunk *chunks,
                         size_t chunk_count)
{
#pragma omp parallel for schedule(dynamic) if (chunk_count > 1 && scan->request_count > 0)         \
    num_threads(scan->reader->context->thread_count)
    for (size_t request = 0; request < scan->request_count; request++) {
        const size_t value_size = column_request_get_size(&scan->requests[request]);
        char *data = scan->requests[request].data, *destination = data;
        for (size_t i = 0; i < chunk_count; i++) {
            const size_t byte_count = chunks[i].row_count * value_size;
            if (destination != data + chunks[i].first_row * value_size)
                memmove(destination, data + chunks[i].first_row * value_size, byte_count);
            destination += byte_count;
        }
    }
}

static bool is_before(struct file_position left, struct file_position right)
{
    return left.file_index < right.file_index ||
           (left.file_index == right.file_index && left.offset < right.offset);
}

/* Advances the scan past its next chunk in the current file, which it appends. */
static struct text_chunk *append_chunk(struct table_scan *scan, int64_t size)
{
    if (scan->chunk_count == scan->chunk_capacity) {
        scan->chunk_capacity = 2 * scan->chunk_count + 1;
        RESIZE(scan->chunks, scan->chunk_capacity);
    }
    scan->chunks[scan->chunk_count] =
        (struct text_chunk){scan->cursor.file_index, scan->cursor.offset, size};
    scan->cursor.offset += size;
    return &scan->chunks[scan->chunk_count++];
}

/* Small enough that every thread has a chunk of a short table. */
static int64_t get_chunk_row_count(const struct table_reader *reader)
{
    const int64_t thread_count = (int64_t)reader->team_size * comm_get_size(reader->context->comm);
    const int64_t rows_per_thread = table_reader_get_row_count(reader) / thread_count + 1;
    return MIN(MAX(rows_per_thread, MIN_CHUNK_ROW_COUNT), MAX_CHUNK_ROW_COUNT);
}

/* Appends the chunks of the next batch, and gives each a region of the data for its maximum row
 * count: for text, at one byte per field. Returns the rows of all regions. */
static int64_t plan_batch(struct table_scan *scan, struct file_position end, int64_t max_cost)
{
    struct file_position *cursor = &scan->cursor;
    int64_t row_count = 0;
    for (int64_t cost = 0; cost < max_cost && is_before(*cursor, end);) {
        const struct file_summary *summary = &scan->reader->summaries[cursor->file_index];
        /* The extent of gzipped text is an estimate: only a read finds its end. */
        const bool is_unbounded = summary->is_text && summary->is_gzipped;
        const int64_t file_end = is_unbounded ? INT64_MAX : summary->extent.count;
        if (cursor->offset >= file_end || (!summary->is_text && scan->request_count == 0)) {
            *cursor = (struct file_position){cursor->file_index + 1};
            continue;
        }
        const int64_t max_size =
            summary->is_text ? TEXT_CHUNK_BYTES
                             : MIN(get_chunk_row_count(scan->reader), max_cost * ROWS_PER_COST);
        const int64_t end_offset =
            end.file_index == cursor->file_index ? MIN(end.offset, file_end) : file_end;
        struct text_chunk *chunk = append_chunk(scan, MIN(end_offset - cursor->offset, max_size));
        chunk->first_row = row_count;
        row_count += summary->is_text ? chunk->size / summary->column_count + 1 : chunk->size;
        cost += summary->is_text ? 1 : (chunk->size + ROWS_PER_COST - 1) / ROWS_PER_COST;
        if (is_unbounded && chunk->offset > summary->extent.count + TEXT_CHUNK_BYTES &&
            cost >= scan->reader->team_size)
            break;
    }
    return row_count;
}

struct batch_chunks {
    const struct table_scan *scan;
    struct text_chunk *chunks;
};

static bool read_chunk(struct table_cursor *cursor, size_t chunk_index, void *argument,
                       struct error *error)
{
    const struct batch_chunks *batch = argument;
    return table_cursor_read_chunk(cursor, &batch->chunks[chunk_index], batch->scan->requests,
                                   batch->scan->request_count, error);
}

/* Reads batches of 1 / `size_divisor` of the normal size, until one has rows. */
static size_t read_batch_before(struct table_scan *scan, struct file_position end, int size_divisor,
                                struct error *error)
{
    const int64_t max_cost = BATCH_COST_PER_THREAD * scan->reader->team_size / size_divisor;
    const int64_t initial_row_count = scan->row_count;
    while (scan->row_count == initial_row_count && is_before(scan->cursor, end) && !error->status) {
        const size_t first_chunk = scan->chunk_count;
        reserve_rows(scan, plan_batch(scan, end, max_cost));
        const size_t chunk_count = scan->chunk_count - first_chunk;
        if (chunk_count == 0)
            break;
        struct text_chunk *chunks = scan->chunks + first_chunk;
        const size_t failed_index = table_reader_run_tasks(
            scan->reader, chunk_count, read_chunk, &(struct batch_chunks){scan, chunks}, error);
        if (failed_index < chunk_count) {
            const struct text_chunk *failed = &chunks[failed_index];
            scan->error_location =
                (struct error_location){{failed->file_index, failed->offset}, failed->line_count};
            scan->chunk_count = first_chunk;
            break;
        }
        compact_rows(scan, chunks, chunk_count);
        for (size_t i = 0; i < chunk_count; i++) {
            scan->row_count += chunks[i].row_count;
            if (chunks[i].is_last && chunks[i].file_index == scan->cursor.file_index)
                scan->cursor = (struct file_position){chunks[i].file_index + 1};
        }
    }
    return (size_t)(scan->row_count - initial_row_count);
}

size_t table_scan_read_batch(struct table_scan *scan, struct error *error)
{
    if (!stop_monitor_poll_loading(scan->reader->context, error))
        return 0;
    /* A missing column is an error even if the part has no rows. */
    if (scan->chunk_count == 0 && scan->request_count > 0)
        table_reader_read_rows(scan->reader, (struct range){}, scan->requests, scan->request_count,
                               error);
    return read_batch_before(scan, scan->end, 1, error);
}

size_t table_scan_read_past_end(struct table_scan *scan, struct error *error)
{
    const struct file_position table_end = {(int64_t)scan->reader->paths.count};
    return read_batch_before(scan, table_end, PAST_END_BATCH_DIVISOR, error);
}

const void *table_scan_get_values(const struct table_scan *scan, size_t column_index)
{
    return scan->requests[column_index].data;
}

int64_t table_scan_get_row_count(const struct table_scan *scan)
{
    return scan->row_count;
}

bool table_scan_add_error_location(struct table_scan *scan, int64_t row, struct error *error)
{
    const struct text_chunk *chunk = scan->chunks;
    for (; row >= chunk->row_count; chunk++)
        row -= chunk->row_count;
    struct error open_error = {};
    AUTO_RELEASE(table_cursor_free) struct table_cursor *cursor = table_cursor_new(scan->reader);
    if (!table_cursor_select_file(cursor, chunk->file_index, &open_error))
        return error_merge(error, &open_error);
    const struct table_file *file = cursor->file;
    scan->error_location = (struct error_location){
        {chunk->file_index, chunk->offset},
        file->format->is_text ? text_table_find_line(file, *chunk, row) : row + 1};
    return false;
}

static void read_all_batches(struct table_scan *scan, struct error *error)
{
    while (table_scan_read_batch(scan, error))
        continue;
}

/* Collective. Counts the lines (text) or rows (other formats) of a file before `position`. */
static bool count_preceding_lines(struct table_reader *reader, struct file_position position,
                                  int64_t *line_count, struct error *error)
{
    const struct comm *comm = reader->context->comm;
    const struct file_summary *summary = &reader->summaries[position.file_index];
    if (!summary->is_text) {
        *line_count = position.offset;
        return true;
    }
    const struct range local_bytes = comm_get_local_range(comm, position.offset);
    AUTO_RELEASE(table_scan_free)
    struct table_scan *scan = create_scan(
        reader, (struct file_position){position.file_index, local_bytes.first},
        (struct file_position){position.file_index, local_bytes.first + local_bytes.count});
    read_all_batches(scan, error);
    int64_t local_line_count = 0;
    for (size_t i = 0; i < scan->chunk_count; i++)
        local_line_count += scan->chunks[i].line_count;
    *line_count = summary->header_line_count + comm_allreduce_sum(comm, local_line_count);
    return comm_check_error(comm, error);
}

bool table_scan_check_error(struct table_scan *scan, struct error *error)
{
    const struct comm *comm = scan->reader->context->comm;
    size_t failed_rank_count;
    AUTO_FREE struct error_location *locations = comm_allgather(
        comm, &scan->error_location, error->status != 0, sizeof *locations, &failed_rank_count);
    /* Both the message and the location are those of the lowest failing rank. */
    if (comm_check_error(comm, error))
        return true;
    const struct error_location location = locations[0];
    if (location.number == 0)
        return false;
    struct error counting_error = {};
    int64_t line_count;
    if (!count_preceding_lines(scan->reader, location.chunk_start, &line_count, &counting_error)) {
        *error = counting_error;
        return false;
    }
    return table_reader_add_error_location(scan->reader, location.chunk_start.file_index,
                                           line_count + location.number, error);
}

bool table_scan_count_chunks(struct table_reader *reader, struct text_chunk **chunks,
                             size_t *chunk_count, struct error *error)
{
    AUTO_RELEASE(table_scan_free) struct table_scan *scan = table_scan_new_local(reader);
    read_all_batches(scan, error);
    if (!table_scan_check_error(scan, error))
        return false;
    *chunks = MOVE_POINTER(scan->chunks);
    *chunk_count = scan->chunk_count;
    return true;
}
