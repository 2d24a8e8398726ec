#include "sample.h"

constexpr int READ_BATCH_ROWS = 1 << 16;

static bool is_usable_row(const struct fit_model *model, const struct sample_selection *selection,
                          const struct photometry_batch *batch, size_t row)
{
    int64_t detection_count = 0;
    for (size_t b = 0, i = row; b < selection->band_count; b++, i += batch->stride)
        detection_count +=
            batch->flux_error[i] > 0 && batch->flux[i] > selection->min_snr * batch->flux_error[i];
    return detection_count >= model->config.min_band_count &&
           batch->redshift[row] >= model->min_redshift &&
           batch->redshift[row] <= model->max_redshift;
}

static void append_row(struct photometry_batch *sample, const struct photometry_batch *batch,
                       size_t row, size_t band_count)
{
    for (size_t b = 0; b < band_count; b++) {
        size_t destination = b * sample->stride + sample->row_count;
        sample->flux[destination] = batch->flux[b * batch->stride + row];
        sample->flux_error[destination] = batch->flux_error[b * batch->stride + row];
    }
    sample->id[sample->row_count] = batch->id[row];
    sample->redshift[sample->row_count++] = batch->redshift[row];
}

bool calibration_read_sample(const struct fit_model *model, struct photometry_reader *reader,
                             const struct sample_selection *selection,
                             struct photometry_batch *sample, size_t *usable_count,
                             struct error *error)
{
    size_t capacity = selection->max_row_count, count = 0;
    *sample = (struct photometry_batch){
        .stride = capacity,
        .id = NEW(int64_t, capacity),
        .redshift = NEW(float, capacity),
        .flux = NEW_ZEROED(float, selection->band_count * capacity),
        .flux_error = NEW_ZEROED(float, selection->band_count * capacity),
    };
    AUTO_CLEANUP(photometry_batch_free) struct photometry_batch batch = {};
    int64_t row_count = photometry_get_row_count(reader);
    for (int64_t first = 0; first < row_count && (usable_count || sample->row_count < capacity);
         first += READ_BATCH_ROWS) {
        struct range rows = {first, MIN(READ_BATCH_ROWS, row_count - first)};
        if (!photometry_read_batch(reader, rows, &batch, error))
            return false;
        for (size_t row = 0; row < batch.row_count; row++)
            if (is_usable_row(model, selection, &batch, row) && count++ % selection->stride == 0 &&
                sample->row_count < capacity)
                append_row(sample, &batch, row, selection->band_count);
    }
    if (usable_count)
        *usable_count = count;
    return true;
}
