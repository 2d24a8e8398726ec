#include "batch_buffer.h"

bool batch_is_source_column(const struct executor_config *config, const struct column *column)
{
    return string_list_contains(&config->source_columns, column->quantity.name);
}

/* The tables share one array of columns, which belongs to `inputs`. */
static void create_tables(struct batch *batch, const struct executor_config *config)
{
    const struct table inputs = config->input_schema ? *config->input_schema : (struct table){};
    size_t column_count = inputs.column_count;
    for (size_t i = 0; i < config->output_count; i++)
        column_count += config->schemas[i].column_count;
    struct column *column = NEW(struct column, column_count);
    batch->outputs = NEW(struct table, config->output_count);
    for (size_t i = 0; i <= config->output_count; i++) {
        const struct table *schema = i ? &config->schemas[i - 1] : &inputs;
        *(i ? &batch->outputs[i - 1] : &batch->inputs) =
            (struct table){.column_count = schema->column_count, .columns = column};
        for (size_t c = 0; c < schema->column_count; c++)
            *column++ = schema->columns[c];
    }
}

/* Returns the offset after the column. */
static size_t map_column(struct column *column, size_t row_count, char *block, size_t offset)
{
    column->data = block ? block + offset : nullptr;
    return offset + batch_get_stride(row_count) * column_get_row_size(column);
}

static size_t map_outputs(struct batch *batch, const struct executor_config *config, bool is_source,
                          char *block, size_t offset)
{
    for (struct table *table = batch->outputs; table < batch->outputs + config->output_count;
         table++) {
        table->row_count = (size_t)batch->rows.count;
        for (size_t c = 0; c < table->column_count; c++)
            if (batch_is_source_column(config, &table->columns[c]) == is_source)
                offset = map_column(&table->columns[c], table->row_count, block, offset);
    }
    return offset;
}

void batch_buffer_map_rows(struct batch_buffer *buffer, const struct executor_config *config,
                           struct range rows, char *block)
{
    struct batch *batch = &buffer->batch;
    struct batch_layout *layout = &buffer->layout;
    if (!batch->outputs)
        create_tables(batch, config);
    batch->rows = rows;
    batch->inputs.row_count = (size_t)rows.count;
    size_t offset = 0;
    for (size_t c = 0; c < batch->inputs.column_count; c++)
        offset = map_column(&batch->inputs.columns[c], (size_t)rows.count, block, offset);
    layout->computed_offset = offset;
    layout->source_offset = map_outputs(batch, config, false, block, layout->computed_offset);
    layout->size = map_outputs(batch, config, true, block, layout->source_offset);
}

struct batch_layout batch_compute_layout(const struct executor_config *config, int64_t row_count)
{
    AUTO_CLEANUP(batch_buffer_free) struct batch_buffer buffer = {};
    batch_buffer_map_rows(&buffer, config, (struct range){0, row_count}, nullptr);
    return buffer.layout;
}

void batch_copy_table_rows(const struct table *destination, size_t destination_row,
                           const struct table *source, size_t source_row, size_t row_count)
{
    for (size_t c = 0; c < source->column_count; c++) {
        const size_t size = column_get_row_size(&source->columns[c]);
        memcpy((char *)destination->columns[c].data + destination_row * size,
               (char *)source->columns[c].data + source_row * size, row_count * size);
    }
}

void batch_copy_rows(struct batch *destination, const struct batch *source, size_t output_count)
{
    const size_t first_row = (size_t)(destination->rows.first - source->rows.first);
    const size_t row_count = (size_t)destination->rows.count;
    batch_copy_table_rows(&destination->inputs, 0, &source->inputs, first_row, row_count);
    for (size_t i = 0; i < output_count; i++)
        batch_copy_table_rows(&destination->outputs[i], 0, &source->outputs[i], first_row,
                              row_count);
}

void batch_buffer_free(struct batch_buffer *buffer)
{
    free(buffer->batch.inputs.columns);
    free(buffer->batch.outputs);
}
