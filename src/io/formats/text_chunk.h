/* Parses the rows of a text table from memory. */
#pragma once

#include "table_file.h"
#include "text_line.h"

constexpr int TEXT_CHUNK_BYTES = 256 << 10; /* Stays in a core's cache from reading to parsing. */

/* The lines of a text file that start in the bytes [offset, offset + size), which are counted from
 * its first row. One thread parses them. */
struct text_chunk {
    int64_t file_index, offset, size;
    int64_t row_count, line_count;
    int64_t first_row, first_line; /* From 0. */
    bool is_last;                  /* The file ends within or before this chunk. */
};

/* Parses the selected rows of the whole lines in `text`, and adds to the chunk's row and line
 * counts up to the last of those rows. `error` must be clear. On failure, chunk->line_count is the
 * number of the invalid line. */
bool text_chunk_parse_rows(const struct table_file *file, const char *text, size_t size,
                           const struct text_layout *layout, const struct row_selection *selection,
                           struct text_chunk *chunk, struct error *error);
