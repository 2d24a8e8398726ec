/* Named, typed columns of equal length: the type that carries data through every stage. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "galmap/core/quantity.h"

struct column {
    struct quantity quantity; /* its strings belong to the table */
    size_t width;             /* consecutive values in each row; usually 1 */
    void *data;
};

/* Initialise with {.row_count = n}. */
struct table {
    size_t row_count;
    size_t column_count;
    struct column *columns;
    size_t capacity; /* allocated rows, if more than row_count */
};

/* Each adds a column and returns its uninitialised data, which are valid until the table grows. */
void *table_add_column(struct table *table, const struct quantity *quantity);
void *table_add_vector_column(struct table *table, const struct quantity *quantity, size_t width);

/* Adds the column "<name>_<suffix>", with the description "<description>: <detail>". */
void *table_add_suffixed_column(struct table *table, const struct quantity *quantity,
                                const char *suffix, const char *detail);

/* Returns nullptr if absent. The pointer is valid until a column is added or removed. */
struct column *table_find_column(const struct table *table, const char *name);

/* A column's data, or nullptr if absent. Requesting the wrong type is a bug. */
float *table_get_floats(const struct table *table, const char *name);
double *table_get_doubles(const struct table *table, const char *name);
int64_t *table_get_int64s(const struct table *table, const char *name);

/* Frees a column, if it is present. */
void table_remove_column(struct table *table, const char *name);

/* Sets row_count and preserves the values. Shrinking does not reallocate. */
void table_resize(struct table *table, size_t row_count);

/* Replaces the rows by rows indices[0], ..., indices[row_count - 1], one column at a time. */
void table_select_rows(struct table *table, const size_t *indices, size_t row_count,
                       int thread_count);

void table_free(struct table *table);

static inline size_t column_get_row_size(const struct column *column)
{
    return column->width * type_get_size(column->quantity.type);
}

/* As memcpy, but a single move for the sizes 4 and 8. */
static inline void copy_value(void *destination, const void *source, size_t size)
{
    if (size == sizeof(float))
        memcpy(destination, source, sizeof(float));
    else if (size == sizeof(double))
        memcpy(destination, source, sizeof(double));
    else
        memcpy(destination, source, size);
}
