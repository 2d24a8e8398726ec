#include "fixed_search.h"

#include "row.h"

constexpr int PREFETCH_DISTANCE = 2 * FIT_MAX_GROUP_SIZE; /* rows */

/* Up to FIT_MAX_GROUP_SIZE rows of one slice. */
struct row_group {
    struct fit_task task;
    const struct template_index_slice *slice;
    struct fit_row rows[FIT_MAX_GROUP_SIZE];
    struct fit_galaxy galaxies[FIT_MAX_GROUP_SIZE]; /* with the slice's model errors */
    struct fit_match matches[FIT_MAX_GROUP_SIZE];

    /* Posteriors whose percentiles are not yet computed, consecutive in the workspace's samples. */
    int pending_count;
    size_t pending_tile_count;
    struct fit_samples posteriors[FIT_MAX_GROUP_SIZE];
    float *percentiles[FIT_MAX_GROUP_SIZE];
};

static void flush_posteriors(struct row_group *group)
{
    if (group->pending_count == 0)
        return;
    KERNEL_CALL(group->task.model->isa, fit_compute_percentiles)
    (group->posteriors, group->pending_count, group->task.search->percentile_tolerance,
     group->percentiles);
    group->pending_count = 0;
    group->pending_tile_count = 0;
}

/* Appends the row's posterior to the pending ones. */
static void compute_posterior(struct row_group *group, int i)
{
    const struct fit_task *task = &group->task;
    const struct fit_row *row = &group->rows[i];
    const struct fit_bvh *bvh = &group->slice->bvh;
    struct fit_workspace *workspace = task->workspace;
    struct fit_match match = group->matches[i] =
        KERNEL_CALL(task->model->isa, fit_score_candidates)(
            bvh, &group->galaxies[i], &workspace->candidates[i], &workspace->scores);
    if (!fit_is_detected(&row->galaxy, match))
        return;

    float min_score = fit_match_get_score(match);
    float log_flux_unit =
        fit_compute_log_flux_unit(&task->model->parameters, row->record[FIT_RECORD_FLUX_UNIT],
                                  task->batch->photometry->redshift[row->index]);
    struct fit_weighting weighting = {min_score, min_score + task->search->max_delta_chi2,
                                      log_flux_unit};
    struct fit_samples *samples = &group->posteriors[group->pending_count];
    *samples = fit_samples_get_tail(&workspace->samples, group->pending_tile_count);
    samples->amplitude_width_squared =
        fit_compute_amplitude_width_squared(&row->galaxy, match.chi2, SOM_UNIFORM_VARIANCE_FACTOR);
    KERNEL_CALL(task->model->isa, fit_collect_samples)(bvh, &workspace->candidates[i],
                                                       &workspace->scores, &weighting, samples);
    group->pending_tile_count += group->posteriors[group->pending_count].tile_count;
    group->percentiles[group->pending_count++] = group->rows[i].result->values;
    if (group->pending_tile_count >= FIT_MAX_PENDING_TILES)
        flush_posteriors(group);
}

static void find_best_match(struct row_group *group, int i)
{
    const struct fit_bvh *bvh = &group->slice->bvh;
    struct fit_workspace *workspace = group->task.workspace;
    group->matches[i] = KERNEL_CALL(group->task.model->isa, fit_score_candidates)(
        bvh, &group->galaxies[i], &workspace->candidates[i], &workspace->scores);
    const float *values = fit_bvh_get_values(bvh, MAX(group->matches[i].slot, 0));
    __builtin_prefetch(values + FIT_ROW_CELL * FIT_TILE_SIZE);
    for (size_t p = 0; p < (size_t)bvh->property_count; p++)
        __builtin_prefetch(values + (FIT_ROW_PROPERTIES + 2 * p) * FIT_TILE_SIZE);
}

/* `remaining_count` more row indices follow the group's in `rows`. The results are finalised in a
 * separate loop, to hide the latency of the searches and of loading the templates' values. */
static void fit_group(struct row_group *group, size_t slice, const uint32_t *rows, int row_count,
                      size_t remaining_count)
{
    const struct fit_task *task = &group->task;
    const struct fit_search_config *search = task->search;
    struct fit_workspace *workspace = task->workspace;
    size_t hinge_capacity = fit_get_hinge_capacity(task->model);
    float chi2_upper_bounds[FIT_MAX_GROUP_SIZE];
    group->slice = &task->model->index->slices[slice];
    for (int i = 0; i < row_count; i++) {
        struct fit_row row = fit_get_row(task, rows[i], workspace->hinges + i * hinge_capacity);
        group->rows[i] = row;
        group->galaxies[i] = fit_get_slice_galaxy(task, &row, &group->slice->bvh, i);
        chi2_upper_bounds[i] =
            search->prunes_undetected ? fit_get_max_detection_chi2(&row.galaxy) : INFINITY;
    }
    KERNEL_CALL(task->model->isa, fit_find_candidate_tiles)
    (&group->slice->bvh, group->galaxies, row_count, chi2_upper_bounds, true,
     search->max_box_delta_chi2, workspace->candidates);
    for (int i = 0; i < row_count; i++) {
        if (remaining_count >= PREFETCH_DISTANCE)
            fit_prefetch_row(task->batch, rows[i + PREFETCH_DISTANCE]);
        if (search->computes_posterior)
            compute_posterior(group, i);
        else
            find_best_match(group, i);
    }
    flush_posteriors(group);
    for (int i = 0; i < row_count; i++)
        fit_finalise_fixed_result(&task->model->parameters, &group->rows[i],
                                  task->batch->photometry->redshift[rows[i]], slice,
                                  group->matches[i]);
}

void fixed_search_fit_rows(const struct fit_task *task, size_t first, size_t end)
{
    const struct fit_batch *batch = task->batch;
    struct row_group group = {*task};
    while (first < end) {
        size_t slice = batch->row_slices[batch->sorted_rows[first]];
        size_t slice_end = MIN(batch->bucket_offsets[slice + 1], end);
        for (size_t count; first < slice_end; first += count) {
            count = MIN(slice_end - first, FIT_MAX_GROUP_SIZE);
            fit_group(&group, slice, batch->sorted_rows + first, (int)count,
                      batch->fixed_row_count - first - count);
        }
    }
}

void fixed_search_fit_single_row(const struct fit_task *task, size_t row)
{
    struct fit_workspace *workspace = task->workspace;
    struct row_group group = {*task};
    group.posteriors[0] = fit_samples_get_tail(&workspace->samples, 0);
    size_t slice = task->batch->row_slices[row];
    fit_group(&group, slice, &(uint32_t){(uint32_t)row}, 1, 0);
    workspace->best_match =
        (struct fit_best_match){fit_match_get_score(group.matches[0]), slice, group.matches[0]};
    workspace->samples = group.posteriors[0];
}
