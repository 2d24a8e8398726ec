/* The CUDA search for rows whose redshift is fitted. Pointers in the structures are to device
 * memory. A row's results are the same bits whatever the other rows are, and in any order. */
#pragma once

#include "galmap/kernels/fit/gpu_search.h"
#include "galmap/kernels/fit/quadrature.h"
#include "galmap/kernels/gpu.h"

struct gpu_free_plan {
    struct gpu_fit_index index;
    struct quadrature_tables quadrature;
    int max_slice_step; /* as in struct fit_search_config */
    /* Templates with less than 1 / sample_count of a posterior are resampled for the percentiles.
     */
    int sample_count;
    int mixture_draw_count; /* slices drawn from a replaced p(z) */
};

/* The bytes of `scratch`, which must be aligned to 16. */
GPU_LAUNCHER size_t gpu_free_get_scratch_size(const struct gpu_free_plan *plan,
                                              size_t row_capacity);

/* Writes rows->matches and, if index.property_count > 0, rows->slice_weights. */
GPU_LAUNCHER int gpu_launch_free_search(const struct gpu_free_plan *plan,
                                        const struct gpu_fit_rows *rows, void *scratch,
                                        void *stream);

/* Writes rows->percentiles, given the `rows` and `scratch` of gpu_launch_free_search.
 *
 * `is_replaced` may be nullptr. Where is_replaced[row] is set, the posteriors of the slices are
 * mixed in proportion to the row's current slice_weights, and its match becomes the best of those
 * slices. If the row is detected in none of them, the flag is cleared and the percentiles are 0. */
GPU_LAUNCHER int gpu_launch_free_percentiles(const struct gpu_free_plan *plan,
                                             const struct gpu_fit_rows *rows, bool *is_replaced,
                                             void *scratch, void *stream);
