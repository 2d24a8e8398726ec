/* A caller's arrays, which the table reader reads in place of a file. They are borrowed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The path that refers to context->memory_table, in parameters and in messages. */
#define MEMORY_TABLE_PATH "<arrays>"

enum memory_value_kind {
    MEMORY_FLOAT,
    MEMORY_SIGNED,
    MEMORY_UNSIGNED,
};

struct memory_column {
    const char *name;
    const char *unit; /* as a file would state it, or nullptr */
    enum memory_value_kind kind;
    size_t value_size, stride; /* bytes; the stride is between rows */
    const void *data;
};

struct memory_table {
    int64_t row_count;
    size_t column_count;
    const struct memory_column *columns;
};

/* The bytes of its values. */
double memory_table_get_size(const struct memory_table *table);
