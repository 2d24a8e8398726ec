/* The CUDA kernels before and after a fit's search, with one thread for each row. Arrays are in
 * device memory. */
#pragma once

#include "galmap/kernels/fit/accumulation.h"
#include "galmap/kernels/fit/gpu_search.h"
#include "galmap/kernels/gpu.h"

/* Rows in an order that varies from run to run. */
struct gpu_row_list {
    uint32_t *count, *indices;
};

/* One batch and one model. */
struct gpu_fit_batch {
    struct fit_parameters parameters;
    const unsigned char *built_slices; /* [slice] */
    int64_t *unbuilt_row_count;        /* an accumulator; such rows are left unfitted */

    size_t row_count;
    struct fit_photometry photometry;
    const float *redshift, *redshift_error;
    /* Optional: the results of another model. Only its rows with FIT_FLAG_UNCALIBRATED are fitted,
     * and gpu_launch_fit_merge then replaces them. */
    const char *calibrated_results;

    /* Scratch, as in struct fit_batch and struct gpu_fit_rows. */
    float *records;
    int32_t *row_slices;
    struct gpu_fit_row *rows;
    struct fit_hinge *hinges; /* [row][band][FIT_HINGES_PER_LIMIT] */
    uint32_t *sort_keys, *sort_scratch;
    /* The two counts are adjacent. A list has no indices if it is always empty. */
    struct gpu_row_list fixed_rows, free_rows;
    struct gpu_fit_match *matches;
    float *percentiles;
    char *results;
    /* [row][slice]; nullptr unless a row can have a free redshift. In the end, the last two hold
     * the normalised p(z). */
    float *penalties, *slice_weights;
    double *probabilities;
    /* Both are nullptr without a fit_redshift_refiner. */
    bool *is_refined;           /* [row] */
    double *refinement_scratch; /* [row][2 * slice] */
};

/* The input of a search, for batch->fixed_rows or batch->free_rows. */
ELEMENTWISE struct gpu_fit_rows gpu_fit_get_rows(const struct gpu_fit_batch *batch, bool is_free)
{
    const struct gpu_row_list list = is_free ? batch->free_rows : batch->fixed_rows;
    return (struct gpu_fit_rows){
        batch->row_count,    list.count,
        list.indices,        batch->records,
        batch->rows,         batch->parameters.band_count * FIT_HINGES_PER_LIMIT,
        batch->hinges,       is_free ? batch->penalties : nullptr,
        batch->matches,      batch->percentiles,
        batch->slice_weights};
}

/* The catalogue's columns that copy a 32-bit word of struct fit_result. */
constexpr int FIT_MAX_RESULT_COLUMNS = sizeof(struct fit_result) / 4 + 3 * FIT_MAX_PROPERTIES;
static_assert(FIT_MAX_RESULT_COLUMNS <= 256);

struct fit_catalogue_columns {
    int result_column_count;
    uint8_t words[FIT_MAX_RESULT_COLUMNS];
    uint32_t *result_columns[FIT_MAX_RESULT_COLUMNS];
    int32_t *band_counts;
    uint8_t *selected;    /* may be nullptr */
    float *redshift_pdfs; /* [row][slice]; may be nullptr */
};

struct gpu_fit_output {
    struct fit_catalogue_columns columns;
    const uint8_t *cell_selection; /* [cell], with columns.selected */
    int64_t first_row;             /* of the batch, in the catalogue */
    struct fit_statistics statistics;
    struct fit_diagnostics diagnostics;
    const float *reference_redshifts; /* optional */
    /* Optional: the first map's column of log10 stellar mass, and the histogram of differences. */
    const float *first_log_masses;
    int64_t *mass_histogram;
};

/* Computes the input of the searches, and the results of the rows that cannot be fitted. */
GPU_LAUNCHER int gpu_launch_fit_preparation(const struct gpu_fit_batch *batch, void *stream);

/* After the search of the free rows, sets their results' matches and redshifts, and normalises
 * their probabilities. */
GPU_LAUNCHER int gpu_launch_free_match_recording(const struct gpu_fit_batch *batch, void *stream);

/* After the searches and any refinement, completes the results. */
GPU_LAUNCHER int gpu_launch_fit_finalisation(const struct gpu_fit_batch *batch, void *stream);

/* Copies the results of `fallback` to the rows of `batch` with FIT_FLAG_UNCALIBRATED. */
GPU_LAUNCHER int gpu_launch_fit_merge(const struct gpu_fit_batch *batch,
                                      const struct gpu_fit_batch *fallback, void *stream);

/* Fills the columns, and adds to the accumulators. */
GPU_LAUNCHER int gpu_launch_fit_output(const struct gpu_fit_batch *batch,
                                       const struct gpu_fit_output *output, void *stream);
