#include "galmap/paint/painter.h"

#include "galmap/core/batch.h"
#include "model_forests.h"
#include "painter_internal.h"

/* A draw traverses one tree, and is fastest on chunks whose buffers stay in the cache. */
constexpr int DRAW_CHUNK_SIZE = 4096;

struct paint_workspace {
    struct scratch buffers, prediction;
};

/* Larger batches make means faster, because the predictor sorts their rows. Quantiles would gain
 * too, but need more memory. Both are slow, so each thread gets an equal number of batches. */
int64_t painter_choose_batch_size(const struct painter_options *options, int64_t row_count,
                                  int thread_count)
{
    const int64_t max_size = options->has_means && !options->has_quantiles ? 524288 : 262144;
    const int64_t batches_per_thread = options->has_means || options->has_quantiles
                                           ? row_count / (max_size * thread_count) + 1
                                           : 1;
    return MIN(row_count / (batches_per_thread * thread_count) + 1, max_size);
}

double painter_estimate_workspace_row_size(const struct paint_model *model,
                                           const struct painter_options *options)
{
    const size_t statistic_count =
        options->has_means + (size_t)PAINT_QUANTILE_COUNT * options->has_quantiles;
    const size_t width =
        model->forest_count == 1 && model->target_count == 1 ? 1 : PAINT_MAX_TARGETS;
    return statistic_count ? 4.0 * (double)(15 + 2 * model->input_count + statistic_count * width)
                           : 0;
}

static enum forest_predictor_mode select_predictor_mode(const struct painter *painter,
                                                        const struct paint_forest *forest)
{
    if (painter->options.has_means || forest->is_intermediate)
        return FOREST_PREDICT_MEANS;
    if (painter->options.has_quantiles)
        return FOREST_PREDICT_QUANTILES;
    return FOREST_PREDICT_DRAWS;
}

struct painter *painter_new(const struct context *context, const struct paint_model *model,
                            const struct painter_options *options)
{
    struct painter *painter = NEW(struct painter, 1);
    *painter = (struct painter){.model = model, .options = *options, .isa = context->isa};
    if (options->has_quantiles)
        painter->quantile_count = options->raw_quantile_count ?: PAINT_QUANTILE_COUNT;
    painter_resolve_transform(painter);
    painter->predictors = NEW(struct forest_predictor *, model->forest_count);
    for (size_t f = 0; f < model->forest_count; f++) {
        const struct paint_forest *forest = &model->forests[f];
        painter->predictors[f] =
            model_create_predictor(context, model, forest, select_predictor_mode(painter, forest));
    }
    return painter;
}

bool painter_update_options(struct painter *painter, const struct painter_options *options)
{
    const struct painter_options *current = &painter->options;
    if (options->has_draws != current->has_draws || options->has_means != current->has_means ||
        options->has_quantiles != current->has_quantiles ||
        options->raw_quantile_count != current->raw_quantile_count)
        return false;
    painter->options = *options;
    painter->transform = (struct paint_transform){};
    painter_resolve_transform(painter);
    return true;
}

void painter_free(struct painter *painter)
{
    if (!painter)
        return;
    for (size_t f = 0; f < painter->model->forest_count; f++)
        forest_predictor_free(painter->predictors[f]);
    free(painter->predictors);
    free(painter);
}

struct paint_workspace *paint_workspace_new()
{
    return NEW_ZEROED(struct paint_workspace, 1);
}

void paint_workspace_free(struct paint_workspace *workspace)
{
    if (!workspace)
        return;
    free(workspace->buffers.data);
    free(workspace->prediction.data);
    free(workspace);
}

/* Offsets of the buffers, in arrays of 4-byte words. A struct random_bits has four words, and a
 * struct paint_rescaling two. */
enum {
    LOG_MASS,
    EXTRAPOLATION,
    PROBABILITY,
    TREND,
    DRAW_BITS,
    CORRECTED_ROWS = DRAW_BITS + 4,
    DRAWN_ROWS,
    RESCALED_ROWS,
    RESCALINGS,
    FEATURES = RESCALINGS + 2
};

static size_t get_feature_count(const struct paint_model *model)
{
    return model->input_count + (model->forest_count > 1 ? model->target_count : 0);
}

size_t painter_get_buffer_size(const struct painter *painter, size_t max_row_count)
{
    return (FEATURES + get_feature_count(painter->model)) * batch_get_stride(max_row_count) *
           sizeof(float);
}

struct paint_buffers painter_map_buffers(const struct painter *painter, void *memory,
                                         size_t max_row_count)
{
    const size_t stride = batch_get_stride(max_row_count);
    float *words = memory;
    struct paint_buffers buffers = {
        .rows = {.log_mass = words + LOG_MASS * stride,
                 .extrapolation_dex = words + EXTRAPOLATION * stride},
        .draw_bits = painter->options.has_draws ? (struct random_bits *)(words + DRAW_BITS * stride)
                                                : nullptr,
        .empty_probability = words + PROBABILITY * stride,
        .drawn_rows = (int32_t *)(words + DRAWN_ROWS * stride),
        .trend = words + TREND * stride,
        .corrected_rows = (uint32_t *)(words + CORRECTED_ROWS * stride),
        .rescaled_rows = (uint32_t *)(words + RESCALED_ROWS * stride),
        .rescalings = (struct paint_rescaling *)(words + RESCALINGS * stride),
    };
    for (size_t i = 0; i < get_feature_count(painter->model); i++)
        buffers.features[i] = words + (FEATURES + i) * stride;
    return buffers;
}

