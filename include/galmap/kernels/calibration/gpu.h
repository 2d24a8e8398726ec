/* The CUDA kernel that refines each p(z) with a calibration. Arrays are in device memory. */
#pragma once

#include "galmap/kernels/calibration/inputs.h"
#include "galmap/kernels/calibration/leaves.h"
#include "galmap/kernels/calibration/pdf_combination.h"
#include "galmap/kernels/fit/gpu.h"
#include "galmap/kernels/forest/gpu_forest.h"

/* As in struct calibration. */
struct gpu_calibration {
    struct gpu_forest ensembles[CALIBRATION_ENSEMBLE_COUNT];
    struct calibration_members training;
    struct map_coverage coverage;
    const float *softening;
    struct calibration_exponents exponents;
    double max_distance;
    int64_t min_band_count;
};

/* As fit_redshift_refiner.launch_refinement. */
GPU_LAUNCHER int gpu_launch_calibration(const struct gpu_calibration *calibration,
                                        const struct gpu_fit_batch *batch, void *stream);
