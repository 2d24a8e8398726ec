#include "painter_gpu.h"

#include "galmap/device/memory.h"
#include "galmap/forest/predictor_gpu.h"
#include "galmap/kernels/paint/transforms_gpu.h"
#include "galmap/parallel/comm.h"
#include "painter_internal.h"

static_assert(GPU_PAINT_MAX_ESTIMATES == PAINT_ESTIMATE_FIRST_QUANTILE + PAINT_QUANTILE_COUNT);
static_assert(GPU_FOREST_MAX_QUANTILES == PAINT_QUANTILE_COUNT);

struct gpu_painter {
    const struct painter *painter;
    struct device_pool pool;
    /* These point to device memory. */
    const struct paint_transform *transform;
    struct gpu_paint_galaxies galaxies;
    struct gpu_forest_predictor predictors[]; /* [forest] */
};

static void upload_galaxies(struct gpu_painter *gpu_painter, bool has_satellites,
                            struct error *error)
{
    const struct paint_model *model = gpu_painter->painter->model;
    const size_t row_count = model->training_set.row_count;
    gpu_painter->galaxies.ids = device_pool_upload_copy(
        &gpu_painter->pool, paint_model_get_source_ids(model), row_count * sizeof(int64_t), error);
    const bool rescales_draws = gpu_painter->painter->transform.rescales_draws;
    if (rescales_draws)
        gpu_painter->galaxies.dm_mass = device_pool_upload_copy(
            &gpu_painter->pool, table_get_floats(&model->training_set, "dm_mass"),
            row_count * sizeof(float), error);
    for (size_t t = 0; t < model->painted_target_count && (has_satellites || rescales_draws); t++)
        gpu_painter->galaxies.values[t] = device_pool_upload_copy(
            &gpu_painter->pool, table_get_floats(&model->training_set, model->targets[t].name),
            row_count * sizeof(float), error);
}

struct gpu_painter *gpu_painter_new(const struct context *context, const struct painter *painter,
                                    bool has_satellites, struct error *error)
{
    const size_t forest_count = painter->model->forest_count;
    struct gpu_painter *gpu_painter =
        memory_new(1, sizeof *gpu_painter + forest_count * sizeof *gpu_painter->predictors);
    *gpu_painter = (struct gpu_painter){painter, {context->device}};
    gpu_painter->transform = device_pool_upload_copy(&gpu_painter->pool, &painter->transform,
                                                     sizeof painter->transform, error);
    if (painter->options.has_draws)
        upload_galaxies(gpu_painter, has_satellites, error);
    for (size_t f = 0; f < forest_count && !error->status; f++)
        forest_upload_predictor(context, painter->predictors[f], &gpu_painter->pool,
                                &gpu_painter->predictors[f], error);
    if (comm_check_error(context->comm, error))
        return gpu_painter;
    gpu_painter_free(gpu_painter);
    return nullptr;
}

void gpu_painter_free(struct gpu_painter *gpu_painter)
{
    if (!gpu_painter)
        return;
    device_pool_free(&gpu_painter->pool);
    free(gpu_painter);
}

size_t gpu_painter_get_scratch_size(const struct gpu_painter *gpu_painter, size_t row_count)
{
    const struct painter *painter = gpu_painter->painter;
    return painter_get_buffer_size(painter, row_count) +
           gpu_forest_get_scratch_size(row_count, painter->quantile_count > 0);
}

static struct gpu_paint_rows collect_columns(const struct paint_batch *batch,
                                             const struct paint_buffers *buffers)
{
    struct gpu_paint_rows rows = {
        .count = batch->row_count,
        .ids = batch->ids,
        .halo_flags = batch->halo_flags,
        .dm_mass = batch->dm_mass,
        .log_mass = buffers->rows.log_mass,
        .extrapolation_dex = buffers->rows.extrapolation_dex,
        .empty_probability = buffers->empty_probability,
        .draw_bits = buffers->draw_bits,
        .drawn_rows = buffers->drawn_rows,
        .flags = batch->flags,
        .source_ids = batch->source_ids,
    };
    memcpy(rows.inputs, batch->inputs, sizeof rows.inputs);
    memcpy(rows.features, buffers->features, sizeof rows.features);
    for (size_t t = 0; t < PAINT_MAX_TARGETS; t++)
        memcpy(rows.estimates[t], batch->estimates[t], sizeof rows.estimates[t]);
    return rows;
}

int gpu_painter_launch_batch(const struct gpu_painter *gpu_painter, const struct paint_batch *batch,
                             const int32_t *satellite_rows, void *scratch, void *stream)
{
    const struct painter *painter = gpu_painter->painter;
    const struct paint_buffers buffers = painter_map_buffers(painter, scratch, batch->row_count);
    void *forest_scratch = (char *)scratch + painter_get_buffer_size(painter, batch->row_count);
    struct gpu_paint_rows rows = collect_columns(batch, &buffers);
    rows.satellite_rows = satellite_rows;
    int status = gpu_launch_paint_inputs(gpu_painter->transform, &rows, painter->options.seed,
                                         FOREST_RANDOM_DRAW, stream);
    for (size_t f = 0; f < painter->model->forest_count && !status; f++) {
        const struct forest_call call = painter_prepare_forest_call(painter, f, batch, &buffers);
        status = forest_launch_prediction(&gpu_painter->predictors[f], &call.batch, &call.request,
                                          forest_scratch, stream);
    }
    return status
               ?: gpu_launch_paint_outputs(gpu_painter->transform, &rows, &gpu_painter->galaxies,
                                           stream);
}
