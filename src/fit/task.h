/* The arguments that the searches share: a model, a workspace and a batch. */
#pragma once

#include "galmap/fit/process.h"
#include "galmap/kernels/fit/posterior.h"

/* A free-redshift posterior with more samples than this is resampled before the next slice. */
constexpr int FIT_MAX_FREE_SAMPLES = 1 << 17;

/* Fixed-redshift posteriors are buffered until they total this many tiles, so that their percentile
 * searches can be interleaved. */
constexpr int FIT_MAX_PENDING_TILES = 96;

/* The template with the lowest score so far: its chi2 plus its own and its slice's penalties. */
struct fit_best_match {
    double score;
    size_t slice;
    struct fit_match match;
};

/* After fit_method_ops.fit_single_row, `best_match`, `samples` and `slice_probabilities` describe
 * that row. */
struct fit_workspace {
    const struct fit_model *model;
    struct fit_best_match best_match;
    struct fit_candidates candidates[FIT_MAX_GROUP_SIZE];
    struct fit_scores scores;
    struct fit_samples samples;
    struct fit_hinge *hinges;        /* for FIT_MAX_GROUP_SIZE rows */
    float *band_weights;             /* [FIT_MAX_GROUP_SIZE][band], for fit_apply_model_errors */
    double *slice_penalties;         /* [slice], from fit_compute_row_penalties */
    double *slice_probabilities;     /* [slice] */
    int64_t *redshift_distribution;  /* [slice], not yet added to the batch's */
    struct free_search *free_search; /* nullptr unless a row can have a free redshift */
    void *method_data;
};

struct fit_task {
    const struct fit_model *model;
    const struct fit_search_config *search;
    struct fit_workspace *workspace;
    struct fit_batch *batch;
};
