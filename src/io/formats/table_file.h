/* One open file of a table, and the interface that each format implements. Every function is
 * local. An open file is shared by all threads. */
#pragma once

#include <sys/types.h>

#include "galmap/io/file_versions.h"
#include "galmap/io/table_reader.h"

constexpr int MAX_COLUMN_COUNT = 10000;
constexpr size_t VARIABLE_WIDTH = SIZE_MAX; /* A list in each row. */

struct file_column_info {
    enum value_type type; /* As in struct column_description. */
    size_t width;         /* Values per row. */
    char *unit;           /* nullptr unless the file states one. */
    char *null_text;      /* Text only: the column's own marker of a missing value, or nullptr. */
    bool has_fractions;   /* Text only: among the first rows. */
    char *defect; /* Why the column cannot be read, after "the column 'NAME' "; or nullptr. */
};

struct table_file {
    const struct context *context;
    const char *path;
    const struct table_format *format;
    int descriptor;              /* -1 for a memory table. */
    struct gzip_reader *gzip;    /* nullptr for a plain file. */
    struct file_version version; /* When it was opened. */
    int64_t status_change_seconds;

    struct string_list column_names;  /* Owns its strings. */
    struct file_column_info *columns; /* One per name. */
    int64_t row_count;                /* An estimate for text. */
    int64_t data_size;         /* Text only: bytes from the first row on; estimated if gzipped. */
    int64_t header_line_count; /* Text only: lines before the first row. */
    char *selection_note;      /* For the log: which of several tables are read; or nullptr. */
    void *state;               /* Private to the format. */
};

/* A request, resolved to a column of one file. `name[i]` has become a component. */
struct bound_request {
    struct column_request request;
    size_t column_index;
    bool has_mask; /* A boolean column marks the missing values. */
    size_t mask_column_index;
};

/* Row r goes to element r - rows.first of each request's data. */
struct row_selection {
    struct range rows;
    const struct bound_request *requests;
    size_t request_count;
    struct scratch *scratch; /* Of the calling thread. */
};

struct table_format {
    /* Sets the file's columns and row count. `close` is called even if it fails. */
    bool (*open)(struct table_file *file, const struct table_reader_options *options,
                 struct error *error);
    /* Thread-safe; ignores masks. nullptr for text, which is read in chunks (text_table.h). */
    bool (*read_rows)(const struct table_file *file, const struct row_selection *selection,
                      struct error *error);
    void (*close)(struct table_file *file); /* Optional. */
    bool is_text;
    bool has_column_streams; /* Even a few rows of a column are costly to read. */
    bool has_path_names;     /* A column also matches the last component of its name. */
};

extern const struct table_format text_table_format, fits_table_format, hdf5_table_format,
    parquet_table_format, memory_table_format;

/* Opens the descriptor, but no format. `path` is borrowed. Returns nullptr on failure. */
struct table_file *table_file_new(const struct context *context, const char *path,
                                  struct error *error);

/* Accepts nullptr. */
void table_file_close(struct table_file *file);
DEFINE_AUTO_RELEASE(struct table_file, table_file_close);

/* As file_read_bytes; decompresses a gzipped file. Thread-safe. */
ssize_t table_file_read_bytes(const struct table_file *file, int64_t offset, void *bytes,
                              size_t size, struct error *error);

/* Call after a read. If the file has changed since it was opened, replaces `error`, which would
 * describe only a symptom. Returns whether the file is unchanged. */
bool table_file_check_version(const struct table_file *file, struct error *error);

/* Takes ownership of `name`. The result, a column of doubles, is valid until the next call. */
struct file_column_info *table_file_add_column(struct table_file *file, char *name);
void table_file_clear_columns(struct table_file *file);

/* Sets the column's unit to [begin, end) without surrounding blanks, unless that is no unit. */
void file_column_set_unit(struct file_column_info *column, const char *begin, const char *end);

/* Whether [begin, end) equals `name`, ignoring case and treating spaces as underscores. */
bool is_equivalent_column_name(const char *begin, const char *end, const char *name);

/* The number, from 1, that `name` consists of; 0 if it is not a column number. */
size_t parse_column_number(const char *name);

/* The `[` of a name such as FLUX[2], or nullptr. */
const char *find_component_suffix(const char *name);

/* Resolves bound->request.name: a name, a column number, or either with a component suffix.
 * Returns the number of columns that match equally well, and binds the first of them. */
size_t table_file_match_request(const struct table_file *file, struct bound_request *bound);

/* The same for a name alone. */
size_t table_file_match_column(const struct table_file *file, const char *name,
                               size_t *column_index);

size_t table_file_count_expected_columns(const struct table_file *file,
                                         const struct table_reader_options *options);

/* Sets the error for a file that has none of the expected columns. Returns false. */
bool table_file_set_missing_columns_error(const struct table_file *file,
                                          const struct table_reader_options *options,
                                          struct error *error);

/* Sets the error for a file of an unsupported format. `command` converts the file whose path is
 * appended to it. Returns false. */
bool table_file_set_format_error(const struct table_file *file, const char *format_name,
                                 const char *command, struct error *error);

/* Checks that a column of `width` values per row has the requested scalar or component. */
bool table_file_check_width(const struct table_file *file, const struct column_request *request,
                            size_t width, struct error *error);

/* The bytes of one row of the request's data. */
static inline size_t column_request_get_size(const struct column_request *request)
{
    return request->type == TYPE_TEXT ? request->text_width : type_get_size(request->type);
}
