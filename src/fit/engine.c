#include "galmap/fit/engine.h"

#include <omp.h>

#include "method.h"

constexpr int FIXED_ROWS_PER_CHUNK = 128;

struct fit_engine {
    const struct context *context;
    const struct fit_model *model;
    struct template_index *index;
    const struct fit_band_mapping *band_mapping;
    struct fit_batch batch;
    struct fit_workspace **workspaces; /* [thread] */
};

struct fit_engine *fit_engine_new(const struct context *context, const struct fit_model *model,
                                  struct template_index *index,
                                  const struct fit_band_mapping *band_mapping)
{
    struct fit_engine *engine = NEW(struct fit_engine, 1);
    *engine = (struct fit_engine){
        .context = context,
        .model = model,
        .index = index,
        .band_mapping = band_mapping,
        .workspaces = NEW(struct fit_workspace *, context->thread_count),
    };
    /* Each thread allocates its workspace, for NUMA locality. */
#pragma omp parallel for num_threads(context->thread_count)
    for (int thread = 0; thread < context->thread_count; thread++)
        engine->workspaces[thread] = fit_workspace_new(model);
    return engine;
}

void fit_engine_free(struct fit_engine *engine)
{
    if (!engine)
        return;
    for (int thread = 0; thread < engine->context->thread_count; thread++)
        fit_workspace_free(engine->workspaces[thread]);
    fit_batch_free(&engine->batch);
    free(engine->workspaces);
    free(engine);
}

const struct fit_batch *fit_engine_get_batch(const struct fit_engine *engine)
{
    return &engine->batch;
}

static struct range get_subrange(struct range range, int64_t part, int64_t part_count)
{
    struct range subrange = range_get_part(range.count, part, part_count);
    subrange.first += range.first;
    return subrange;
}

/* Every thread of the team calls this. */
static void distribute_rows(struct fit_engine *engine)
{
    struct fit_workspace *workspace = engine->workspaces[omp_get_thread_num()];
    struct fit_batch *batch = &engine->batch;
    int64_t thread_count = omp_get_num_threads();
    if (thread_count == 1) {
        fit_process_batch(engine->model, workspace, batch);
        return;
    }
    int64_t fixed_row_count = (int64_t)batch->fixed_row_count;
    struct range free_rows = {fixed_row_count, (int64_t)batch->sorted_row_count - fixed_row_count};

    /* The groups have equal sizes, and their number is a multiple of the thread count. */
    int64_t rows_per_round = thread_count * engine->model->method->max_free_group_size;
    int64_t group_count = (free_rows.count + rows_per_round - 1) / rows_per_round * thread_count;
#pragma omp for schedule(dynamic) nowait
    for (int64_t group = 0; group < group_count; group++)
        fit_process_rows(engine->model, workspace, batch,
                         get_subrange(free_rows, group, group_count));

#pragma omp for schedule(guided) nowait
    for (int64_t first = 0; first < fixed_row_count; first += FIXED_ROWS_PER_CHUNK)
        fit_process_rows(engine->model, workspace, batch,
                         (struct range){first, MIN(FIXED_ROWS_PER_CHUNK, fixed_row_count - first)});
    fit_workspace_flush_distribution(workspace, batch);
}

bool fit_engine_process_batch(struct fit_engine *engine, const struct photometry_batch *photometry,
                              struct error *error)
{
    fit_batch_prepare(engine->context, &engine->batch, engine->model, photometry,
                      engine->band_mapping);
    if (!template_index_build_slices(engine->index, engine->batch.required_slices, error))
        return false;
#pragma omp parallel num_threads(engine->context->thread_count)
    distribute_rows(engine);
    return true;
}
