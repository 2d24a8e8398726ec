/* The default method: one multi-output forest with linear trends, and its input selection. */
#include "methods.h"
#include "model_forests.h"
#include "sample.h"
#include "trend.h"
#include "validation.h"

/* The minimum fractional decrease in RMSE; well above the variation between seeds. */
constexpr double MIN_INPUT_GAIN = 0.01;

static struct paint_model *train_multi_output_model(const struct context *context,
                                                    const struct table *halos,
                                                    const struct paint_training_config *config)
{
    struct table training_set = sample_copy_rows(context, halos, nullptr);
    struct paint_model *model =
        paint_model_new(context, &training_set, &config->inputs, &config->targets);
    model->snapshots = config->snapshots;
    struct paint_forest *forest = paint_model_add_forest(model);
    forest->input_count = model->input_count;
    forest->target_count = model->target_count;
    for (size_t i = 0; i < model->input_count; i++)
        forest->input_indices[i] = (int32_t)i;
    for (size_t t = 0; t < model->target_count; t++)
        forest->target_indices[t] = (int32_t)t;
    model_train_forests(context, model, config);
    trend_fit_slopes(context, model);
    return model;
}

const struct paint_method paint_default_method = {
    .default_input_count = HALO_DEFAULT_INPUT_COUNT,
    .tests_candidate_inputs = true,
    .train_model = train_multi_output_model,
};

/* The fractional decrease in RMSE, averaged over the targets. */
static double compute_mean_gain(const struct paint_scores *before, const struct paint_scores *after,
                                size_t target_count)
{
    const double *old_rmse = before->values[PAINT_SCORE_RMSE],
                 *new_rmse = after->values[PAINT_SCORE_RMSE];
    double sum = 0, count = 0;
    for (size_t t = 0; t < target_count; t++)
        if (old_rmse[t] > 0) {
            sum += 1 - new_rmse[t] / old_rmse[t];
            count++;
        }
    return count ? sum / count : 0;
}

/* Greedy forward selection. The selected inputs are compacted within config->inputs.items. */
void paint_select_inputs(const struct context *context, const struct table *halos,
                         struct paint_training_config *config, size_t candidate_count)
{
    AUTO_CLEANUP(validation_split_free)
    struct validation_split split = validation_split_new(context, halos, config->forest.seed);
    struct paint_training_config reduced = validation_reduce_config(config);
    struct string_list *selected = &reduced.inputs;
    selected->count -= candidate_count;
    struct paint_scores best_scores = validation_score_config(
        context, &paint_default_method, &reduced, &split.training_set, &split.validation_set);
    for (size_t i = selected->count; i < config->inputs.count; i++) {
        const char *name = config->inputs.items[i];
        selected->items[selected->count++] = name;
        const struct paint_scores scores = validation_score_config(
            context, &paint_default_method, &reduced, &split.training_set, &split.validation_set);
        const double gain = compute_mean_gain(&best_scores, &scores, config->targets.count);
        log_info(context, "%s %s: it changes the validation RMSE by %+.1f%%",
                 gain >= MIN_INPUT_GAIN ? "using" : "omitting", name, -100 * gain);
        if (gain >= MIN_INPUT_GAIN)
            best_scores = scores;
        else
            selected->count--;
    }
    config->inputs.count = selected->count;
}
