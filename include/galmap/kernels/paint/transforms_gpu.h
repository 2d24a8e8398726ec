/* The CUDA kernels that precede and follow a painter's forests. Pointers are to device memory. */
#pragma once

#include "galmap/kernels/gpu.h"
#include "galmap/kernels/paint/row_transform.h"

constexpr int GPU_PAINT_MAX_ESTIMATES = PAINT_ESTIMATE_FIRST_QUANTILE + 3;

/* The fields are those of struct paint_batch and struct paint_buffers. */
struct gpu_paint_rows {
    size_t count;
    const int64_t *ids;
    const uint32_t *halo_flags;
    const float *dm_mass;
    const float *inputs[PAINT_TRANSFORM_MAX_INPUTS];
    const int32_t *satellite_rows;

    float *log_mass, *extrapolation_dex, *empty_probability;
    struct random_bits *draw_bits; /* nullptr without draws */
    const int32_t *drawn_rows;
    float *features[PAINT_TRANSFORM_MAX_INPUTS];

    uint32_t *flags;
    int64_t *source_ids;
    float *estimates[PAINT_TRANSFORM_MAX_TARGETS][GPU_PAINT_MAX_ESTIMATES];
};

/* The training galaxies, by training row. */
struct gpu_paint_galaxies {
    const int64_t *ids;
    /* Linear; only for added satellites and rescaled draws. */
    const float *dm_mass, *values[PAINT_TRANSFORM_MAX_TARGETS];
};

/* Writes the flags, the features and the intermediate columns but drawn_rows. */
GPU_LAUNCHER int gpu_launch_paint_inputs(const struct paint_transform *transform,
                                         const struct gpu_paint_rows *rows, uint64_t seed,
                                         uint32_t random_purpose, void *stream);

/* Converts the estimates from the forests' residuals to linear values, and writes source_ids. */
GPU_LAUNCHER int gpu_launch_paint_outputs(const struct paint_transform *transform,
                                          const struct gpu_paint_rows *rows,
                                          const struct gpu_paint_galaxies *galaxies, void *stream);
