/* The state that table_cursor.c, table_reader*.c and table_scan.c share. */
#pragma once

#include <pthread.h>

#include "formats/table_file.h"
#include "formats/text_table.h"

/* What every rank knows about one file. The ranges are relative to the whole table. */
struct file_summary {
    bool is_text, is_gzipped, has_columns;
    struct range rows;
    struct range extent; /* In bytes for text, and otherwise in rows. */
    struct range chunks; /* Indices into table_reader.chunks. */
    int64_t header_line_count, column_count;
    int64_t unit_count; /* The expected columns whose unit it states. */
    struct file_version version;
};

/* A file is open while a cursor uses it. */
struct shared_file {
    pthread_mutex_t mutex; /* Held to open and close the file, but not to read it. */
    struct table_file *file;
    int reference_count;
};

struct table_reader {
    const struct context *context;
    struct string_list paths;
    struct table_reader_options options; /* Owns its strings. */
    int64_t open_time;                   /* Seconds since the epoch. */
    struct file_summary *summaries;      /* One per path; nullptr until all are known. */
    struct shared_file *shared_files;    /* One per path. */
    struct text_chunk *chunks;           /* Of all text files; nullptr if is_scan_only. */
    struct table_cursor *cursors;        /* One per thread, for calls from the main thread. */
    int team_size;                       /* The cursors in use. */
    /* The first file that has columns, and the first that states the most units. Both stay open. */
    struct table_cursor *schema_cursor, *unit_cursor;
};

struct table_cursor {
    const struct table_reader *reader;
    struct table_file *file; /* nullptr, or the file `file_index`. */
    size_t file_index;
    /* The last requests, bound to `file`. Finding a name takes as long as parsing 10 kB. */
    struct cached_binding *bindings;
    struct bound_request *requests;
    size_t binding_count;
    struct scratch scratch, mask_scratch;
    struct text_buffer text;
};

/* The functions below are local. */

/* Frees the contents of a cursor. */
void table_cursor_clear(struct table_cursor *cursor);

/* Sets cursor->file, and opens the file unless another cursor has. */
bool table_cursor_select_file(struct table_cursor *cursor, size_t file_index, struct error *error);

/* Reads the chunk of text, or of rows in another format, into each request's data from element
 * chunk->first_row on, and sets its counts. Errors are as in text_table_parse_chunk. */
bool table_cursor_read_chunk(struct table_cursor *cursor, struct text_chunk *chunk,
                             const struct column_request *requests, size_t request_count,
                             struct error *error);

/* As table_cursor_read_rows, into each request's data from element `output_offset` on. */
bool table_cursor_read_rows_at(struct table_cursor *cursor, struct range rows,
                               const struct column_request *requests, size_t request_count,
                               int64_t output_offset, struct error *error);

/* Prefixes `error` with the file and line or row of the table's row `row`. Returns false. */
bool table_cursor_add_row_location(struct table_cursor *cursor, int64_t row, struct error *error);

/* Prefixes `error` with the file and a line number (text) or row number (other formats), both from
 * 1. Returns false. */
bool table_reader_add_error_location(const struct table_reader *reader, size_t file_index,
                                     int64_t number, struct error *error);

/* Runs tasks on the context's threads, each with its own cursor, and starts them in order. Returns
 * the index of the first that fails, whose error it sets, or else `task_count`. */
typedef bool table_task(struct table_cursor *cursor, size_t task_index, void *argument,
                        struct error *error);
size_t table_reader_run_tasks(struct table_reader *reader, size_t task_count, table_task *task,
                              void *argument, struct error *error);

/* Collective. Counts the rows and lines in this rank's part of all text files. The caller frees
 * *chunks. */
bool table_scan_count_chunks(struct table_reader *reader, struct text_chunk **chunks,
                             size_t *chunk_count, struct error *error);
