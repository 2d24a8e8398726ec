#include "catalogue.h"

#include <math.h>
#include <string.h>

#include "galmap/core/range.h"

static const char *const point_source_names[POINT_SOURCE_KIND_COUNT] = {"chi2_star", "chi2_quasar"};

/* The results of this many rows stay in cache while each column is copied. */
constexpr int BLOCK_ROWS = 256;

static void add_estimate_columns(struct table *table, const struct quantity *quantity,
                                 int percentile_count)
{
    if (percentile_count > 1)
        table_add_suffixed_column(table, quantity, "p16", "16th percentile");
    table_add_column(table, quantity);
    if (percentile_count > 1)
        table_add_suffixed_column(table, quantity, "p84", "84th percentile");
}

struct table fit_create_catalogue_table(const struct fit_model *model,
                                        const uint8_t *cell_selection)
{
    const char *const leading_names[] = {"id", "flags", "cell", "chi2"};
    struct table table = {};
    for (size_t i = 0; i < COUNT_OF(leading_names); i++)
        table_add_column(&table, quantity_get(property_quantities, leading_names[i]));
    add_estimate_columns(&table, quantity_get(property_quantities, "redshift"),
                         model->percentile_count);
    for (int p = 0; p < model->map->properties.count; p++) {
        struct quantity quantity = som_properties_get_quantity(&model->map->properties, p);
        add_estimate_columns(&table, &quantity, model->percentile_count);
    }
    table_add_column(&table, quantity_get(property_quantities, "redshift_mode"));
    table_add_column(&table, quantity_get(property_quantities, "band_count"));
    for (int kind = 0; kind < POINT_SOURCE_KIND_COUNT; kind++)
        if (model->map->library.point_sources[kind].count > 0)
            table_add_column(&table, quantity_get(property_quantities, point_source_names[kind]));
    if (cell_selection)
        table_add_column(&table, quantity_get(property_quantities, "selected"));
    if (model->config.stores_redshift_pdfs)
        table_add_vector_column(&table, quantity_get(property_quantities, "redshift_probability"),
                                model->index->slice_count);
    return table;
}

static void add_result_column(struct fit_catalogue_columns *columns, const struct column *column,
                              size_t offset)
{
    columns->words[columns->result_column_count] = (uint8_t)(offset / sizeof(uint32_t));
    columns->result_columns[columns->result_column_count++] = column->data;
}

void fit_find_catalogue_columns(const struct map_fit *map_fit, const struct table *table,
                                struct fit_catalogue_columns *columns)
{
    const struct fit_model *model = map_fit->model;
    const size_t percentile_count = model->percentile_count;
    const struct column *column = table->columns + 1; /* after the ids */
    columns->result_column_count = 0;
    add_result_column(columns, column++, offsetof(struct fit_result, flags));
    add_result_column(columns, column++, offsetof(struct fit_result, cell));
    add_result_column(columns, column++, offsetof(struct fit_result, chi2));
    for (size_t q = 0; q < percentile_count; q++)
        add_result_column(columns, column++, offsetof(struct fit_result, redshift) + 4 * q);
    for (size_t v = 0; v < percentile_count * model->map->properties.count; v++)
        add_result_column(columns, column++, offsetof(struct fit_result, values) + 4 * v);
    add_result_column(columns, column++, offsetof(struct fit_result, redshift_mode));
    columns->band_counts = column++->data;
    for (size_t kind = 0; kind < POINT_SOURCE_KIND_COUNT; kind++)
        if (model->map->library.point_sources[kind].count > 0)
            add_result_column(columns, column++,
                              offsetof(struct fit_result, point_source_chi2) + 4 * kind);
    columns->selected = map_fit->cell_selection ? column++->data : nullptr;
    columns->redshift_pdfs = model->config.stores_redshift_pdfs ? column->data : nullptr;
}

static void copy_block(const struct fit_catalogue_columns *columns, const struct fit_batch *batch,
                       size_t first, size_t end)
{
    const size_t stride = batch->result_size;
    for (int c = 0; c < columns->result_column_count; c++) {
        const char *source = batch->results + sizeof(uint32_t) * columns->words[c];
        uint32_t *destination = columns->result_columns[c];
#pragma GCC unroll 8
        for (size_t row = first; row < end; row++)
            memcpy(destination + row, source + row * stride, sizeof *destination);
    }
    for (size_t row = first; row < end; row++)
        columns->band_counts[row] =
            (int32_t)fit_batch_get_record(batch, row)[FIT_RECORD_MEASURED_COUNT];
}

void fit_fill_catalogue_table(const struct map_fit *map_fit, const struct fit_batch *batch,
                              const struct table *table)
{
    const size_t row_count = batch->photometry->row_count,
                 slice_count = map_fit->index->slice_count;
    struct fit_catalogue_columns columns;
    fit_find_catalogue_columns(map_fit, table, &columns);
    for (size_t first = 0; first < row_count; first += BLOCK_ROWS)
        copy_block(&columns, batch, first, MIN(first + BLOCK_ROWS, row_count));
    for (size_t row = 0; columns.selected && row < row_count; row++) {
        const int32_t cell = fit_batch_get_result(batch, row)->cell;
        columns.selected[row] = cell >= 0 && map_fit->cell_selection[cell];
    }
    for (size_t row = 0; columns.redshift_pdfs && row < row_count; row++)
        for (size_t s = 0, offset = row * slice_count; s < slice_count; s++)
            columns.redshift_pdfs[offset + s] = fit_get_output_probability(
                fit_batch_get_result(batch, row), batch->redshift_pdfs + offset, s);
}
