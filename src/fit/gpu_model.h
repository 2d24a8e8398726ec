/* A model's copy on the GPU, and the kernels that fit a batch with it. All functions are local. */
#pragma once

#include "galmap/fit/batch.h"
#include "galmap/kernels/fit/gpu.h"

/* Uploads the model, with the slices of its index that are built. Returns nullptr on failure. */
struct fit_gpu *fit_gpu_new(struct device *device, const struct fit_model *model,
                            const struct fit_band_mapping *band_mapping, struct error *error);

/* Accepts nullptr. */
void fit_gpu_free(struct fit_gpu *gpu);

/* Divides a block of device memory. With a null `base`, it only counts the bytes. */
struct gpu_arena {
    char *base;
    size_t size;
};

static inline void *gpu_arena_allocate(struct gpu_arena *arena, size_t count, size_t item_size)
{
    constexpr size_t alignment = 256;
    const size_t offset = arena->size;
    arena->size += (count * item_size + alignment - 1) / alignment * alignment;
    return arena->base ? arena->base + offset : nullptr;
}

#define GPU_ARENA_NEW(arena, type, count) ((type *)gpu_arena_allocate(arena, count, sizeof(type)))

/* The arrays of one batch and one model. */
struct fit_gpu_batch {
    struct gpu_fit_batch arrays;
    void *search_scratch;
};

/* Takes the scratch arrays from `arena`. The caller sets arrays.unbuilt_row_count and, optionally,
 * arrays.calibrated_results. */
struct fit_gpu_batch fit_gpu_map_batch(const struct fit_gpu *gpu,
                                       const struct photometry_arrays *photometry, size_t row_count,
                                       struct gpu_arena *arena);

/* Enqueues the kernels that fill batch->arrays.results, and returns a cudaError_t. */
int fit_gpu_launch_batch(const struct fit_gpu *gpu, const struct fit_gpu_batch *batch,
                         void *stream);
