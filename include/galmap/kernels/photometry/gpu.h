/* The CUDA kernel of the photometric conversion. Arrays are in device memory. */
#pragma once

#include "galmap/kernels/gpu.h"
#include "galmap/kernels/photometry/conversion.h"

struct gpu_photometry_batch {
    struct photometry_conversion conversion;
    struct photometry_raw_columns raw;
    size_t row_count;
    struct photometry_arrays output;
    struct photometry_band_counts *counts; /* [band], incremented */
};

GPU_LAUNCHER int gpu_launch_photometry_conversion(const struct gpu_photometry_batch *batch,
                                                  void *stream);
