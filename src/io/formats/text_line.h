/* The syntax of one line of a text table in memory. Every line ends with '\n', and
 * TEXT_PADDING_BYTES readable bytes follow the last. */
#pragma once

#include <string.h>

#include "field_value.h"
#include "galmap/kernels/text/text_fields.h"

struct text_layout {
    char delimiter; /* ' ' denotes any run of blanks. */
    size_t column_count;
    size_t header_size; /* The bytes before the first row. */
    int64_t header_line_count;
    /* Fixed-width columns: the offset in a line of the blank before each column but the first.
     * Otherwise nullptr. */
    size_t *separator_offsets;
};

static inline bool text_is_blank(char character)
{
    return character == ' ' || (character >= '\t' && character <= '\r' && character != '\n');
}

static inline bool text_is_field_end(char character, char delimiter)
{
    return character == delimiter || character == '\n' ||
           (delimiter == ' ' && text_is_blank(character));
}

/* The general case of text_line_is_row. */
bool text_line_has_data(const char *line);

/* False for a comment, and for a line of only blanks and delimiters. */
static inline bool text_line_is_row(const char *line)
{
    return (*line >= '-' && *line <= '9') || text_line_has_data(line);
}

/* The start of the next line. */
static inline const char *text_line_skip(const char *line)
{
    return (const char *)rawmemchr(line, '\n') + 1;
}

/* Makes the rows among `size` bytes of whole lines delimited, if the layout has fixed widths. */
void text_line_insert_delimiters(const struct text_layout *layout, char *lines, size_t size);

size_t text_line_count_fields(enum isa isa, const char *line, char delimiter);

/* `start` is the start of a line, or a result of text_line_skip_field. */
struct text_field text_line_get_field(const char *start, char delimiter);
const char *text_line_skip_field(const char *start, char delimiter);
