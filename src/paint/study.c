#include "galmap/paint/study.h"

#include "galmap/core/range.h"
#include "galmap/core/string.h"
#include "methods.h"
#include "sample.h"
#include "validation.h"

void paint_comparison_free(struct paint_comparison *comparison)
{
    for (size_t m = 0; m < comparison->model_count; m++)
        free(comparison->model_names[m]);
    free(comparison->model_names);
    free(comparison->scores);
    table_free(&comparison->baseline_predictions);
    free(comparison->training_row_counts);
    *comparison = (struct paint_comparison){};
}

static void append_model(struct paint_comparison *comparison, const char *name,
                         const struct paint_scores *scores)
{
    const size_t index = comparison->model_count++;
    RESIZE(comparison->model_names, comparison->model_count);
    RESIZE(comparison->scores, comparison->model_count);
    comparison->model_names[index] = string_format("%s", name);
    comparison->scores[index] = *scores;
}

/* Logs one score of each model and target. */
static void log_comparison(const struct context *context, const struct paint_comparison *comparison,
                           enum paint_score score, const char *score_label)
{
    const struct string_list *targets = &comparison->targets;
    AUTO_FREE char *header = string_format("%-24s", score_label);
    for (size_t t = 0; t < targets->count; t++)
        string_append(&header, " %12s", targets->items[t]);
    log_info(context, "/Studies/%s:", comparison->name);
    log_info(context, "  %s", header);
    for (size_t m = 0; m < comparison->model_count; m++) {
        AUTO_FREE char *line = string_format("%-24s", comparison->model_names[m]);
        for (size_t t = 0; t < targets->count; t++)
            string_append(&line, " %12.4f", comparison->scores[m].values[score][t]);
        log_info(context, "  %s", line);
    }
}

struct paint_comparison paint_run_ablation_study(const struct context *context,
                                                 const struct paint_study *study,
                                                 const char *method_name,
                                                 const struct paint_scores *scores)
{
    static const struct {
        const char *name;
        unsigned improvements;
    } variants[] = {
        {"baseline", 0},
        {"logarithm", PAINT_IMPROVE_LOGARITHM},
        {"further inputs", PAINT_IMPROVE_INPUTS},
        {"two stages", PAINT_IMPROVE_TWO_STAGES},
    };
    struct paint_comparison comparison = {"Ablation", study->config.targets};
    for (size_t v = 0; v < COUNT_OF(variants); v++) {
        const unsigned improvements = variants[v].improvements;
        if (improvements == PAINT_IMPROVE_TWO_STAGES && study->config.bands.count == 0)
            continue;
        const struct paint_training_config config =
            copy_config_with_improvements(&study->config, improvements);
        AUTO_RELEASE(paint_model_free)
        struct paint_model *model =
            paint_paper_method.train_model(context, study->training_set, &config);
        const struct paint_scores variant_scores =
            paint_score_means(context, model, study->test_set,
                              improvements == 0 ? &comparison.baseline_predictions : nullptr);
        append_model(&comparison, variants[v].name, &variant_scores);
    }
    append_model(&comparison, method_name, scores);
    log_comparison(context, &comparison, PAINT_SCORE_MBE, "MBE");
    return comparison;
}

/* The first `sample_size` rows of one fixed permutation, so that the samples are nested. */
static struct table create_nested_sample(const struct context *context,
                                         const struct paint_study *study, size_t sample_size)
{
    const size_t row_count = study->training_set->row_count;
    AUTO_FREE size_t *permutation = NEW(size_t, row_count);
    for (size_t i = 0; i < row_count; i++) {
        const struct random_bits bits =
            random_generate_bits(study->config.forest.seed, FOREST_RANDOM_LEARNING_CURVE, i, 0);
        const size_t j = random_get_index(bits.word[0], (uint32_t)i + 1);
        permutation[i] = j < i ? permutation[j] : i;
        permutation[j] = i;
    }
    struct table sample = sample_copy_rows(context, study->training_set, nullptr);
    table_select_rows(&sample, permutation, sample_size, context->thread_count);
    return sample;
}

