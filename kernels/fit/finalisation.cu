/* From the output of the searches to complete results. */
#include "batch_rows.cuh"
#include "simd/launch.cuh"

INLINE void copy_percentiles(const gpu_fit_batch &batch, const fit_row &row)
{
    const int count = batch.parameters.percentile_count * batch.parameters.property_count;
    if (batch.parameters.percentile_count > 1 && batch.matches[row.index].match.amplitude > 0)
        for (int i = 0; i < count; i++)
            row.result->values[i] = batch.percentiles[row.index * count + i];
}

static __global__ void finalise_fixed_rows(gpu_fit_batch batch)
{
    const size_t index = get_global_thread_index();
    if (index >= batch.row_count || batch.row_slices[index] < 0)
        return;
    const fit_row row = get_fit_row(batch, index);
    copy_percentiles(batch, row);
    fit_finalise_fixed_result(&batch.parameters, &row, batch.redshift[index],
                              batch.row_slices[index], batch.matches[index].match);
}

static __global__ void record_free_matches(gpu_fit_batch batch)
{
    const size_t position = get_global_thread_index(), slice_count = batch.parameters.grid.count;
    if (position >= *batch.free_rows.count)
        return;
    const fit_row row = get_fit_row(batch, batch.free_rows.indices[position]);
    const gpu_fit_match best = batch.matches[row.index];
    double *probabilities = batch.probabilities + row.index * slice_count;
    if (batch.parameters.percentile_count > 1 && best.match.amplitude > 0)
        for (size_t s = 0; s < slice_count; s++)
            probabilities[s] = batch.slice_weights[row.index * slice_count + s];
    fit_record_free_match(&batch.parameters, &row, best.slice, best.match, probabilities);
    if (batch.is_refined)
        batch.is_refined[row.index] = false;
}

int gpu_launch_free_match_recording(const gpu_fit_batch *batch, void *stream)
{
    return launch_kernel(record_free_matches, get_launch_config(batch->row_count, stream), *batch);
}

static __global__ void finalise_free_rows(gpu_fit_batch batch)
{
    const size_t position = get_global_thread_index(), slice_count = batch.parameters.grid.count;
    if (position >= *batch.free_rows.count)
        return;
    const fit_row row = get_fit_row(batch, batch.free_rows.indices[position]);
    const gpu_fit_match best = batch.matches[row.index];
    const double *probabilities = batch.probabilities + row.index * slice_count;
    if (row.result->cell < 0)
        return;
    if (is_refinable(batch, row.index) && !batch.is_refined[row.index]) {
        row.result->flags |= FIT_FLAG_UNCALIBRATED; /* the row is fitted again */
        return;
    }
    copy_percentiles(batch, row);
    if (is_refinable(batch, row.index))
        fit_record_refined_match(&batch.parameters, &row, best.slice, best.match, probabilities);
    fit_complete_free_result(&batch.parameters, &row, probabilities);
    for (size_t s = 0; batch.parameters.percentile_count > 1 && s < slice_count; s++)
        batch.slice_weights[row.index * slice_count + s] = (float)probabilities[s];
}

int gpu_launch_fit_finalisation(const gpu_fit_batch *batch, void *stream)
{
    const launch_config launch = get_launch_config(batch->row_count, stream);
    int status = batch->fixed_rows.indices ? launch_kernel(finalise_fixed_rows, launch, *batch) : 0;
    if (batch->free_rows.indices)
        status = status ?: launch_kernel(finalise_free_rows, launch, *batch);
    return status;
}

static __global__ void merge_uncalibrated_rows(gpu_fit_batch batch, gpu_fit_batch fallback)
{
    const size_t row = get_global_thread_index(), slice_count = batch.parameters.grid.count;
    if (row >= batch.row_count || !(get_result(batch, row)->flags & FIT_FLAG_UNCALIBRATED))
        return;
    fit_result *result = get_result(batch, row);
    fit_copy_uncalibrated_result(&batch.parameters, result, get_result(fallback, row));
    for (size_t i = row * slice_count; result->cell >= 0 && i < (row + 1) * slice_count; i++) {
        batch.probabilities[i] = fallback.probabilities[i];
        batch.slice_weights[i] = fallback.slice_weights[i];
    }
}

int gpu_launch_fit_merge(const gpu_fit_batch *batch, const gpu_fit_batch *fallback, void *stream)
{
    return launch_kernel(merge_uncalibrated_rows, get_launch_config(batch->row_count, stream),
                         *batch, *fallback);
}
