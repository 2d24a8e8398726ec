/* Access to one row of a struct gpu_fit_batch. */
#pragma once

#include "galmap/kernels/fit/finalisation.h"
#include "galmap/kernels/fit/gpu.h"

#include "simd/warp.cuh"

INLINE fit_result *get_result(const gpu_fit_batch &batch, size_t row)
{
    return (fit_result *)(batch.results + row * batch.parameters.result_size);
}

INLINE float *get_record(const gpu_fit_batch &batch, size_t row)
{
    return batch.records + row * (FIT_RECORD_FLUX + 2 * batch.parameters.band_count);
}

INLINE fit_row get_fit_row(const gpu_fit_batch &batch, size_t row)
{
    const gpu_fit_index index = {.band_count = batch.parameters.band_count};
    const gpu_fit_rows rows = gpu_fit_get_rows(&batch, false);
    return {row, get_record(batch, row), gpu_fit_get_galaxy(&index, &rows, row),
            get_result(batch, row)};
}

/* For a listed free row, after gpu_launch_free_match_recording. */
INLINE bool is_refinable(const gpu_fit_batch &batch, size_t row)
{
    return batch.is_refined && get_result(batch, row)->cell >= 0 &&
           !fit_uses_redshift(&batch.parameters, batch.redshift[row]);
}
