/* From complete results to the catalogue's columns and the accumulators. */
#include "batch_rows.cuh"
#include "simd/launch.cuh"

INLINE void write_row(const gpu_fit_batch &batch, const gpu_fit_output &output, size_t row)
{
    const fit_parameters *parameters = &batch.parameters;
    const fit_catalogue_columns &columns = output.columns;
    const fit_result *result = get_result(batch, row);
    for (int c = 0; c < columns.result_column_count; c++)
        columns.result_columns[c][row] = ((const uint32_t *)result)[columns.words[c]];
    columns.band_counts[row] = (int32_t)get_record(batch, row)[FIT_RECORD_MEASURED_COUNT];
    if (columns.selected)
        columns.selected[row] = result->cell >= 0 && output.cell_selection[result->cell];

    fit_accumulate_occupancy(parameters, result, &output.statistics);
    fit_accumulate_residuals(parameters, &batch.photometry, output.first_row, (int64_t)row, result,
                             &output.diagnostics);
    if (output.reference_redshifts && batch.slice_weights)
        fit_accumulate_redshift_test(parameters->grid, result,
                                     batch.slice_weights + row * parameters->grid.count,
                                     output.reference_redshifts[row], &output.diagnostics);
    if (output.mass_histogram)
        fit_accumulate_mass_difference(fit_get_median(parameters, result, SOM_PROPERTY_MASS) -
                                           output.first_log_masses[row],
                                       output.mass_histogram);
}

static __global__ void write_rows(gpu_fit_batch batch, gpu_fit_output output)
{
    const size_t row = get_global_thread_index(), slice_count = batch.parameters.grid.count;
    const fit_result *result = row < batch.row_count ? get_result(batch, row) : nullptr;
    if (result)
        write_row(batch, output, row);

    /* Most rows add to the same few accumulators here, so each warp sums its rows first. */
    const uint32_t flags = result ? result->flags : 0;
    for (int flag = 0; flag < FIT_FLAG_COUNT; flag++)
        warp_accumulate(&output.statistics.flag_counts[flag], flags >> flag & 1);
    const bool has_pdf = result && result->cell >= 0 && result->fixed_slice < 0;
    if (warp_ballot(has_pdf))
        for (size_t s = 0; s < slice_count; s++)
            warp_accumulate(&output.statistics.redshift_distribution[s],
                            has_pdf ? (unsigned)fit_quantise_probability(
                                          batch.probabilities[row * slice_count + s])
                                    : 0);
}

/* One warp writes one row. */
static __global__ void write_redshift_pdfs(gpu_fit_batch batch, float *pdfs)
{
    const size_t row = get_global_thread_index() / WARP_SIZE,
                 slice_count = batch.parameters.grid.count;
    if (row >= batch.row_count)
        return;
    const float *pdf = batch.slice_weights ? batch.slice_weights + row * slice_count : nullptr;
    for (size_t s = warp_get_lane(); s < slice_count; s += WARP_SIZE)
        pdfs[row * slice_count + s] = fit_get_output_probability(get_result(batch, row), pdf, s);
}

int gpu_launch_fit_output(const gpu_fit_batch *batch, const gpu_fit_output *output, void *stream)
{
    const int status =
        launch_kernel(write_rows, get_launch_config(batch->row_count, stream), *batch, *output);
    if (status || !output->columns.redshift_pdfs)
        return status;
    return launch_kernel(write_redshift_pdfs,
                         get_launch_config(batch->row_count * WARP_SIZE, stream), *batch,
                         output->columns.redshift_pdfs);
}
