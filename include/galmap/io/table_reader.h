/* Reads columns from tables in text (plain or gzipped), FITS, HDF5 or Parquet.
 *
 * Several files form one table, whose rows are numbered from 0 in the order of the paths. Any rank
 * can read any row range; sequential access is fastest. If rows are read once and need no indices,
 * table_scan.h saves a pass over text. Column names match exactly, or else case-insensitively.
 *
 * A name may also be a column's number, from 1, and `name[i]` is element i of a vector column.
 * Booleans are 0 and 1. A null or masked value is NaN or an empty text, and an error if integers
 * are requested. A file that changes while it is open is an error. doc/tables.md has the formats.
 */
#pragma once

#include "galmap/core/arrays.h"
#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/core/table.h"

struct table_reader_options {
    /* Column names that identify a text file's header. Every file must have at least one. */
    const char *const *expected_names;
    size_t expected_name_count;
    /* HDF5: the group to search; nullptr for the whole file. */
    const char *group;
    /* HDF5: a file with none of the expected names has no rows, like an empty Subfind chunk. */
    bool allow_empty;
    /* Do not count the rows of text. Row counts are then estimates, and only a scan can read. */
    bool is_scan_only;
    /* FITS: a table's number or EXTNAME, or "all"; nullptr to select by the expected names. */
    const char *hdu;
    /* Read the first of several columns with one name, instead of rejecting the request. */
    bool allows_repeated_names;
};

constexpr size_t MAX_TEXT_WIDTH = 255; /* bytes */

/* One column to read. */
struct column_request {
    const char *name;
    enum value_type type; /* TYPE_FLOAT, TYPE_DOUBLE, TYPE_TEXT, or TYPE_INT64, which is exact. */
    void *data;           /* The destination, with one element per row. */
    bool is_component;    /* The column has several values per row; read only `component`. */
    size_t component;
    size_t
        text_width; /* TYPE_TEXT: the bytes of a NUL-padded element. A longer text is an error. */
};

struct column_description {
    /* TYPE_FLOAT, TYPE_DOUBLE, TYPE_INT64, TYPE_TEXT, or TYPE_UINT8 for booleans. For a text file,
     * it is inferred from the first rows. */
    enum value_type type;
    const char *unit; /* As the files state it, or nullptr. The reader owns it. */
};

struct table_reader;

/* Collective. Unless options->is_scan_only, the ranks count the rows of text files in one pass.
 * The paths are borrowed; the options are copied. Returns nullptr on failure. */
struct table_reader *table_reader_open(const struct context *context,
                                       const struct string_list *paths,
                                       const struct table_reader_options *options,
                                       struct error *error);

struct text_profile {
    size_t width;              /* The bytes of the longest value; at least 1. */
    int64_t word_count;        /* Values that are not 64-bit integers. */
    int64_t first_word_row;    /* -1 if there is none. */
    int64_t first_missing_row; /* -1 if no value is missing. */
};

/* Collective. Reads a whole column as text. */
bool table_reader_measure_text(struct table_reader *reader, const char *name,
                               struct text_profile *profile, struct error *error);

/* The functions below are local. Those that take a mutable reader are for one thread at a time. */

/* Accepts nullptr. */
void table_reader_close(struct table_reader *reader);
DEFINE_AUTO_RELEASE(struct table_reader, table_reader_close);

int64_t table_reader_get_row_count(const struct table_reader *reader);

/* The rows of the table that are in one file. */
struct range table_reader_get_file_rows(const struct table_reader *reader, size_t file_index);

/* These describe the first file that has columns, and give the same result on every rank. */
bool table_reader_has_column(const struct table_reader *reader, const char *name);
const struct string_list *table_reader_get_column_names(const struct table_reader *reader);
struct column_description table_reader_describe_column(const struct table_reader *reader,
                                                       const char *name);

/* Fills each request's data, on context->thread_count threads. A missing column is
 * an error that names the closest match, even if rows.count is 0. */
bool table_reader_read_rows(struct table_reader *reader, struct range rows,
                            const struct column_request *requests, size_t request_count,
                            struct error *error);

/* As error_set, with the prefix "FILE:LINE: " or "FILE, row N: " of `row`. Returns false. */
PRINTF_LIKE(4, 5)
bool table_reader_set_row_error(struct table_reader *reader, int64_t row, struct error *error,
                                const char *format, ...);

/* One thread's access to a table. Cursors read concurrently, and start no threads. They may
 * take h5_lock, so a thread that waits for one must not hold it. Reading is
 * fastest if the threads claim their row ranges in ascending order. */
struct table_cursor;

struct table_cursor *table_cursor_new(const struct table_reader *reader);

/* Call before the reader is closed. Accepts nullptr. */
void table_cursor_free(struct table_cursor *cursor);
DEFINE_AUTO_RELEASE(struct table_cursor, table_cursor_free);

/* As table_reader_read_rows. */
bool table_cursor_read_rows(struct table_cursor *cursor, struct range rows,
                            const struct column_request *requests, size_t request_count,
                            struct error *error);
