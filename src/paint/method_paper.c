/* The methods of Jo and Kim (2019): one forest per target, optionally in two stages. */
#include "methods.h"
#include "model_forests.h"
#include "sample.h"
#include "validation.h"

constexpr int BASELINE_INPUT_COUNT = 3;
constexpr unsigned IMPROVEMENT_COMBINATION_COUNT = 8;

struct string_list paint_get_baseline_inputs(const struct paint_training_config *config)
{
    const struct string_list *inputs = &config->inputs;
    const char *names[BASELINE_INPUT_COUNT] = {"dm_mass", "velocity_dispersion", "vmax"};
    const struct string_list baseline = {BASELINE_INPUT_COUNT, names};
    struct string_list selected = {};
    for (size_t i = 0; i < inputs->count; i++)
        if (string_list_contains(&baseline, inputs->items[i]))
            string_list_add(&selected, inputs->items[i]);
    if (selected.count == 0)
        string_list_add_all(&selected, inputs);
    if (config->snapshots.count > 0)
        string_list_add(&selected, PAINT_TIME_INPUT);
    return selected;
}

/* Appends a forest on all inputs, or on the baseline's. */
static struct paint_forest *add_forest(struct paint_model *model,
                                       const struct paint_training_config *config,
                                       bool uses_all_inputs)
{
    const struct string_list *inputs = &config->inputs;
    struct paint_forest *forest = paint_model_add_forest(model);
    AUTO_CLEANUP(string_list_free) struct string_list baseline = paint_get_baseline_inputs(config);
    for (size_t i = 0; i < inputs->count; i++)
        if (uses_all_inputs || string_list_contains(&baseline, inputs->items[i]))
            forest->input_indices[forest->input_count++] = (int32_t)i;
    return forest;
}

/* Appends the forests of the targets whose PAINT_IMPROVE_INPUTS bit equals `uses_all_inputs`. Those
 * with two stages share one intermediate forest, which precedes them. */
static void add_forest_group(struct paint_model *model, const struct paint_training_config *config,
                             const int32_t *band_indices, bool uses_all_inputs)
{
    bool has_first_stage = false;
    for (size_t t = 0; t < model->painted_target_count; t++) {
        const unsigned improvements = config->improvements[t];
        if (uses_all_inputs != (bool)(improvements & PAINT_IMPROVE_INPUTS))
            continue;
        const size_t band_count = improvements & PAINT_IMPROVE_TWO_STAGES ? config->bands.count : 0;
        if (band_count > 0 && !has_first_stage) {
            struct paint_forest *first_stage = add_forest(model, config, uses_all_inputs);
            first_stage->is_intermediate = has_first_stage = true;
            for (size_t b = 0; b < band_count; b++)
                first_stage->target_indices[first_stage->target_count++] = band_indices[b];
        }
        struct paint_forest *forest = add_forest(model, config, uses_all_inputs);
        for (size_t b = 0; b < band_count; b++)
            forest->input_indices[forest->input_count++] =
                (int32_t)model->input_count + band_indices[b];
        forest->target_indices[forest->target_count++] = (int32_t)t;
        forest->is_linear =
            !(improvements & PAINT_IMPROVE_LOGARITHM) && model->targets[t].range.is_logarithmic;
    }
}

static struct paint_model *train_per_target_model(const struct context *context,
                                                  const struct table *halos,
                                                  const struct paint_training_config *config)
{
    AUTO_CLEANUP(string_list_free) struct string_list targets = {};
    string_list_add_all(&targets, &config->targets);
    string_list_add_all(&targets, &config->bands);
    int32_t band_indices[PAINT_MAX_TARGETS] = {};
    for (size_t b = 0; b < config->bands.count; b++)
        band_indices[b] = (int32_t)string_list_find(&targets, config->bands.items[b]);

    struct table training_set = sample_copy_rows(context, halos, nullptr);
    struct paint_model *model = paint_model_new(context, &training_set, &config->inputs, &targets);
    model->painted_target_count = config->targets.count;
    model->snapshots = config->snapshots;
    add_forest_group(model, config, band_indices, false);
    add_forest_group(model, config, band_indices, true);
    model_train_forests(context, model, config);
    return model;
}

/* The targets that need validating with `improvements`. A magnitude is already logarithmic, so with
 * PAINT_IMPROVE_LOGARITHM it would repeat an earlier combination. The caller frees the list. */
static struct string_list list_affected_targets(const struct string_list *targets,
                                                unsigned improvements)
{
    struct string_list affected = {};
    for (size_t t = 0; t < targets->count; t++)
        if (!(improvements & PAINT_IMPROVE_LOGARITHM) || !paint_is_magnitude(targets->items[t]))
            string_list_add(&affected, targets->items[t]);
    return affected;
}

/* Selects each target's improvements by minimum validation MSE. The paper's MBE is not used: it is
 * dominated by the few rows in the end bins, and by those whose logarithm is near 0. */
static void select_improvements(const struct context *context, const struct validation_split *split,
                                struct paint_training_config *config)
{
    const struct string_list *targets = &config->targets;
    const struct paint_training_config reduced = validation_reduce_config(config);
    const unsigned combination_count =
        config->bands.count ? IMPROVEMENT_COMBINATION_COUNT : PAINT_IMPROVE_TWO_STAGES;
    double min_mse[PAINT_MAX_TARGETS] = {};
    struct progress progress =
        progress_begin(context, "validating", "combinations", combination_count);
    for (unsigned improvements = 0; improvements < combination_count; improvements++) {
        struct paint_training_config candidate =
            copy_config_with_improvements(&reduced, improvements);
        candidate.targets = list_affected_targets(targets, improvements);
        struct paint_scores scores = {};
        if (candidate.targets.count > 0)
            scores = validation_score_config(context, &paint_paper_method, &candidate,
                                             &split->training_set, &split->validation_set);
        for (size_t k = 0; k < candidate.targets.count; k++) {
            const size_t t = string_list_find(targets, candidate.targets.items[k]);
            if (improvements == 0 || scores.values[PAINT_SCORE_MSE][k] < min_mse[t]) {
                min_mse[t] = scores.values[PAINT_SCORE_MSE][k];
                config->improvements[t] = improvements;
            }
        }
        string_list_free(&candidate.targets);
        progress_update(&progress, improvements + 1);
    }
    progress_end(&progress);
    for (size_t t = 0; t < targets->count; t++)
        log_info(context, "best for %s on validation rows: baseline%s%s%s", targets->items[t],
                 config->improvements[t] & PAINT_IMPROVE_LOGARITHM ? " + logarithm" : "",
                 config->improvements[t] & PAINT_IMPROVE_INPUTS ? " + further inputs" : "",
                 config->improvements[t] & PAINT_IMPROVE_TWO_STAGES ? " + two stages" : "");
}

/* The baseline uses all of config->inputs, which are its three unless the user lists others. */
static void set_baseline_improvements(const struct context *, const struct validation_split *,
                                      struct paint_training_config *config)
{
    *config = copy_config_with_improvements(config, PAINT_IMPROVE_INPUTS);
}

const struct paint_method paint_paper_method = {
    .default_input_count = HALO_PAPER_INPUT_COUNT,
    .applies_paper_cuts = true,
    .has_forest_per_target = true,
    .has_second_stage = true,
    .tune_config = select_improvements,
    .train_model = train_per_target_model,
};

const struct paint_method paint_paper_baseline_method = {
    .default_input_count = BASELINE_INPUT_COUNT,
    .applies_paper_cuts = true,
    .has_forest_per_target = true,
    .tune_config = set_baseline_improvements,
    .train_model = train_per_target_model,
};
