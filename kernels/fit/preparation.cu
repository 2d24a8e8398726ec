/* The GPU's counterpart of fit_batch_prepare. */
#include "galmap/kernels/fit/redshift_penalty.h"
#include "galmap/kernels/simd/counting_sort.h"

#include "batch_rows.cuh"
#include "simd/launch.cuh"
#include "weight_math.h"

/* The rows without a fixed redshift come last. The sort only improves the locality of the search,
 * so slices beyond the keys can share one. */
constexpr uint32_t UNLISTED_KEY = GPU_SORT_KEY_COUNT - 1;

INLINE bool is_row_selected(const gpu_fit_batch &batch, size_t row)
{
    const size_t offset = row * batch.parameters.result_size;
    return !batch.calibrated_results ||
           ((const fit_result *)(batch.calibrated_results + offset))->flags & FIT_FLAG_UNCALIBRATED;
}

INLINE bool are_slices_built(const gpu_fit_batch &batch, fit_slice_range slices)
{
    bool are_built = true;
    for (size_t s = slices.first; s < slices.end; s++)
        are_built &= batch.built_slices[s];
    return are_built;
}

/* Returns the value of row_slices[row]. */
INLINE int32_t prepare_row(const gpu_fit_batch &batch, size_t row)
{
    const fit_parameters *parameters = &batch.parameters;
    const float z = batch.redshift[row], z_error = batch.redshift_error[row];
    float *record = get_record(batch, row);
    compute_records(&batch.photometry, row - vint_iota(), record);
    const int32_t slice = fit_select_slice(parameters, record, z, z_error, get_result(batch, row));
    if (slice == FIT_SLICE_NONE)
        return slice;
    const fit_slice_range slices = slice == FIT_SLICE_FREE
                                       ? fit_find_allowed_slices(parameters, z, z_error)
                                       : fit_slice_range{(size_t)slice, (size_t)slice + 1};
    if (!are_slices_built(batch, slices)) {
        fit_add_to_accumulator(batch.unbuilt_row_count, 1);
        fit_mark_unfitted(parameters, get_result(batch, row), FIT_FLAG_OFF_GRID);
        return FIT_SLICE_NONE;
    }
    const float flux_unit = record[FIT_RECORD_FLUX_UNIT];
    if (record[FIT_RECORD_LIMIT_COUNT] > 0)
        fit_compute_row_hinges(&batch.photometry, row, flux_unit,
                               batch.hinges + row * parameters->band_count * FIT_HINGES_PER_LIMIT);
    batch.rows[row] = {(int32_t)slices.first, (int32_t)(slices.end - slices.first),
                       fit_compute_mass_scale(parameters, flux_unit, slice, z),
                       slice == FIT_SLICE_FREE
                           ? log10f(flux_unit)
                           : fit_compute_log_flux_unit(parameters, flux_unit, z)};
    return slice;
}

static __global__ void prepare_rows(gpu_fit_batch batch)
{
    const size_t row = get_global_thread_index();
    if (row >= batch.row_count)
        return;
    const int32_t slice = is_row_selected(batch, row) ? prepare_row(batch, row) : FIT_SLICE_NONE;
    batch.row_slices[row] = slice;
    batch.sort_keys[row] = slice < 0 ? UNLISTED_KEY : slice % UNLISTED_KEY;
    /* The compiler merges a warp's atomics on one address. */
    if (slice >= 0)
        atomicAdd(batch.fixed_rows.count, 1);
    if (slice == FIT_SLICE_FREE)
        batch.free_rows.indices[atomicAdd(batch.free_rows.count, 1)] = (uint32_t)row;
}

static __global__ void compute_free_penalties(gpu_fit_batch batch)
{
    const size_t position = get_global_thread_index(), slice_count = batch.parameters.grid.count;
    if (position >= *batch.free_rows.count)
        return;
    const size_t row = batch.free_rows.indices[position];
    double *penalties = batch.probabilities + row * slice_count;
    fit_compute_penalties(&batch.parameters, get_record(batch, row), batch.redshift[row],
                          batch.redshift_error[row], penalties);
    const size_t first = batch.rows[row].first_slice, end = first + batch.rows[row].slice_count;
    for (size_t s = 0; s < slice_count; s++)
        batch.penalties[row * slice_count + s] =
            s >= first && s < end ? (float)penalties[s] : INFINITY;
}

int gpu_launch_fit_preparation(const gpu_fit_batch *batch, void *stream)
{
    const launch_config launch = get_launch_config(batch->row_count, stream);
    int status =
        cudaMemsetAsync(batch->fixed_rows.count, 0, 2 * sizeof(uint32_t), (cudaStream_t)stream);
    status = status ?: launch_kernel(prepare_rows, launch, *batch);
    if (batch->fixed_rows.indices)
        status =
            status
                ?: gpu_launch_counting_sort(batch->sort_keys, batch->row_count, batch->sort_scratch,
                                            batch->fixed_rows.indices, stream);
    if (batch->penalties)
        status = status ?: launch_kernel(compute_free_penalties, launch, *batch);
    return status;
}
