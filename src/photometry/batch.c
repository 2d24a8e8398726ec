#include "galmap/photometry/batch.h"

#include "galmap/core/memory.h"
#include "galmap/io/id_column.h"

void photometry_batch_reserve_rows(struct photometry_batch *batch, size_t row_count,
                                   size_t band_count)
{
    /* An odd number of 64-byte cache lines, so that the bands map to different cache sets. */
    size_t stride = ((row_count / 16 + 1) | 1) * 16;
    if (stride > batch->stride) {
        photometry_batch_free(batch);
        batch->stride = stride;
        batch->id = NEW(int64_t, stride);
        batch->redshift = NEW(float, stride);
        batch->redshift_error = NEW(float, stride);
        batch->flux = NEW(float, stride * band_count);
        batch->flux_error = NEW(float, stride * band_count);
    }
    batch->row_count = row_count;
}

void photometry_compute_id_keys(const struct table *table, int64_t *keys)
{
    const struct column *ids = table_find_column(table, "id");
    if (ids->quantity.type == TYPE_TEXT)
        id_compute_keys(ids->data, ids->width, table->row_count, keys);
    else
        memcpy(keys, ids->data, table->row_count * sizeof *keys);
}

void photometry_batch_copy_columns(const struct photometry_batch *batch, struct table *table,
                                   size_t first_row)
{
    if (batch->row_count == 0)
        return;
    if (!table_find_column(&batch->carried, "id"))
        memcpy(table_get_int64s(table, "id") + first_row, batch->id,
               batch->row_count * sizeof *batch->id);
    for (size_t i = 0; i < batch->carried.column_count; i++) {
        const struct column *source = &batch->carried.columns[i];
        const struct column *destination = table_find_column(table, source->quantity.name);
        const size_t row_size = column_get_row_size(source);
        if (destination)
            memcpy((char *)destination->data + first_row * row_size, source->data,
                   batch->row_count * row_size);
    }
}

void photometry_batch_free(struct photometry_batch *batch)
{
    if (!batch)
        return;
    free(batch->id);
    free(batch->redshift);
    free(batch->redshift_error);
    free(batch->flux);
    free(batch->flux_error);
    table_free(&batch->carried);
    *batch = (struct photometry_batch){};
}
