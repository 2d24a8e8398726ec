#include "index_search.h"

#include "fixed_search.h"
#include "free_search.h"
#include "redshift_posterior.h"

constexpr double TEMPLATE_EVALUATIONS_PER_SECOND = 1e9;

/* In the worst case no box is pruned, and every template is evaluated. */
double index_search_estimate_row_rate(const struct fit_model *model, int slice_step)
{
    double template_count = (double)model->index->max_template_count;
    if (model->slice_tables)
        template_count *= (double)model->index->slice_count / slice_step;
    return TEMPLATE_EVALUATIONS_PER_SECOND / template_count;
}

static void fit_free_rows(const struct fit_task *task, const uint32_t *rows, int64_t row_count)
{
    int64_t group_count = (row_count + FREE_SEARCH_MAX_ROWS - 1) / FREE_SEARCH_MAX_ROWS;
    for (int64_t g = 0; g < group_count; g++) {
        struct range group = range_get_part(row_count, g, group_count);
        free_search_scan_rows(task, rows + group.first, group.count);
        for (int64_t i = 0; i < group.count && !fit_batch_is_cancelled(task->batch); i++)
            fit_accumulate_redshift_pdf(task, free_search_finalise_row(task, i));
    }
}

void index_search_fit_rows(const struct fit_task *task, struct range sorted_range)
{
    size_t first = sorted_range.first, end = first + sorted_range.count;
    size_t first_free = MIN(MAX(task->batch->fixed_row_count, first), end);
    fit_free_rows(task, task->batch->sorted_rows + first_free, (int64_t)(end - first_free));
    if (first < first_free)
        fixed_search_fit_rows(task, first, first_free);
}

void index_search_fit_single_row(const struct fit_task *task, size_t row)
{
    if (task->batch->row_slices[row] >= 0) {
        fixed_search_fit_single_row(task, row);
    } else {
        free_search_scan_rows(task, &(uint32_t){(uint32_t)row}, 1);
        free_search_finalise_row(task, 0);
    }
}
