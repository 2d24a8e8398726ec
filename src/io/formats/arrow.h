/* A C interface to Apache Arrow's Parquet reader. The columns are the leaves of the schema, named
 * by their dotted paths; a list has its own name. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "stored_type.h"

struct arrow_file;

/* Written only on failure. */
struct arrow_error {
    char message[1024];
};

struct arrow_column {
    const char *name;
    const char *unit; /* Empty unless the field's metadata state one. */
    struct stored_type type;
    bool is_list;
};

/* Consecutive decoded rows of one column, each of `width` elements. */
struct arrow_block {
    int64_t first_row, row_count;
    size_t width, element_size;
    const void *bytes;
    const bool *is_null; /* One per element; a null pointer if there is no null. */
    void *owner;
};

enum arrow_status {
    ARROW_SUCCEEDED,
    ARROW_BUSY,
    ARROW_FAILED
};

/* Strings are truncated to `max_string_size` bytes. Returns a null pointer on failure. */
struct arrow_file *arrow_open_file(const char *path, size_t max_string_size,
                                   struct arrow_error *error);

/* Accepts a null pointer. */
void arrow_close_file(struct arrow_file *file);

/* The file owns the results. */
int64_t arrow_get_row_count(const struct arrow_file *file);
size_t arrow_get_column_count(const struct arrow_file *file);
struct arrow_column arrow_get_column(const struct arrow_file *file, size_t column_index);

/* A value of the file's key-value metadata, or a null pointer. */
const char *arrow_get_metadata(const struct arrow_file *file, const char *key);

/* Gives the block that contains `row`. Thread-safe. A column chunk can be decoded only in order, so
 * blocks within `window_row_count` rows of `row` are cached for other threads. Unless `may_wait`,
 * returns ARROW_BUSY if another thread is decoding the chunk. */
enum arrow_status arrow_acquire_block(struct arrow_file *file, size_t column_index, int64_t row,
                                      int64_t window_row_count, bool may_wait,
                                      struct arrow_block *block, struct arrow_error *error);
void arrow_release_block(struct arrow_block *block);
