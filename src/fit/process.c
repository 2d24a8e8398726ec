#include "galmap/fit/process.h"

#include "free_search.h"
#include "method.h"
#include "row.h"

static struct fit_samples allocate_samples(const struct fit_model *model)
{
    const struct som_properties *properties = &model->map->properties;
    size_t tile_count = model->max_sample_tile_count;
    return (struct fit_samples){
        .property_count = properties->count,
        .scaled_mask = properties->scaled_mask,
        .values = NEW(const float *, tile_count),
        .weight = NEW(float, tile_count * FIT_TILE_SIZE),
        .log_amplitude = NEW(float, tile_count * FIT_TILE_SIZE),
        .scratch = NEW(float, tile_count * 2 * FIT_TILE_SIZE * properties->count),
    };
}

struct fit_workspace *fit_workspace_new(const struct fit_model *model)
{
    size_t slice_count = model->index->slice_count;
    size_t tile_count = model->index->max_template_count / FIT_TILE_SIZE + 1;
    size_t score_count = (tile_count + 1) * FIT_TILE_SIZE, candidate_capacity = 4 * tile_count + 64;
    struct fit_workspace *workspace = NEW(struct fit_workspace, 1);
    *workspace = (struct fit_workspace){
        .model = model,
        .scores = {NEW(float, score_count), NEW(float, score_count)},
        .samples = allocate_samples(model),
        .hinges = NEW(struct fit_hinge, fit_get_hinge_capacity(model) * FIT_MAX_GROUP_SIZE),
        .band_weights = NEW(float, model->index->bands.count * FIT_MAX_GROUP_SIZE),
        .slice_penalties = NEW(double, slice_count),
        .slice_probabilities = NEW(double, slice_count),
        .redshift_distribution = NEW_ZEROED(int64_t, slice_count),
        .free_search = model->slice_tables ? free_search_new(model) : nullptr,
    };
    for (int i = 0; i < FIT_MAX_GROUP_SIZE; i++)
        workspace->candidates[i] = (struct fit_candidates){
            .tiles = NEW(int32_t, candidate_capacity),
            .blocks = NEW(int32_t, candidate_capacity),
            .box_projections = NEW(float, candidate_capacity),
        };
    if (model->method->create_workspace_data)
        workspace->method_data = model->method->create_workspace_data(model);
    return workspace;
}

void fit_workspace_free(struct fit_workspace *workspace)
{
    if (!workspace)
        return;
    if (workspace->method_data)
        workspace->model->method->free_workspace_data(workspace->method_data);
    for (int i = 0; i < FIT_MAX_GROUP_SIZE; i++) {
        free(workspace->candidates[i].tiles);
        free(workspace->candidates[i].blocks);
        free(workspace->candidates[i].box_projections);
    }
    free(workspace->scores.chi2);
    free(workspace->scores.amplitude);
    free(workspace->samples.values);
    free(workspace->samples.weight);
    free(workspace->samples.log_amplitude);
    free(workspace->samples.scratch);
    free(workspace->hinges);
    free(workspace->band_weights);
    free(workspace->slice_penalties);
    free(workspace->slice_probabilities);
    free(workspace->redshift_distribution);
    free_search_free(workspace->free_search);
    free(workspace);
}

void fit_process_rows(const struct fit_model *model, struct fit_workspace *workspace,
                      struct fit_batch *batch, struct range sorted_range)
{
    struct fit_task task = {model, &model->search, workspace, batch};
    model->method->fit_rows(&task, sorted_range);
}

void fit_workspace_flush_distribution(struct fit_workspace *workspace, struct fit_batch *batch)
{
    int64_t *distribution = workspace->redshift_distribution;
    for (size_t s = 0; s < workspace->model->index->slice_count; s++)
        if (distribution[s] != 0) {
            __atomic_fetch_add(&batch->redshift_distribution[s], distribution[s], __ATOMIC_RELAXED);
            distribution[s] = 0;
        }
}

void fit_process_batch(const struct fit_model *model, struct fit_workspace *workspace,
                       struct fit_batch *batch)
{
    fit_process_rows(model, workspace, batch, (struct range){0, (int64_t)batch->sorted_row_count});
    fit_workspace_flush_distribution(workspace, batch);
}
