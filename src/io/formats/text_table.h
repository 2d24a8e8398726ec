/* Text tables are read in chunks of whole lines. Every function is local. */
#pragma once

#include "table_file.h"
#include "text_chunk.h"

/* One thread's last chunk. Initialise with {}, clear `lines` when the file changes, and free
 * `bytes`. */
struct text_buffer {
    char *bytes;
    const char *lines;
    size_t size;
    struct range chunk_bytes;
    bool is_last;
};

/* Parses a chunk, given its `first_row`, and counts its rows and lines up to the last selected row.
 * Thread-safe. On failure, its `line_count` is the number of the invalid line, and the message has
 * no location yet; or it is 0, and the error concerns no line. */
bool text_table_parse_chunk(const struct table_file *file, struct text_chunk *chunk,
                            const struct row_selection *selection, struct text_buffer *buffer,
                            struct error *error);

/* The line of a chunk, from 1, that contains its row `row`, from 0. */
int64_t text_table_find_line(const struct table_file *file, struct text_chunk chunk, int64_t row);
