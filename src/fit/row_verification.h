/* Tests whether a result could be the CPU's, but for rounding, ties and resampling. */
#pragma once

#include "galmap/kernels/fit/gpu.h"
#include "task.h"

struct fit_row_check {
    struct fit_task task;
    struct fit_search_config search; /* replaces task.search */
    size_t row;                      /* not a FIT_SLICE_NONE row */
    struct fit_result *actual;       /* only the fields that the catalogue has */
    const float *actual_pdf;         /* [slice]; may be nullptr */
    bool is_refined;                 /* by the model's redshift_refiner */
    double min_tolerance;            /* in cumulative probability */
    bool ignores_posterior;          /* tests only that the result is consistent */
};

struct fit_verification_result {
    bool accepts_word[FIT_MAX_RESULT_COLUMNS]; /* of struct fit_result */
    bool accepts_pdf;
};

/* Fits the row again, and sets the fields of `verification` that pass. It clears none. */
void fit_verify_row(const struct fit_row_check *check,
                    struct fit_verification_result *verification);
