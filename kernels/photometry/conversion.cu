/* One thread converts one row. */
#include "galmap/kernels/photometry/gpu.h"

#include "simd/launch.cuh"
#include "simd/warp.cuh"

static __global__ void convert_photometry(gpu_photometry_batch batch)
{
    const size_t row = get_global_thread_index();
    const bool is_valid = row < batch.row_count;
    float aperture = 0, ebv = 0;
    const photometry_block block = {batch.raw, row, 1, &aperture, &ebv};
    if (is_valid)
        photometry_convert_block(&batch.conversion, &block, &batch.output);
    for (size_t b = 0; b < batch.conversion.band_count; b++) {
        float flux_error = is_valid ? batch.output.flux_error[b * batch.output.stride + row] : 0;
        warp_accumulate(&batch.counts[b].measurement_count, flux_error > 0);
        warp_accumulate(&batch.counts[b].limit_count, flux_error < 0);
        if (row == 0)
            batch.counts[b].row_count += (int64_t)batch.row_count;
    }
}

int gpu_launch_photometry_conversion(const gpu_photometry_batch *batch, void *stream)
{
    return launch_kernel(convert_photometry, get_launch_config(batch->row_count, stream), *batch);
}
