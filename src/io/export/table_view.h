/* One group of an HDF5 file, read as a table in batches. The rows are the elements of the group's
 * commonest dataset shape; further dimensions give vector columns. Every function is local. */
#pragma once

#include "../h5_internal.h"
#include "galmap/core/arrays.h"
#include "galmap/core/table.h"

/* Initialise with {}. */
struct table_view {
    /* Has no rows. A column is int64, float, double or text, and has its unit in unit_text. */
    struct table schema;
    int64_t row_count, batch_count;
    char *omitted_names; /* The datasets whose shapes do not match the rows, or nullptr. */
    struct view_source *source;
};

struct view_request {
    const char *path; /* Of the open file; borrowed. */
    const char *group;
    struct string_list names; /* Empty for every matching dataset. */
    /* A dataset with an extra leading axis, such as redshift, matches only if this is an index
     * along that axis rather than -1. */
    int64_t slice;
};

/* Close the view even if this fails. */
bool table_view_open(struct table_view *view, hid_t file, const struct view_request *request,
                     struct error *error);

struct range table_view_get_batch_rows(const struct table_view *view, int64_t batch_index);

/* Thread-safe. Reads one batch of the schema's column `column_index`. */
bool table_view_read_column(const struct table_view *view, int64_t batch_index, size_t column_index,
                            void *data, struct error *error);

/* Fails if the file was written to after it was opened. */
bool table_view_check_unchanged(const struct table_view *view, struct error *error);

void table_view_close(struct table_view *view);

/* Element `index` of a numeric column of a batch. */
static inline double table_view_get_value(const struct column *column, size_t index)
{
    if (column->quantity.type == TYPE_INT64)
        return (double)((const int64_t *)column->data)[index];
    return column->quantity.type == TYPE_FLOAT ? ((const float *)column->data)[index]
                                               : ((const double *)column->data)[index];
}
