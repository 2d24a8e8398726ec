/* The state that the free-redshift kernels share.
 *
 * The templates of all slices are far larger than a multiprocessor's cache, but those of one slice
 * fit in it. So the row kernels, which free_redshift.cu launches, list the rows that need each
 * slice, and the slice kernels of free_redshift_scan.cu process those lists. */
#pragma once

#include "galmap/kernels/fit/gpu_free_redshift.h"
#include "simd/warp.cuh"

/* One row at one slice. Every chi2 includes the template's prior, but not the slice's penalty. */
struct alignas(16) slice_state {
    float reference_chi2; /* the weights and the windows are relative to it */
    float max_box_delta_chi2;
    float min_chi2; /* INFINITY if no template is within the window */
    float weight;   /* the sum over the templates within the window */

    int32_t best_tile;
    /* Of any scale. It includes the slice's share of the interpolated slices. */
    float probability;
    /* The range of the row's samples that is reserved, and after sampling the part that is used. */
    int32_t first_sample, sample_count;
};

struct alignas(16) template_draw {
    int32_t slot;
    float weight, amplitude;
    int32_t padding; /* initialised, because a load reads all 16 bytes */
};

/* A struct uniform_cdf. */
struct alignas(8) sample_interval {
    float centre, slope;
};

/* The rows that need each slice, as positions in gpu_fit_rows.indices. */
struct slice_lists {
    uint32_t *positions; /* [slice][gpu_fit_rows.capacity], in any order */
    uint32_t *counts;    /* [slice] */
    uint32_t *cursors;   /* [slice], the number of entries that warps have claimed */
};

struct free_search {
    gpu_free_plan plan;
    gpu_fit_rows rows;
    slice_lists lists;
    slice_state *states; /* [position][slice] */
    /* The arrays of each struct slice_quadrature, [position][slice]. */
    float *weights, *flux_changes;
    uint8_t *steps;
    bool *is_converged;   /* [position] */
    template_draw *draws; /* [position][sample_capacity] */
    int sample_capacity;
    sample_interval *intervals; /* [position][sample_capacity], of one property at a time */
    float *band_weights;        /* [position][band], for fit_apply_model_errors */
};

/* The margin exceeds the difference between a score of the slice kernels and the CPU's. */
template <class Number> INLINE Number add_score_margin(Number score)
{
    return score + ((Number)1e-5 * fabs(score) + (Number)0.03);
}

/* The samples that a slice needs beyond the integer part of its expected number. */
constexpr int EXTRA_SAMPLES_PER_SLICE = 2;

enum class slice_task {
    /* Sets min_chi2 and reference_chi2 from the tile that a greedy descent reaches. */
    DESCEND,
    /* Sets min_chi2, best_tile and weight. Lowers reference_chi2 if weight could overflow. */
    SCAN,
    /* After SCAN, writes the draws and sample_count. `probability` must be the slice's expected
     * number of samples, and the draws' weights are in that unit. */
    SAMPLE,
};

/* Runs `task` for every entry of search.lists, whose cursors must be 0. */
int launch_slice_task(slice_task task, const free_search &search, void *stream);
