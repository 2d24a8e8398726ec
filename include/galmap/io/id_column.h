/* A table's column of ids, which are integers or names. Each id has a 64-bit key. */
#pragma once

#include "galmap/io/table_reader.h"

struct id_column {
    struct table_reader *reader;
    const char *name;  /* nullptr if the ids are the row indices */
    size_t text_width; /* the bytes of the longest name; 0 if the ids are integers */
};

/* Collective. Sets column->text_width, with one pass over the column if it has text. Text that is
 * all integers gives 0, unless `is_text`. */
bool id_column_measure_width(struct id_column *column, bool is_text, struct error *error);

/* Local. The value of an integer that has no leading zero or exponent, or else a hash of the text,
 * which ends at a NUL or after `max_length` bytes. */
int64_t id_compute_key(const char *text, size_t max_length);

/* Local. The keys of `count` names of `text_width` bytes each. */
void id_compute_keys(const char *names, size_t text_width, size_t count, int64_t *keys);

/* Local. Reads the keys of `rows`. */
bool id_column_read_keys(struct id_column column, struct range rows, int64_t *keys,
                         struct error *error);
