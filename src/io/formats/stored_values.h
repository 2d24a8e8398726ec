/* Converts the values of a binary format, as they are stored, to the type of a request. */
#pragma once

#include "stored_type.h"
#include "table_file.h"

/* One column of consecutive rows in memory. */
struct stored_values {
    const struct stored_type *type;
    const void *bytes;   /* The first element of the first row. */
    size_t stride;       /* Bytes between rows. */
    struct range rows;   /* Within the file. */
    const bool *is_null; /* One per element, without gaps; nullptr if there is no null. */
};

/* As in struct column_description. */
enum value_type stored_type_get_value_type(const struct stored_type *type);

/* Whether the stored bytes are already values of `value_type`. */
bool stored_type_is_native(const struct stored_type *type, enum value_type value_type);

/* Fills values->rows of the selection's request `request_index`. */
bool stored_values_decode(const struct table_file *file, const struct stored_values *values,
                          const struct row_selection *selection, size_t request_index,
                          struct error *error);

/* Prefixes `error` with the file and its row `row`, from 0. Returns false. */
bool stored_values_add_error_location(const struct table_file *file, int64_t row,
                                      struct error *error);
