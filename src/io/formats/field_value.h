/* Converts a value that is stored as text: a field of a text table, or a binary format's string. */
#pragma once

#include "table_file.h"

/* Without its surrounding blanks and quotes. */
struct text_field {
    const char *begin, *end;
};

/* Whether the field is empty, a usual marker such as NA, or `null_text`, which may be nullptr. */
bool field_is_missing(struct text_field field, const char *null_text);

/* Accepts true, false, T and F in any case. */
bool field_parse_boolean(struct text_field field, bool *value);

/* Each stores element `index` of request->data. A message has no location yet. */
bool field_store_value(struct text_field field, const struct file_column_info *column,
                       const struct column_request *request, size_t index, struct error *error);

/* NaN or an empty string; an error if the request is for integers. */
bool field_store_null(const struct column_request *request, size_t index, struct error *error);

static inline void field_store_double(const struct column_request *request, size_t index,
                                      double value)
{
    if (request->type == TYPE_FLOAT)
        ((float *)request->data)[index] = (float)value;
    else
        ((double *)request->data)[index] = value;
}
