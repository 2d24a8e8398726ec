#include "redshift_posterior.h"

#include "galmap/kernels/fit/accumulation.h"
#include "imposed_redshift.h"
#include "redshift_prior.h"

/* Replaces the templates' p(z), and all that follows from it, by that of model->redshift_refiner.
 */
static void refine_result(const struct fit_task *task, const struct fit_row *row)
{
    const struct fit_model *model = task->model;
    const struct double_array *redshifts = &model->map->cells.redshifts;
    const struct fit_redshift_refiner *refiner = model->redshift_refiner;
    struct fit_workspace *workspace = task->workspace;
    AUTO_FREE double *probabilities = NEW(double, redshifts->count);
    size_t byte_count = redshifts->count * sizeof *probabilities;
    memcpy(probabilities, workspace->slice_probabilities, byte_count);
    if (!refiner->refine_pdf(refiner->user_data, model, task->batch, row->index, probabilities) ||
        !fit_marginalise_over_redshift(task, row, probabilities)) {
        row->result->flags |= FIT_FLAG_UNCALIBRATED;
        return;
    }
    memcpy(workspace->slice_probabilities, probabilities, byte_count);
    fit_record_refined_match(&model->parameters, row, workspace->best_match.slice,
                             workspace->best_match.match, probabilities);
}

void fit_finalise_free_result(const struct fit_task *task, const struct fit_row *row)
{
    const struct fit_model *model = task->model;
    const struct fit_best_match *best = &task->workspace->best_match;
    double *probabilities = task->workspace->slice_probabilities;
    if (!fit_record_free_match(&model->parameters, row, best->slice, best->match, probabilities))
        return;
    if (task->search->computes_posterior && model->redshift_refiner &&
        !task->search->skips_refinement &&
        !fit_has_catalogue_redshift(model, task->batch, row->index))
        refine_result(task, row);
    fit_complete_free_result(&model->parameters, row, probabilities);
}

void fit_accumulate_redshift_pdf(const struct fit_task *task, size_t row)
{
    const struct fit_result *result = fit_batch_get_result(task->batch, row);
    if (result->cell < 0 || result->fixed_slice >= 0 || (result->flags & FIT_FLAG_UNCALIBRATED))
        return;
    size_t slice_count = task->model->index->slice_count;
    const double *probabilities = task->workspace->slice_probabilities;
    int64_t *distribution = task->workspace->redshift_distribution;
    float *pdfs = task->batch->redshift_pdfs;
    for (size_t s = 0; s < slice_count; s++)
        distribution[s] += fit_quantise_probability(probabilities[s]);
    for (size_t s = 0; pdfs && s < slice_count; s++)
        pdfs[row * slice_count + s] = (float)probabilities[s];
}