struct paint_comparison paint_run_learning_curve_study(const struct context *context,
                                                       const struct paint_study *study)
{
    const struct paint_training_config config = copy_config_with_improvements(&study->config, 0);
    const int64_t row_count = (int64_t)study->training_set->row_count;
    struct paint_comparison comparison = {"LearningCurves", config.targets};
    int64_t sample_size;
    do {
        const size_t index = comparison.model_count;
        sample_size = MIN(llround(pow(10, 1 + 0.5 * (double)index)), row_count);
        AUTO_CLEANUP(table_free)
        struct table sample = create_nested_sample(context, study, (size_t)sample_size);
        const struct paint_scores scores = validation_score_config(
            context, &paint_paper_method, &config, &sample, study->test_set);
        AUTO_FREE char *name = string_format("%lld rows", (long long)sample_size);
        append_model(&comparison, name, &scores);
        RESIZE(comparison.training_row_counts, comparison.model_count);
        comparison.training_row_counts[index] = sample_size;
    } while (sample_size < row_count);
    log_comparison(context, &comparison, PAINT_SCORE_PEARSON, "r");
    return comparison;
}

/* Sorts the bands by ascending importance in a second stage that has all of them. */
static void rank_bands(const struct context *context, const struct table *training_set,
                       const struct paint_training_config *config, const char **ranked_bands)
{
    AUTO_RELEASE(paint_model_free)
    struct paint_model *model = paint_paper_method.train_model(context, training_set, config);
    const struct forest *second_stage = &model->forests[model->forest_count - 1].forest;
    const size_t band_count = config->bands.count;
    const double *importances = second_stage->importances + second_stage->input_count - band_count;
    for (size_t i = 0; i < band_count; i++) {
        size_t rank = 0;
        for (size_t j = 0; j < band_count; j++)
            rank += importances[j] < importances[i] || (importances[j] == importances[i] && j < i);
        ranked_bands[rank] = config->bands.items[i];
    }
}

/* Scores a second stage on each prefix of `bands`. A model is named by its bands' letters. */
static struct paint_comparison compare_band_prefixes(const struct context *context,
                                                     const struct paint_study *study,
                                                     const struct paint_training_config *config,
                                                     const char **bands, const char *name)
{
    struct paint_comparison comparison = {name, config->targets};
    struct paint_training_config prefix_config = *config;
    AUTO_FREE char *model_name = nullptr;
    for (size_t b = 0; b < config->bands.count; b++) {
        prefix_config.bands = (struct string_list){b + 1, bands};
        const struct paint_scores scores = validation_score_config(
            context, &paint_paper_method, &prefix_config, study->training_set, study->test_set);
        string_append(&model_name, "%s", bands[b] + strlen("mag_"));
        append_model(&comparison, model_name, &scores);
    }
    log_comparison(context, &comparison, PAINT_SCORE_MBE, "MBE");
    return comparison;
}

void paint_run_band_study(const struct context *context, const struct paint_study *study,
                          struct paint_comparison *worst_first, struct paint_comparison *best_first)
{
    struct paint_training_config config =
        copy_config_with_improvements(&study->config, PAINT_IMPROVE_TWO_STAGES);
    /* The target is stellar_mass, or the first target if that is absent. */
    const size_t target_index =
        string_list_find(&config.targets, "stellar_mass") % config.targets.count;
    config.targets = (struct string_list){1, config.targets.items + target_index};

    const char *ascending[PAINT_MAX_TARGETS] = {}, *descending[PAINT_MAX_TARGETS] = {};
    rank_bands(context, study->training_set, &config, ascending);
    for (size_t b = 0; b < config.bands.count; b++)
        descending[b] = ascending[config.bands.count - 1 - b];
    *worst_first = compare_band_prefixes(context, study, &config, ascending, "Bands/WorstFirst");
    *best_first = compare_band_prefixes(context, study, &config, descending, "Bands/BestFirst");
}

static void append_default_model(const struct context *context, const struct paint_study *study,
                                 const struct string_list *inputs, const char *name,
                                 struct paint_comparison *comparison)
{
    struct paint_training_config config = study->config;
    config.inputs = *inputs;
    const struct paint_scores scores = validation_score_config(
        context, &paint_default_method, &config, study->training_set, study->test_set);
    append_model(comparison, name, &scores);
}

