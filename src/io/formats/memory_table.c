/* The table format of a caller's arrays. */
#include "galmap/io/memory_table.h"

#include "galmap/core/string.h"
#include "stored_values.h"

/* The columns of a row-major matrix share cache lines, so they are decoded block by block. */
constexpr int64_t BLOCK_ROW_COUNT = 2048;

double memory_table_get_size(const struct memory_table *table)
{
    size_t row_size = 0;
    for (size_t i = 0; i < table->column_count; i++)
        row_size += table->columns[i].value_size;
    return (double)row_size * (double)table->row_count;
}

static struct stored_type get_stored_type(const struct memory_column *column)
{
    static const enum stored_kind kinds[] = {[MEMORY_FLOAT] = STORED_FLOAT,
                                             [MEMORY_SIGNED] = STORED_SIGNED,
                                             [MEMORY_UNSIGNED] = STORED_UNSIGNED};
    return (struct stored_type){kinds[column->kind], column->value_size};
}

static bool open_memory_table(struct table_file *file, const struct table_reader_options *options,
                              struct error *error)
{
    const struct memory_table *table = file->context->memory_table;
    file->row_count = table->row_count;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct memory_column *column = &table->columns[i];
        const struct stored_type type = get_stored_type(column);
        struct file_column_info *info =
            table_file_add_column(file, string_format("%s", column->name));
        info->type = stored_type_get_value_type(&type);
        if (column->unit)
            file_column_set_unit(info, column->unit, strchr(column->unit, '\0'));
    }
    return table_file_count_expected_columns(file, options) > 0 ||
           table_file_set_missing_columns_error(file, options, error);
}

static bool read_memory_rows(const struct table_file *file, const struct row_selection *selection,
                             struct error *error)
{
    const int64_t end_row = selection->rows.first + selection->rows.count;
    for (int64_t row = selection->rows.first; row < end_row; row += BLOCK_ROW_COUNT)
        for (size_t i = 0; i < selection->request_count; i++) {
            const struct memory_column *column =
                &file->context->memory_table->columns[selection->requests[i].column_index];
            const struct stored_type type = get_stored_type(column);
            const struct stored_values values = {&type,
                                                 (const char *)column->data + row * column->stride,
                                                 column->stride,
                                                 {row, MIN(end_row - row, BLOCK_ROW_COUNT)}};
            if (!stored_values_decode(file, &values, selection, i, error))
                return false;
        }
    return true;
}

const struct table_format memory_table_format = {open_memory_table, read_memory_rows};
