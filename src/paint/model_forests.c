#include "model_forests.h"

#include <omp.h>

#include "galmap/kernels/simd/column_math.h"
#include "galmap/parallel/comm.h"

/* The bands are strongly correlated, and all eight would dominate the split criterion. */
constexpr int SPLIT_BAND_STRIDE = 3;
/* Gives g - r about the variance of all the default targets together. */
constexpr float COLOUR_SPLIT_SCALE = 3;

void model_compute_residuals(enum isa isa, const struct paint_model *model,
                             const struct paint_target *target, float *residuals)
{
    const size_t row_count = model->training_set.row_count;
    memcpy(residuals, target->values, row_count * sizeof *residuals);
    for (size_t i = 0; i < model->input_count && model->has_trends; i++)
        KERNEL_CALL(isa, column_add_scaled)(-target->trend[i], model->inputs[i].values, row_count,
                                            residuals);
}

struct forest_predictor *model_create_predictor(const struct context *context,
                                                const struct paint_model *model,
                                                const struct paint_forest *forest,
                                                enum forest_predictor_mode mode)
{
    const size_t row_count = model->training_set.row_count;
    AUTO_FREE float *buffer = NEW(float, row_count * forest->target_count);
    const float *columns[PAINT_MAX_TARGETS];
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t k = 0; k < forest->target_count; k++) {
        const struct paint_target *target = &model->targets[forest->target_indices[k]];
        float *values = buffer + k * row_count;
        model_compute_residuals(context->isa, model, target, values);
        for (size_t row = 0; row < row_count && forest->is_linear; row++)
            values[row] = isinf(values[row]) ? values[row] : portable_exp10f(values[row]);
        columns[k] = values;
    }
    return forest_predictor_new(context, &forest->forest, columns, forest->target_count, mode);
}

/* Scales `values` to unit variance, so that all targets weigh equally in a split. */
static float *standardise_values(float *values, size_t row_count)
{
    double sum = 0, sum_of_squares = 0;
    for (size_t i = 0; i < row_count; i++)
        sum += values[i];
    const double mean = sum / (double)row_count;
    for (size_t i = 0; i < row_count; i++)
        sum_of_squares += (values[i] - mean) * (values[i] - mean);
    const double scale = sum_of_squares > 0 ? sqrt((double)row_count / sum_of_squares) : 0;
    for (size_t i = 0; i < row_count; i++)
        values[i] = (float)((values[i] - mean) * scale);
    return values;
}

/* Unless `is_linear`, zeros and missing values are set one unit beyond the faintest value. */
static float *create_split_target(const struct paint_target *target, size_t row_count,
                                  bool is_linear)
{
    float *values = NEW(float, row_count);
    const float zero_value = target->is_magnitude ? target->range.max + 1 : target->range.min - 1;
    for (size_t i = 0; i < row_count; i++) {
        const float scaled = target->values[i];
        values[i] = isinf(scaled) ? (is_linear ? 0 : zero_value)
                    : is_linear   ? portable_exp10f(scaled)
                                  : scaled;
    }
    return standardise_values(values, row_count);
}

static const float *find_target_values(const struct paint_model *model,
                                       const struct paint_forest *forest, const char *name)
{
    for (size_t k = 0; k < forest->target_count; k++)
        if (!strcmp(model->targets[forest->target_indices[k]].name, name))
            return model->targets[forest->target_indices[k]].values;
    return nullptr;
}

/* Magnitudes vary mostly with mass, so without g - r few splits would separate red from blue
 * galaxies. Returns nullptr unless the forest has both bands. */
static float *create_colour_split_target(const struct paint_model *model,
                                         const struct paint_forest *forest)
{
    const float starless_colour = 0.75f; /* that of a galaxy without young stars */
    const float *g = find_target_values(model, forest, "mag_g");
    const float *r = find_target_values(model, forest, "mag_r");
    if (!g || !r || forest->is_intermediate)
        return nullptr;
    const size_t row_count = model->training_set.row_count;
    float *colours = NEW(float, row_count);
    for (size_t i = 0; i < row_count; i++)
        colours[i] = isfinite(g[i] - r[i]) ? g[i] - r[i] : starless_colour;
    standardise_values(colours, row_count);
    for (size_t i = 0; i < row_count; i++)
        colours[i] *= COLOUR_SPLIT_SCALE;
    return colours;
}

