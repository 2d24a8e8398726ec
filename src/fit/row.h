/* One row of a prepared batch, as the kernels take it. */
#pragma once

#include "galmap/kernels/fit/finalisation.h"
#include "task.h"

/* The maximum number of hinges of one row. */
static inline size_t fit_get_hinge_capacity(const struct fit_model *model)
{
    return som_map_count_bands(model->map) * FIT_HINGES_PER_LIMIT;
}

/* The result borrows `hinges`, which needs FIT_HINGES_PER_LIMIT elements per upper limit. */
static inline struct fit_row fit_get_row(const struct fit_task *task, size_t row,
                                         struct fit_hinge *hinges)
{
    const float *record = fit_batch_get_record(task->batch, row);
    const float *flux = record + FIT_RECORD_FLUX, *weight = flux + task->model->index->bands.count;
    const struct fit_batch *batch = task->batch;
    float flux_unit = record[FIT_RECORD_FLUX_UNIT];
    int hinge_count = record[FIT_RECORD_LIMIT_COUNT] > 0
                          ? fit_compute_row_hinges(&batch->index_photometry, row, flux_unit, hinges)
                          : 0;
    struct fit_galaxy galaxy = {flux, weight, record[FIT_RECORD_SQUARED_NORM], hinge_count, hinges};
    galaxy.mass_scale =
        fit_compute_mass_scale(&task->model->parameters, flux_unit, batch->row_slices[row],
                               batch->photometry->redshift[row]);
    return (struct fit_row){row, record, galaxy, fit_batch_get_result(task->batch, row)};
}

/* As fit_apply_model_errors, for row `position` < FIT_MAX_GROUP_SIZE of a group. */
static inline struct fit_galaxy fit_get_slice_galaxy(const struct fit_task *task,
                                                     const struct fit_row *row,
                                                     const struct fit_bvh *bvh, int position)
{
    return fit_apply_model_errors(
        bvh, &row->galaxy, task->workspace->band_weights + (size_t)position * bvh->band_count);
}

/* Rows in slice order are scattered through the batch, so the hardware cannot prefetch them. */
static inline void fit_prefetch_row(const struct fit_batch *batch, size_t row)
{
    const float *record = fit_batch_get_record(batch, row);
    const char *result = (const char *)fit_batch_get_result(batch, row);
    for (size_t i = 0; i < batch->record_size + 15; i += 16)
        __builtin_prefetch(record + MIN(i, batch->record_size - 1));
    __builtin_prefetch(result, 1);
    __builtin_prefetch(result + batch->result_size - 1, 1);
    __builtin_prefetch(batch->photometry->redshift + row);
}
