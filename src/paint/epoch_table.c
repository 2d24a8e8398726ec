#include "epoch_table.h"

#include "galmap/paint/epoch.h"
#include "painter_table.h"
#include "sample.h"

static void scatter_rows(const struct table *source, const bool *is_selected,
                         const struct table *destination)
{
    for (size_t c = 0; c < source->column_count; c++) {
        const size_t size = column_get_row_size(&source->columns[c]);
        const char *values = source->columns[c].data;
        for (size_t row = 0, index = 0; row < destination->row_count; row++)
            if (is_selected[row])
                copy_value((char *)destination->columns[c].data + row * size,
                           values + index++ * size, size);
    }
}

struct table epoch_predict_table(const struct context *context, struct paint_model *model,
                                 const struct painter_options *options, const struct table *halos)
{
    if (model->snapshots.count == 0)
        return painter_predict_table(context, model, options, halos);
    struct table galaxies = {.row_count = halos->row_count};
    for (size_t s = 0; s < model->snapshots.count; s++) {
        const double redshift = model->snapshots.redshifts[s];
        AUTO_FREE bool *is_selected = paint_mark_snapshot_rows(halos, redshift);
        AUTO_CLEANUP(table_free) struct table rows = sample_copy_rows(context, halos, is_selected);
        if (s > 0 && rows.row_count == 0)
            continue;
        AUTO_RELEASE(paint_epoch_free)
        struct paint_epoch *epoch = paint_epoch_new(context, model, redshift);
        AUTO_CLEANUP(table_free)
        struct table painted = painter_predict_table(context, &epoch->model, options, &rows);
        for (size_t c = galaxies.column_count; c < painted.column_count; c++)
            table_add_column(&galaxies, &painted.columns[c].quantity);
        scatter_rows(&painted, is_selected, &galaxies);
    }
    return galaxies;
}