static void fill_request(const struct painter *painter, const struct paint_forest *forest,
                         const struct paint_batch *batch, const struct paint_buffers *buffers,
                         struct forest_request *request)
{
    const struct paint_model *model = painter->model;
    request->draw_bits = buffers->draw_bits;
    request->drawn_rows =
        batch->source_ids || painter->transform.rescales_draws ? buffers->drawn_rows : nullptr;
    request->quantile_count = forest->is_intermediate ? 0 : painter->quantile_count;
    for (size_t k = 0; k < forest->target_count; k++) {
        const size_t t = (size_t)forest->target_indices[k];
        if (forest->is_intermediate) {
            request->means[k] = buffers->features[model->input_count + t];
            continue;
        }
        const float *levels = painter->options.raw_quantile_count
                                  ? painter->transform.quantile_levels
                                  : model->targets[t].calibrated_levels;
        request->draws[k] = batch->estimates[t][PAINT_ESTIMATE_DRAW];
        request->means[k] = batch->estimates[t][PAINT_ESTIMATE_MEAN];
        for (size_t q = 0; q < request->quantile_count; q++) {
            request->quantiles[k][q] = batch->estimates[t][PAINT_ESTIMATE_FIRST_QUANTILE + q];
            request->quantile_levels[k][q] = levels[q];
        }
    }
}

struct forest_call painter_prepare_forest_call(const struct painter *painter, size_t forest_index,
                                               const struct paint_batch *batch,
                                               const struct paint_buffers *buffers)
{
    const struct paint_forest *forest = &painter->model->forests[forest_index];
    struct forest_call call = {.batch.row_count = batch->row_count};
    for (size_t i = 0; i < forest->input_count; i++)
        call.batch.inputs[i] = buffers->features[forest->input_indices[i]];
    fill_request(painter, forest, batch, buffers, &call.request);
    return call;
}

static void process_chunk(const struct painter *painter, struct scratch *scratch,
                          const struct paint_batch *chunk, struct paint_buffers *buffers)
{
    buffers->rows.count = chunk->row_count;
    buffers->rows.flags = chunk->flags;
    painter_transform_inputs(painter, chunk, buffers);
    if (buffers->draw_bits)
        KERNEL_CALL(painter->isa, paint_generate_random_bits)(painter->options.seed,
                                                              FOREST_RANDOM_DRAW, chunk->ids,
                                                              chunk->row_count, buffers->draw_bits);
    for (size_t f = 0; f < painter->model->forest_count; f++) {
        const struct forest_call call = painter_prepare_forest_call(painter, f, chunk, buffers);
        forest_predict(painter->predictors[f], scratch, &call.batch, &call.request);
    }
    painter_transform_outputs(painter, chunk, buffers);
}

static struct paint_batch slice_batch(const struct paint_model *model,
                                      const struct paint_batch *batch, size_t first_row,
                                      size_t row_count)
{
    struct paint_batch slice = {
        .row_count = row_count,
        .ids = batch->ids + first_row,
        .halo_flags = batch->halo_flags ? batch->halo_flags + first_row : nullptr,
        .dm_mass = batch->dm_mass ? batch->dm_mass + first_row : nullptr,
        .flags = batch->flags + first_row,
        .source_ids = batch->source_ids ? batch->source_ids + first_row : nullptr,
    };
    for (size_t i = 0; i < model->input_count; i++)
        slice.inputs[i] = batch->inputs[i] + first_row;
    for (size_t t = 0; t < model->painted_target_count; t++)
        for (size_t e = 0; e < PAINT_MAX_ESTIMATES; e++)
            if (batch->estimates[t][e])
                slice.estimates[t][e] = batch->estimates[t][e] + first_row;
    return slice;
}

void painter_process_batch(const struct painter *painter, struct paint_workspace *workspace,
                           const struct paint_batch *batch)
{
    const struct paint_model *model = painter->model;
    const bool has_only_draws =
        !painter->options.has_means && painter->quantile_count == 0 && model->forest_count == 1;
    const size_t chunk_size = has_only_draws ? DRAW_CHUNK_SIZE : batch->row_count;
    void *memory =
        scratch_reserve(&workspace->buffers, 1, painter_get_buffer_size(painter, chunk_size));
    struct paint_buffers buffers = painter_map_buffers(painter, memory, chunk_size);
    for (size_t first_row = 0; first_row < batch->row_count; first_row += chunk_size) {
        const struct paint_batch chunk =
            slice_batch(model, batch, first_row, MIN(batch->row_count - first_row, chunk_size));
        process_chunk(painter, &workspace->prediction, &chunk, &buffers);
    }
}
