#include "galmap/core/selection.h"

#include "galmap/core/range.h"
#include "galmap/core/string.h"

static const char DIFFERENCE_OPERATOR[] = " - ";
constexpr size_t BLOCK_ROW_COUNT = 1024;

static const struct param range_params[] = {
    {"min", PARAM_DOUBLE, offsetof(struct value_range, min), "The lower bound, inclusive"},
    {"max", PARAM_DOUBLE, offsetof(struct value_range, max), "The upper bound, exclusive"},
    {},
};
const struct param_block value_range_block = {range_params, sizeof(struct value_range),
                                              .positional_count = 2};

bool value_range_check(const struct settings *settings, const struct value_range *range,
                       struct error *error)
{
    return !(range->min >= range->max) ||
           param_set_error(settings, range, error,
                           "the range [%g, %g] is empty; specify [min, max], where max is "
                           "exclusive",
                           range->min, range->max);
}

/* Returns a copy of [begin, end) without surrounding spaces. */
static char *copy_trimmed(const char *begin, const char *end)
{
    while (begin < end && *begin == ' ')
        begin++;
    while (end > begin && end[-1] == ' ')
        end--;
    return string_format("%.*s", (int)(end - begin), begin);
}

bool selection_add_conditions(struct selection *selection, const struct settings *settings,
                              const struct block_list *select, struct error *error)
{
    for (size_t i = 0; i < select->count; i++) {
        const struct value_range *range = (const struct value_range *)select->items + i;
        if (!value_range_check(settings, range, error))
            return false;
        if (isnan(range->min) && isnan(range->max))
            return param_set_error(settings, range, error, "has no bound; specify min or max");
        const char *key = select->names[i], *end = strchr(key, '\0');
        const char *separator = strstr(key, DIFFERENCE_OPERATOR);
        const struct selection_condition condition = {
            {copy_trimmed(key, separator ? separator : end),
             separator ? copy_trimmed(separator + strlen(DIFFERENCE_OPERATOR), end) : nullptr},
            range};
        RESIZE(selection->conditions, selection->condition_count + 1);
        selection->conditions[selection->condition_count++] = condition;
        for (int term = 0; term < 2 && condition.columns[term]; term++)
            string_list_add(&selection->column_names, condition.columns[term]);
    }
    return true;
}

void selection_free(struct selection *selection)
{
    for (size_t i = 0; i < selection->condition_count; i++) {
        free(selection->conditions[i].columns[0]);
        free(selection->conditions[i].columns[1]);
    }
    free(selection->conditions);
    string_list_free(&selection->column_names);
    *selection = (struct selection){};
}

void selection_mark_rows(const struct selection *selection, const struct table *table,
                         bool *is_selected)
{
    memset(is_selected, true, table->row_count);
    for (size_t c = 0; c < selection->condition_count; c++) {
        const struct selection_condition *condition = &selection->conditions[c];
        for (size_t first = 0; first < table->row_count; first += BLOCK_ROW_COUNT) {
            const size_t count = MIN(BLOCK_ROW_COUNT, table->row_count - first);
            double terms[2][BLOCK_ROW_COUNT] = {};
            for (int term = 0; term < 2 && condition->columns[term]; term++)
                column_copy_as_doubles(table_find_column(table, condition->columns[term]), first,
                                       count, terms[term]);
            for (size_t i = 0; i < count; i++)
                is_selected[first + i] &=
                    value_range_contains(*condition->range, terms[0][i] - terms[1][i]);
        }
    }
}

void selection_filter_rows(struct table *table, const bool *is_selected, int thread_count)
{
    size_t selected_count = 0;
    for (size_t row = 0; row < table->row_count; row++)
        selected_count += is_selected[row];
#pragma omp parallel for num_threads(thread_count) if (table->row_count > 10000)
    for (size_t i = 0; i < table->column_count; i++) {
        const size_t row_size = column_get_row_size(&table->columns[i]);
        char *data = table->columns[i].data;
        for (size_t row = 0, kept_count = 0; row < table->row_count; row++)
            if (is_selected[row] && kept_count++ != row)
                copy_value(data + (kept_count - 1) * row_size, data + row * row_size, row_size);
    }
    table_resize(table, selected_count);
}

void column_copy_as_doubles(const struct column *column, size_t first_row, size_t row_count,
                            double *values)
{
#define COPY_VALUES(type)                                                                          \
    for (size_t i = 0; i < row_count; i++)                                                         \
        values[i] = (double)((const type *)column->data)[first_row + i];                           \
    return
    switch (column->quantity.type) {
    case TYPE_FLOAT:
        COPY_VALUES(float);
    case TYPE_DOUBLE:
        COPY_VALUES(double);
    case TYPE_UINT8:
        COPY_VALUES(uint8_t);
    case TYPE_INT32:
        COPY_VALUES(int32_t);
    case TYPE_UINT32:
        COPY_VALUES(uint32_t);
    case TYPE_INT64:
        COPY_VALUES(int64_t);
    default:
        fatal("column '%s' is not numeric", column->quantity.name);
    }
}
