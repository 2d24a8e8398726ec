#include "carry.h"

#include "galmap/core/log.h"
#include "galmap/core/string.h"

/* A double represents every integer of this many digits. */
constexpr size_t MAX_EXACT_DIGIT_COUNT = 15;

static void add_column(struct carried_columns *carried, const char *input_name,
                       const struct quantity *quantity, size_t width)
{
    RESIZE(carried->input_names, carried->schema.column_count + 1);
    carried->input_names[carried->schema.column_count] = input_name;
    table_add_vector_column(&carried->schema, quantity, width);
}

void photometry_carry_ids(struct carried_columns *carried, struct id_column ids)
{
    struct quantity quantity = *quantity_get(property_quantities, "id");
    quantity.type = TYPE_TEXT;
    if (ids.text_width > 0)
        add_column(carried, ids.name, &quantity, ids.text_width);
}

/* Collective. Selects a type and a width that preserve every value of the column `name`. */
static bool select_type(struct table_reader *reader, const char *name, enum value_type *type,
                        size_t *width, struct error *error)
{
    *width = 1;
    if (*type == TYPE_UINT8)
        *type = TYPE_FLOAT; /* for NaN where the value is null */
    if (*type == TYPE_FLOAT || *type == TYPE_DOUBLE)
        return true;
    struct text_profile profile;
    if (!table_reader_measure_text(reader, name, &profile, error))
        return false;
    /* A column that starts with integers may have nulls or fractions. */
    if (*type == TYPE_INT64 && profile.word_count > 0)
        *type = profile.width <= MAX_EXACT_DIGIT_COUNT ? TYPE_DOUBLE : TYPE_TEXT;
    if (*type == TYPE_TEXT)
        *width = profile.width;
    return true;
}

static bool has_column(const struct table *tables, size_t table_count, const char *name)
{
    for (size_t i = 0; i < table_count; i++)
        if (table_find_column(&tables[i], name))
            return true;
    return false;
}

bool photometry_carry_columns(const struct context *context,
                              const struct photometry_options *options, struct table_reader *reader,
                              const struct table *output_tables, size_t table_count,
                              struct carried_columns *carried, struct error *error)
{
    for (size_t i = 0; i < options->carried_columns.count; i++) {
        const char *input_name = options->carried_columns.items[i];
        char *name = string_make_column_name("", input_name);
        while (has_column(output_tables, table_count, name) ||
               table_find_column(&carried->schema, name)) {
            AUTO_FREE char *used_name = name;
            name = string_make_column_name("input_", used_name);
        }
        AUTO_FREE char *output_name = name;
        if (strcmp(output_name, input_name) != 0)
            log_info(context, "the carried column %s is named %s in the output", input_name,
                     output_name);
        const struct column_description description =
            table_reader_describe_column(reader, input_name);
        struct quantity quantity = {output_name, description.type, UNIT_NONE,
                                    "As in the photometric catalogue",
                                    options->ignores_file_units ? nullptr : description.unit};
        size_t width;
        if (!select_type(reader, input_name, &quantity.type, &width, error))
            return false;
        add_column(carried, input_name, &quantity, width);
    }
    return true;
}

void photometry_reserve_carried_columns(const struct carried_columns *carried, struct table *table,
                                        size_t row_count)
{
    const struct table *schema = &carried->schema;
    for (size_t i = table->column_count; i < schema->column_count; i++)
        table_add_vector_column(table, &schema->columns[i].quantity, schema->columns[i].width);
    table_resize(table, row_count);
}

struct column_request *photometry_request_carried_columns(const struct carried_columns *carried,
                                                          const struct table *table,
                                                          struct column_request *requests)
{
    const struct table *schema = &carried->schema;
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = table_find_column(table, schema->columns[i].quantity.name);
        *requests++ = (struct column_request){carried->input_names[i], column->quantity.type,
                                              column->data, .text_width = column->width};
    }
    return requests;
}

void photometry_carried_columns_free(struct carried_columns *carried)
{
    table_free(&carried->schema);
    free(carried->input_names);
}
