/* A painter on a GPU. Its results are bitwise identical to the CPU's. */
#pragma once

#include "galmap/paint/painter.h"

struct gpu_painter;

/* Collective. Uploads to context->device, and borrows `painter`, which must not have raw quantiles.
 * Returns nullptr on failure. */
struct gpu_painter *gpu_painter_new(const struct context *context, const struct painter *painter,
                                    bool has_satellites, struct error *error);

/* The remaining functions are local. */

void gpu_painter_free(struct gpu_painter *gpu_painter);

size_t gpu_painter_get_scratch_size(const struct gpu_painter *gpu_painter, size_t row_count);

/* Enqueues the work of painter_process_batch and satellite_copy_galaxies on `stream`, and returns a
 * cudaError_t. The columns and `scratch` are in device memory. `satellite_rows` is
 * SATELLITE_SOURCE_COLUMN if has_satellites, and otherwise nullptr. */
int gpu_painter_launch_batch(const struct gpu_painter *gpu_painter, const struct paint_batch *batch,
                             const int32_t *satellite_rows, void *scratch, void *stream);
