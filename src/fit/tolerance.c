#include "tolerance.h"

#include "catalogue.h"
#include "redshift_prior.h"
#include "row_verification.h"

/* Closer values need no further check. */
constexpr float VALUE_TOLERANCE = 2e-4f;

/* A calibration's forest and coverage are discontinuous, so rounding can change any one row's p(z)
 * by any amount. Such an outlier adds OUTLIER_PENALTY to a score, and any other calibrated row
 * subtracts 1. Outliers are accepted up to MAX_OUTLIER_SCORE. */
constexpr int OUTLIER_PENALTY = 3;
constexpr int MAX_OUTLIER_SCORE = 36;

/* The errors of the adaptive quadrature and of the search's window are heavy-tailed, and a long job
 * verifies 1e5 rows. A second score therefore gives one row in TAIL_PENALTY a wider tolerance.
 * It must be below 0.16, or any value could pass as a 16th or 84th percentile. */
constexpr double TAIL_TOLERANCE = 0.15;
constexpr int TAIL_PENALTY = 100;
constexpr int MAX_TAIL_SCORE = 2 * TAIL_PENALTY;

struct cached_verification {
    bool is_evaluated;
    struct fit_verification_result verification;
};

static bool is_complete(const struct fit_catalogue_columns *columns,
                        const struct fit_verification_result *verification)
{
    bool is_accepted = verification->accepts_pdf || !columns->redshift_pdfs;
    for (int c = 0; c < columns->result_column_count; c++)
        is_accepted &= verification->accepts_word[columns->words[c]];
    return is_accepted;
}

static bool accept_outlier(struct fit_tolerance_state *state, bool is_outlier)
{
    state->outlier_score = MAX(state->outlier_score + (is_outlier ? OUTLIER_PENALTY : -1), 0);
    return is_outlier && state->outlier_score <= MAX_OUTLIER_SCORE;
}

/* A free-redshift search may skip slices and resample, so a failure is checked again without. */
static void verify_with_both_searches(struct fit_row_check check,
                                      const struct fit_catalogue_columns *columns,
                                      struct fit_verification_result *verification)
{
    check.search = check.task.model->diagnostic_search;
    fit_verify_row(&check, verification);
    if (is_complete(columns, verification) ||
        check.task.batch->row_slices[check.row] != FIT_SLICE_FREE)
        return;
    check.search.max_slice_step = 1;
    check.search.resampled_tile_count = 0;
    fit_verify_row(&check, verification);
}

static void verify_unrefined_row(struct fit_row_check check,
                                 const struct fit_catalogue_columns *columns,
                                 struct fit_tolerance_state *state,
                                 struct fit_verification_result *verification)
{
    verify_with_both_searches(check, columns, verification);
    const bool is_in_tail = !is_complete(columns, verification);
    state->tail_score = MAX(state->tail_score + (is_in_tail ? TAIL_PENALTY : -1), 0);
    check.min_tolerance = TAIL_TOLERANCE;
    if (is_in_tail && state->tail_score <= MAX_TAIL_SCORE)
        verify_with_both_searches(check, columns, verification);
}

static void evaluate_row(const struct fit_comparison *comparison,
                         const struct fit_catalogue_columns *columns, size_t row,
                         struct fit_tolerance_state *state,
                         struct fit_verification_result *verification)
{
    const struct fit_task *task = &comparison->task;
    const struct fit_model *model = task->model;
    if (task->batch->row_slices[row] == FIT_SLICE_NONE)
        return;
    AUTO_FREE struct fit_result *actual = memory_new_zeroed(1, model->parameters.result_size);
    for (int c = 0; c < columns->result_column_count; c++)
        memcpy((uint32_t *)actual + columns->words[c], columns->result_columns[c] + row,
               sizeof(uint32_t));
    if (model->percentile_count == 1)
        actual->redshift[1] = actual->redshift[2] = actual->redshift[0];
    struct fit_row_check check = {
        .task = *task,
        .row = row,
        .actual = actual,
        .actual_pdf = columns->redshift_pdfs
                          ? columns->redshift_pdfs + row * model->index->slice_count
                          : nullptr,
    };
    if (!model->redshift_refiner || !model->search.computes_posterior ||
        fit_has_catalogue_redshift(model, task->batch, row)) {
        verify_unrefined_row(check, columns, state, verification);
        return;
    }

    if (actual->flags & FIT_FLAG_UNCALIBRATED) {
        const uint32_t *expected_flags = table_find_column(comparison->expected, "flags")->data;
        const bool is_outlier = !(expected_flags[row] & FIT_FLAG_UNCALIBRATED);
        actual->flags &= ~FIT_FLAG_UNCALIBRATED;
        check.task = comparison->fallback_task;
        if (accept_outlier(state, is_outlier) || !is_outlier)
            verify_unrefined_row(check, columns, state, verification);
        return;
    }
    check.is_refined = actual->cell >= 0;
    verify_with_both_searches(check, columns, verification);
    if (check.is_refined && accept_outlier(state, !is_complete(columns, verification))) {
        check.search = model->diagnostic_search;
        check.ignores_posterior = true;
        fit_verify_row(&check, verification);
    }
}

static const struct fit_verification_result *
get_verification(const struct fit_comparison *comparison,
                 const struct fit_catalogue_columns *columns, size_t row,
                 struct fit_tolerance_state *state)
{
    const size_t row_count = comparison->actual->row_count;
    struct cached_verification *verifications =
        scratch_reserve(&state->verifications, row_count, sizeof *verifications);
    if (state->table != comparison->actual)
        memset(verifications, 0, row_count * sizeof *verifications);
    state->table = comparison->actual;
    if (!verifications[row].is_evaluated)
        evaluate_row(comparison, columns, row, state, &verifications[row].verification);
    verifications[row].is_evaluated = true;
    return &verifications[row].verification;
}

bool fit_is_within_tolerance(const struct fit_comparison *comparison, size_t column, size_t row,
                             struct fit_tolerance_state *state)
{
    const struct map_fit *map_fit = comparison->map_fit;
    const struct column *actual = &comparison->actual->columns[column];
    const float *expected_values = comparison->expected->columns[column].data;
    if (actual->quantity.type == TYPE_FLOAT && actual->width == 1 &&
        fabsf(((const float *)actual->data)[row] - expected_values[row]) <= VALUE_TOLERANCE)
        return true;

    struct fit_catalogue_columns columns;
    fit_find_catalogue_columns(map_fit, comparison->actual, &columns);
    if (actual->data == columns.selected) {
        const int32_t cell =
            ((const int32_t *)table_find_column(comparison->actual, "cell")->data)[row];
        return columns.selected[row] ==
               ((size_t)cell < som_map_count_cells(&map_fit->map) && map_fit->cell_selection[cell]);
    }
    if (actual->data == columns.redshift_pdfs)
        return get_verification(comparison, &columns, row, state)->accepts_pdf;
    for (int c = 0; c < columns.result_column_count; c++)
        if (actual->data == columns.result_columns[c])
            return get_verification(comparison, &columns, row, state)
                ->accepts_word[columns.words[c]];
    return false;
}
