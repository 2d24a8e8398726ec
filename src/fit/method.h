/* The interface that each fit method implements, in method_<name>.c. */
#pragma once

#include "task.h"

/* The tightest search that any method uses. */
constexpr float FIT_EXACT_MAX_DELTA_CHI2 = 32;
constexpr float FIT_EXACT_PERCENTILE_TOLERANCE = 2e-4f;

struct fit_method_ops {
    enum som_load_mode map_load_mode;
    bool requires_all_bands; /* including those that the catalogue lacks */
    /* Whether it searches the template index. Otherwise it fits no redshift, requires no slice and
     * does not run on a GPU. */
    bool uses_index;
    int max_free_group_size; /* FIT_SLICE_FREE rows that fit_rows processes together */

    /* Copied to the model, which widens max_delta_chi2 by the range of the prior. */
    struct fit_search_config search, diagnostic_search;

    /* Optional. Sets model->method_data, and may adjust the model's other fields. */
    bool (*init_model)(struct fit_model *model, struct error *error);
    void (*free_model_data)(void *model_data);

    /* Optional. The result becomes workspace->method_data. */
    void *(*create_workspace_data)(const struct fit_model *model);
    void (*free_workspace_data)(void *workspace_data);

    /* The number of rows that one thread fits in about a second, in the worst case. */
    double (*estimate_row_rate)(const struct fit_model *model);

    /* Fits a range of batch->sorted_rows. */
    void (*fit_rows)(const struct fit_task *task, struct range sorted_range);

    /* Fits one row of batch->sorted_rows, given by its row index, and leaves its samples in the
     * workspace. */
    void (*fit_single_row)(const struct fit_task *task, size_t row);

    /* Only for a method whose samples are noise realisations. After fit_single_row, replaces them
     * by the cells, weighted by their posterior probability. */
    void (*sample_cell_posterior)(const struct fit_task *task);
};

extern const struct fit_method_ops fit_method_best, fit_method_posterior, fit_method_exact,
    fit_method_paper;