/* Sets means[target] to the predictions of `forest` for the training rows. Later forests are
 * trained on these instead of the true values, which a painted catalogue does not have. */
static void predict_intermediate_means(const struct context *context,
                                       const struct paint_model *model,
                                       const struct paint_forest *forest,
                                       const struct forest_training_data *data, float **means)
{
    for (size_t k = 0; k < forest->target_count; k++)
        RESIZE(means[forest->target_indices[k]], data->row_count);
    AUTO_RELEASE(forest_predictor_free)
    struct forest_predictor *predictor =
        model_create_predictor(context, model, forest, FOREST_PREDICT_MEANS);
    const struct range local_rows = comm_get_local_range(context->comm, (int64_t)data->row_count);
#pragma omp parallel num_threads(context->thread_count)
    {
        const struct range part =
            range_get_part(local_rows.count, omp_get_thread_num(), omp_get_num_threads());
        const int64_t first_row = local_rows.first + part.first;
        struct forest_batch batch = {.row_count = (size_t)part.count};
        struct forest_request request = {};
        for (size_t i = 0; i < forest->input_count; i++)
            batch.inputs[i] = data->inputs[i] + first_row;
        for (size_t k = 0; k < forest->target_count; k++)
            request.means[k] = means[forest->target_indices[k]] + first_row;
        forest_predict(predictor, nullptr, &batch, &request);
    }
    for (size_t k = 0; k < forest->target_count; k++)
        comm_allgather_in_place(context->comm, means[forest->target_indices[k]],
                                (size_t)local_rows.count, sizeof(float));
}

/* The caller frees the split targets. */
static struct forest_training_data create_training_data(const struct context *context,
                                                        const struct paint_model *model,
                                                        const struct paint_forest *forest,
                                                        float *const *intermediate_means)
{
    struct forest_training_data data = {.row_count = model->training_set.row_count,
                                        .input_count = forest->input_count};
    for (size_t i = 0; i < forest->input_count; i++) {
        const size_t index = (size_t)forest->input_indices[i];
        data.inputs[i] = index < model->input_count
                             ? model->inputs[index].values
                             : intermediate_means[index - model->input_count];
    }
    const struct paint_target *targets[PAINT_MAX_TARGETS];
    size_t count = 0;
    for (size_t k = 0, band_count = 0; k < forest->target_count; k++) {
        const struct paint_target *target = &model->targets[forest->target_indices[k]];
        if (!target->is_magnitude || band_count++ % SPLIT_BAND_STRIDE == 0)
            targets[count++] = target;
    }
    const float *values[PAINT_MAX_TARGETS + 1];
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count)
    for (size_t k = 0; k <= count; k++)
        values[k] = k < count ? create_split_target(targets[k], data.row_count, forest->is_linear)
                              : create_colour_split_target(model, forest);
    for (size_t k = 0; k <= count && values[k]; k++)
        data.split_targets[data.split_target_count++] = values[k];
    return data;
}

void model_train_forests(const struct context *context, struct paint_model *model,
                         const struct paint_training_config *config)
{
    const size_t tree_count = config->forest.tree_count;
    float *intermediate_means[PAINT_MAX_TARGETS] = {};
    struct progress progress =
        progress_begin(context, "growing", "trees", (int64_t)(model->forest_count * tree_count));
    for (size_t f = 0; f < model->forest_count; f++) {
        struct paint_forest *forest = &model->forests[f];
        const struct forest_training_data data =
            create_training_data(context, model, forest, intermediate_means);
        forest->forest =
            forest_train(context, &data, &config->forest,
                         config->log_progress ? &progress : nullptr, (int64_t)(f * tree_count));
        for (size_t k = 0; k < data.split_target_count; k++)
            free((float *)data.split_targets[k]);
        if (forest->is_intermediate) {
            forest_allgather(context, &forest->forest);
            predict_intermediate_means(context, model, forest, &data, intermediate_means);
        }
    }
    if (config->log_progress)
        progress_end(&progress);
    for (size_t t = 0; t < model->target_count; t++)
        free(intermediate_means[t]);
}
