#include "galmap/core/table.h"

#include <string.h>

#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/core/string.h"

void *table_add_vector_column(struct table *table, const struct quantity *quantity, size_t width)
{
    if (table_find_column(table, quantity->name))
        fatal("the column '%s' was added twice", quantity->name);
    struct column column = {*quantity, width};
    column.quantity.name = string_format("%s", quantity->name);
    column.quantity.description =
        string_format("%s", quantity->description ? quantity->description : "");
    if (quantity->unit_text)
        column.quantity.unit_text = string_format("%s", quantity->unit_text);
    column.data = memory_new(MAX(table->row_count, table->capacity), column_get_row_size(&column));
    RESIZE(table->columns, table->column_count + 1);
    table->columns[table->column_count++] = column;
    return column.data;
}

void *table_add_column(struct table *table, const struct quantity *quantity)
{
    return table_add_vector_column(table, quantity, 1);
}

void *table_add_suffixed_column(struct table *table, const struct quantity *quantity,
                                const char *suffix, const char *detail)
{
    AUTO_FREE char *prefix = string_format("%s_", quantity->name);
    char *name = string_make_column_name(prefix, suffix);
    char *description = string_format("%s: %s", quantity->description, detail);
    void *data = table_add_column(table, &(struct quantity){name, quantity->type, quantity->unit,
                                                            description, quantity->unit_text});
    free(name);
    free(description);
    return data;
}

struct column *table_find_column(const struct table *table, const char *name)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (!strcmp(table->columns[i].quantity.name, name))
            return &table->columns[i];
    return nullptr;
}

static void *get_column_data(const struct table *table, const char *name, enum value_type type)
{
    const struct column *column = table_find_column(table, name);
    if (column && column->quantity.type != type)
        fatal("column '%s' has type %s, but %s was requested", name,
              type_get_name(column->quantity.type), type_get_name(type));
    return column ? column->data : nullptr;
}

float *table_get_floats(const struct table *table, const char *name)
{
    return get_column_data(table, name, TYPE_FLOAT);
}

double *table_get_doubles(const struct table *table, const char *name)
{
    return get_column_data(table, name, TYPE_DOUBLE);
}

int64_t *table_get_int64s(const struct table *table, const char *name)
{
    return get_column_data(table, name, TYPE_INT64);
}

static void column_free(struct column *column)
{
    free((char *)column->quantity.name);
    free((char *)column->quantity.description);
    free((char *)column->quantity.unit_text);
    free(column->data);
}

void table_remove_column(struct table *table, const char *name)
{
    struct column *column = table_find_column(table, name);
    if (!column)
        return;
    column_free(column);
    memmove(column, column + 1, (table->columns + --table->column_count - column) * sizeof *column);
}

void table_resize(struct table *table, size_t row_count)
{
    table->capacity = MAX(table->capacity, table->row_count);
    table->row_count = row_count;
    if (row_count <= table->capacity)
        return;
    /* Geometric growth keeps repeated appends linear; untouched pages use no memory. */
    table->capacity = MAX(row_count, table->capacity + table->capacity / 2);
    for (struct column *c = table->columns; c < table->columns + table->column_count; c++)
        c->data = memory_resize(c->data, table->capacity, column_get_row_size(c));
}

static void select_column_rows(struct column *column, const size_t *indices, size_t row_count,
                               int thread_count)
{
    size_t size = column_get_row_size(column);
    const char *source = column->data;
    char *destination = memory_new(row_count, size);
#pragma omp parallel for num_threads(thread_count) if (row_count > 10000)
    for (size_t i = 0; i < row_count; i++)
        copy_value(destination + i * size, source + indices[i] * size, size);
    free(column->data);
    column->data = destination;
}

void table_select_rows(struct table *table, const size_t *indices, size_t row_count,
                       int thread_count)
{
    for (size_t i = 0; i < table->column_count; i++)
        select_column_rows(&table->columns[i], indices, row_count, thread_count);
    table->row_count = table->capacity = row_count;
}

void table_free(struct table *table)
{
    for (size_t i = 0; i < table->column_count; i++)
        column_free(&table->columns[i]);
    free(table->columns);
    *table = (struct table){};
}
