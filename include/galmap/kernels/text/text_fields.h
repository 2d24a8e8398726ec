/* Locates the fields of a delimited line, 64 bytes at a time, and parses one column of a block of
 * rows at once. The delimiter ' ' denotes any run of blanks. Lines end with '\n'. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/kernels/isa.h"

constexpr int TEXT_BLOCK_ROW_COUNT = 64;
constexpr int TEXT_PADDING_BYTES = 128; /* Readable bytes that must follow the text. */
constexpr int TEXT_EXTRA_FIELD_COUNT = 64;

/* Stores in field_offsets[i * TEXT_BLOCK_ROW_COUNT] the offset of field i of the line at
 * text[*line_offset], for i < required_field_count, and moves *line_offset to the next line.
 * Ignores quoted delimiters. Returns the line's field count. `field_offsets` must have capacity for
 * TEXT_EXTRA_FIELD_COUNT more fields. */
KERNEL_DECLARE(size_t, text_find_fields,
               (const char *text, uint32_t *line_offset, char delimiter, uint32_t *field_offsets,
                size_t required_field_count));

enum text_precision {
    TEXT_PRECISION_FLOAT, /* The value rounds to the same float as the nearest double does. */
    TEXT_PRECISION_DOUBLE,
    TEXT_PRECISION_INTEGER,
};

/* Parses the field at text[field_offsets[i]] into values[i], for i < TEXT_BLOCK_ROW_COUNT. Accepts
 * only unpadded numbers such as -12.5 and 1.2e+10. Returns a mask with bit i set if field i was not
 * parsed. */
KERNEL_DECLARE(uint64_t, text_parse_fields,
               (const char *text, char delimiter, const uint32_t *field_offsets,
                enum text_precision precision, double *values));