struct paint_comparison paint_run_input_study(const struct context *context,
                                              const struct paint_study *study)
{
    const struct string_list *all_inputs = &study->config.inputs;
    struct paint_comparison comparison = {"Inputs", study->config.targets};
    AUTO_CLEANUP(string_list_free)
    struct string_list inputs = paint_get_baseline_inputs(&study->config);
    append_default_model(context, study, &inputs, "baseline inputs", &comparison);
    for (size_t i = 0; i < all_inputs->count; i++)
        if (!string_list_contains(&inputs, all_inputs->items[i])) {
            string_list_add(&inputs, all_inputs->items[i]);
            append_default_model(context, study, &inputs, all_inputs->items[i], &comparison);
            inputs.count--;
        }
    append_default_model(context, study, all_inputs, "all inputs", &comparison);
    log_comparison(context, &comparison, PAINT_SCORE_RMSE, "RMSE");
    return comparison;
}

struct string_list paint_get_snapshot_inputs(const struct paint_training_config *config)
{
    struct string_list inputs = paint_get_baseline_inputs(config);
    if (config->snapshots.count > 0) {
        /* One input alone would have an importance of 1 at all times. */
        if (inputs.count == 2)
            string_list_add_all(&inputs, &config->inputs);
        const size_t index = string_list_find(&inputs, PAINT_TIME_INPUT);
        memmove(inputs.items + index, inputs.items + index + 1,
                (--inputs.count - index) * sizeof *inputs.items);
    }
    return inputs;
}

void paint_importances_free(struct paint_importances *importances)
{
    string_list_free(&importances->baseline_inputs);
    free(importances->redshifts);
    free(importances->values);
    free(importances->baseline_values);
    *importances = (struct paint_importances){};
}

/* Fills values[target][input] from single-stage, per-target forests on all inputs. */
static void measure_importances(const struct context *context,
                                const struct paint_training_config *study_config,
                                const struct table *halos, unsigned improvements, double *values)
{
    struct paint_training_config config =
        copy_config_with_improvements(study_config, improvements | PAINT_IMPROVE_INPUTS);
    const struct string_list *inputs = &config.inputs;
    config.bands.count = 0;
    AUTO_RELEASE(paint_model_free)
    struct paint_model *model = paint_paper_method.train_model(context, halos, &config);
    for (size_t t = 0; t < model->painted_target_count; t++)
        memcpy(values + t * inputs->count, model->forests[t].forest.importances,
               inputs->count * sizeof *values);
}

static void log_baseline_importances(const struct context *context,
                                     const struct paint_importances *importances)
{
    const struct string_list *targets = &importances->targets,
                             *inputs = &importances->baseline_inputs;
    const size_t target = string_list_find(targets, "stellar_mass") % targets->count;
    for (size_t s = 0; s < importances->snapshot_count; s++) {
        const double *values =
            importances->baseline_values + (s * targets->count + target) * inputs->count;
        AUTO_FREE char *text = nullptr;
        for (size_t i = 0; i < inputs->count; i++)
            string_append(&text, "%s%s %.2f", i ? ", " : "", inputs->items[i], values[i]);
        log_info(context, "importances for %s at redshift %.2f: %s", targets->items[target],
                 importances->redshifts[s], text);
    }
}

struct paint_importances paint_run_importance_study(const struct context *context,
                                                    const struct paint_study *study,
                                                    const struct paint_snapshot_table *snapshots,
                                                    size_t snapshot_count)
{
    struct paint_importances result = {
        .targets = study->config.targets,
        .inputs = study->config.inputs,
        .baseline_inputs = paint_get_snapshot_inputs(&study->config),
        .snapshot_count = snapshot_count,
        .redshifts = NEW(double, snapshot_count),
    };
    result.values = NEW(double, result.targets.count * result.inputs.count);
    measure_importances(context, &study->config, study->training_set, PAINT_IMPROVE_LOGARITHM,
                        result.values);

    struct paint_training_config baseline = study->config;
    baseline.inputs = result.baseline_inputs;
    baseline.snapshots.count = 0;
    const size_t stride = result.targets.count * result.baseline_inputs.count;
    result.baseline_values = NEW(double, snapshot_count * stride);
    for (size_t s = 0; s < snapshot_count; s++) {
        result.redshifts[s] = snapshots[s].redshift;
        measure_importances(context, &baseline, &snapshots[s].halos, 0,
                            result.baseline_values + s * stride);
    }
    log_baseline_importances(context, &result);
    return result;
}
