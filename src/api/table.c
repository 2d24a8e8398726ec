#include "table.h"

#include "galmap/core/memory.h"
#include "galmap/core/string.h"

/* Indexed by enum galmap_type. */
static const struct {
    enum value_type value_type;
    enum memory_value_kind kind;
} types[] = {
    [GALMAP_FLOAT32] = {TYPE_FLOAT, MEMORY_FLOAT},
    [GALMAP_FLOAT64] = {TYPE_DOUBLE, MEMORY_FLOAT},
    [GALMAP_UINT8] = {TYPE_UINT8, MEMORY_UNSIGNED},
    [GALMAP_INT32] = {TYPE_INT32, MEMORY_SIGNED},
    [GALMAP_UINT32] = {TYPE_UINT32, MEMORY_UNSIGNED},
    [GALMAP_INT64] = {TYPE_INT64, MEMORY_SIGNED},
};

bool api_view_table(const struct galmap_table *table, struct memory_table *view,
                    struct error *error)
{
    struct memory_column *columns = NEW(struct memory_column, table->column_count);
    *view = (struct memory_table){(int64_t)table->row_count, table->column_count, columns};
    if (view->row_count < 0)
        return error_set(error, "row_count is %zu, which is above INT64_MAX", table->row_count);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct galmap_column *column = &table->columns[i];
        if (!column->name || (!column->data && table->row_count > 0) || column->width > 1 ||
            (size_t)column->type >= COUNT_OF(types))
            return error_set(error, "columns[%zu] needs a name, a type, data and a width of 1", i);
        columns[i] = (struct memory_column){column->name,
                                            column->unit,
                                            types[column->type].kind,
                                            type_get_size(types[column->type].value_type),
                                            column->stride,
                                            column->data};
    }
    return true;
}

void api_free_view(struct memory_table *view)
{
    free((void *)view->columns);
}

static enum galmap_type find_type(enum value_type value_type)
{
    for (size_t type = 0; type < COUNT_OF(types); type++)
        if (types[type].value_type == value_type)
            return (enum galmap_type)type;
    fatal("galmap.h has no type for %s", type_get_name(value_type));
}

struct galmap_table api_export_table(struct table *table)
{
    struct galmap_column *columns = NEW(struct galmap_column, table->column_count);
    for (size_t i = 0; i < table->column_count; i++) {
        struct column *column = &table->columns[i];
        const struct quantity *quantity = &column->quantity;
        columns[i] = (struct galmap_column){
            .name = string_format("%s", quantity->name),
            .unit =
                string_format("%s", quantity->unit_text ?: unit_get_info(quantity->unit)->symbol),
            .type = find_type(quantity->type),
            .width = column->width,
            .stride = column_get_row_size(column),
            .data = MOVE_POINTER(column->data),
        };
    }
    return (struct galmap_table){table->row_count, table->column_count, columns};
}

void galmap_table_free(struct galmap_table *table)
{
    for (size_t i = 0; i < table->column_count; i++) {
        free((char *)table->columns[i].name);
        free((char *)table->columns[i].unit);
        free(table->columns[i].data);
    }
    free(table->columns);
    *table = (struct galmap_table){};
}

void galmap_free_data(void *data)
{
    free(data);
}
