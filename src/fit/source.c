#include "source.h"

#include "galmap/fit/operator.h"

static const char REFERENCE_REDSHIFT[] = "reference_redshift";

/* The reference redshifts are also an output column, but a GPU sees only the inputs. */
void fit_create_input_schema(struct fit_campaign *campaign)
{
    table_free(&campaign->input_schema);
    string_list_free(&campaign->source_columns);
    const struct table *raw_schema = photometry_get_raw_schema(campaign->reader);
    for (size_t c = 0; c < raw_schema->column_count; c++)
        table_add_column(&campaign->input_schema, &raw_schema->columns[c].quantity);
    const struct map_fit *first = &campaign->map_fits[0];
    const struct fit_config *config = &first->model->config;
    photometry_list_output_columns(campaign->reader, &campaign->source_columns);
    AUTO_CLEANUP(string_list_free) struct string_list reference_columns = {};
    comparison_list_output_columns(first->comparison, &reference_columns);
    string_list_add_all(&campaign->source_columns, &reference_columns);
    if ((config->keeps_redshift_pdfs || config->stores_redshift_pdfs) &&
        string_list_contains(&reference_columns, REFERENCE_REDSHIFT))
        table_add_column(&campaign->input_schema,
                         &table_find_column(&campaign->tables[0], REFERENCE_REDSHIFT)->quantity);
}

struct photometry_raw_columns fit_get_raw_columns(const struct batch *batch)
{
    return (struct photometry_raw_columns){batch->inputs.columns[0].data,
                                           batch_get_stride((size_t)batch->rows.count)};
}

float *fit_get_reference_redshifts(const struct batch *batch)
{
    return table_get_floats(&batch->inputs, REFERENCE_REDSHIFT);
}

struct source_cursor {
    const struct fit_campaign *campaign;
    struct photometry_cursor *photometry;
};

static void *create_cursor(const void *source)
{
    const struct fit_campaign *campaign = source;
    struct source_cursor *cursor = NEW(struct source_cursor, 1);
    *cursor = (struct source_cursor){campaign, photometry_cursor_new(campaign->reader)};
    return cursor;
}

static void copy_column(const struct table *destination, const struct table *source,
                        const char *name)
{
    const struct column *column = table_find_column(source, name);
    memcpy(table_find_column(destination, name)->data, column->data,
           source->row_count * column_get_row_size(column));
}

static bool read_batch(void *state, struct batch *batch, struct error *error)
{
    const struct source_cursor *cursor = state;
    const struct fit_campaign *campaign = cursor->campaign;
    struct table *first = &batch->outputs[0];
    if (!photometry_cursor_read_columns(cursor->photometry, batch->rows, fit_get_raw_columns(batch),
                                        first, error) ||
        !comparison_read_batch(campaign->map_fits[0].comparison, first, batch->rows.first, error))
        return false;
    for (size_t i = 1; i < campaign->map_count; i++)
        for (size_t c = 0; c < campaign->source_columns.count; c++)
            copy_column(&batch->outputs[i], first, campaign->source_columns.items[c]);
    if (fit_get_reference_redshifts(batch))
        copy_column(&batch->inputs, first, REFERENCE_REDSHIFT);
    return true;
}

static void free_cursor(void *state)
{
    struct source_cursor *cursor = state;
    photometry_cursor_free(cursor->photometry);
    free(cursor);
}

const struct batch_source fit_source = {create_cursor, read_batch, free_cursor};
