/* The `train` stage: trains a halo-galaxy model on a hydrodynamic simulation, and tests it. */
#include "train.h"

#include "galmap/core/settings.h"
#include "galmap/core/string.h"
#include "galmap/paint/epoch.h"
#include "galmap/paint/evaluation_output.h"
#include "galmap/paint/model_file.h"
#include "galmap/paint/population_report.h"
#include "galmap/paint/training_set.h"
#include "paint.h"
#include "stage.h"

static const char *const study_names[] = {"ablation", "importances", "learning_curves",
                                          "bands",    "inputs",      nullptr};
static const char *const band_names[] = {"mag_U", "mag_B", "mag_V", "mag_K", "mag_g",
                                         "mag_r", "mag_i", "mag_z", nullptr};

#define OFFSET(field) offsetof(struct train_options, field)
static const struct param params[] = {
    {"halos", PARAM_BLOCK_LIST, OFFSET(halos),
     "The hydrodynamic simulation to train on: one snapshot, or several of one run",
     .block = &halo_options_block, .is_required = true},
    {"match", PARAM_BLOCK_LIST, OFFSET(matches),
     "Take each galaxy's inputs from its halo's counterpart in a dark-matter-only run of the same "
     "volume; one block for each snapshot",
     .block = &halo_match_block},
    {"inputs", PARAM_STRING_LIST, OFFSET(inputs),
     "Halo columns to predict from. By default, whichever are available of `dm_mass`, "
     "`velocity_dispersion`, `vmax`, `spin`, the merger history, the environment, and the hosts' "
     "masses and distances"},
    {"further_inputs", PARAM_STRING_LIST, OFFSET(further_inputs),
     "Inputs to add to the default ones"},
    {"targets", PARAM_STRING_LIST, OFFSET(targets),
     "Columns to predict, at most 16. By default, whichever are available of `gas_mass`, "
     "`stellar_mass`, `bh_mass`, `sfr`, `metallicity` and the eight `mag_*`"},
    {"environment", PARAM_BLOCK, OFFSET(definitions.environment),
     "Which halos count as neighbours, for the `local_*` inputs", .block = &halo_environment_block},
    {"history", PARAM_BLOCK, OFFSET(definitions.history),
     "Which mergers count, for the merger history inputs", .block = &halo_history_block},
    {"method", PARAM_CHOICE, OFFSET(method),
     "`default` trains one forest for all targets; `paper` is the best model of Jo and Kim (2019), "
     "and `paper-baseline` their baseline",
     "default", .choices = paint_method_names},
    {"bands", PARAM_STRING_LIST, OFFSET(bands),
     "For `method: paper`, the predicted magnitudes that a second forest may take as inputs; by "
     "default all",
     .choices = band_names},
    {"trees", PARAM_INTEGER, OFFSET(tree_count), "Number of trees in each forest", "100", .min = 1,
     .max = FOREST_MAX_TREES},
    {"min_leaf", PARAM_INTEGER, OFFSET(min_leaf_size),
     "Minimum number of training halos in a leaf (an end node of a tree)", "5", .min = 1,
     .max = FOREST_MAX_ROWS},
    {"test_fraction", PARAM_DOUBLE, OFFSET(test_fraction),
     "Fraction of the halos to set aside for testing the forest; 0 trains on all halos", "0.2",
     .min = 0, .max = 0.95},
    {"studies", PARAM_STRING_LIST, OFFSET(studies),
     "Additional experiments, whose results are stored in the forest file without changing the "
     "forest",
     .choices = study_names},
    {"snapshots", PARAM_BLOCK_LIST, OFFSET(snapshots),
     "Catalogues at other redshifts, used only by the `importances` study",
     .block = &halo_options_block},
    {"output", PARAM_OUTPUT, OFFSET(output), "The forest file to write", .is_required = true},
    {},
};
static const struct param_block block = {params, sizeof(struct train_options)};

static bool check_input_names(const struct context *context, const struct train_options *options,
                              const struct string_list *inputs, struct error *error)
{
    for (size_t i = 0; i < inputs->count; i++) {
        const char *name = inputs->items[i];
        if (string_list_contains(&options->targets, name) ||
            string_list_contains(&options->bands, name))
            return param_set_error(context->settings, inputs, error,
                                   "%s is also in targets or bands; remove it from one list", name);
        if (!strcmp(name, "id") || !strcmp(name, "flags") || !strcmp(name, "host_id") ||
            !strcmp(name, "source_id"))
            return param_set_error(context->settings, inputs, error,
                                   "%s is not a physical property of a halo; remove it", name);
    }
    return true;
}

static bool check_target_names(const struct context *context, const struct string_list *targets,
                               struct error *error)
{
    for (size_t t = 0; t < targets->count; t++) {
        const char *name = targets->items[t];
        bool is_taken = paint_is_reserved_name(name);
        for (size_t other = 0; other < targets->count; other++)
            is_taken |= strcmp(name, targets->items[other]) != 0 &&
                        paint_is_estimate_name(name, targets->items[other]);
        if (is_taken || strchr(name, '/'))
            return param_set_error(context->settings, targets, error,
                                   "%s %s; rename it in halos.columns", name,
                                   is_taken ? "is the name of another column of a painted catalogue"
                                            : "cannot be stored under a name with a slash");
    }
    return true;
}

static bool check_train_options(const struct context *context, const void *parsed,
                                struct error *error)
{
    const struct train_options *options = parsed;
    if (!check_target_names(context, &options->targets, error) ||
        !check_input_names(context, options, &options->inputs, error) ||
        !check_input_names(context, options, &options->further_inputs, error))
        return false;
    if (options->halos.count > PAINT_MAX_SNAPSHOTS)
        return param_set_error(context->settings, &options->halos, error,
                               "%zu snapshots exceed the limit of %d; list fewer",
                               options->halos.count, PAINT_MAX_SNAPSHOTS);
    if (options->matches.count > 0 && options->matches.count != options->halos.count)
        return param_set_error(
            context->settings, &options->matches, error,
            "has %zu blocks, but train.halos has %zu; give one for each snapshot",
            options->matches.count, options->halos.count);
    if (options->halos.count > 1 && string_list_contains(&options->targets, PAINT_TIME_INPUT))
        return param_set_error(
            context->settings, &options->targets, error,
            "%s is an input of a forest of several snapshots; rename it in halos.columns",
            PAINT_TIME_INPUT);
    const bool has_importances = string_list_contains(&options->studies, "importances");
    if (options->test_fraction == 0 && options->studies.count > has_importances)
        return param_set_error(
            context->settings, &options->studies, error,
            "all studies but importances need test rows; set test_fraction above 0");
    if (options->snapshots.count > 0 && !has_importances)
        return param_set_error(context->settings, &options->snapshots, error,
                               "is used only by the importances study; add importances to studies");
    if (options->bands.count > 0 && !paint_methods[options->method]->has_second_stage &&
        options->studies.count == 0)
        return param_set_error(
            context->settings, &options->bands, error,
            "is used only by method: paper and by studies, but the method is %s; remove it",
            paint_method_names[options->method]);
    return true;
}

/* Removes from `names` the targets that are zero in all training rows, and so have no mean. That is
 * an error if the user listed them in the parameter `requested`. */
static bool remove_empty_targets(const struct context *context, const struct table *training_set,
                                 const struct string_list *requested, struct string_list *names,
                                 struct error *error)
{
    size_t count = 0;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (paint_has_nonzero_values(training_set, name))
            names->items[count++] = name;
        else if (requested->count > 0)
            return param_set_error(context->settings, requested, error,
                                   "%s is zero or missing for all training halos; remove it", name);
        else
            log_warning(context, "omitting %s: it is zero or missing for all training halos", name);
    }
    names->count = count;
    return true;
}

static bool resolve_training_config(const struct context *context,
                                    const struct train_options *options,
                                    const struct table *training_set,
                                    struct training_source *source, struct error *error)
{
    struct paint_training_config *config = &source->config;
    const char *path = source->snapshots[0].options->path.items[0];
    const long long row_count = (long long)training_set->row_count,
                    min_leaf_size = options->min_leaf_size;
    if (row_count < 2 * min_leaf_size)
        return error_set(
            error,
            "%s: %lld training halos are too few for min_leaf: %lld; provide more halos, or "
            "lower train.min_leaf or train.test_fraction",
            path, row_count, min_leaf_size);
    const long long max_leaf_count = options->tree_count * (row_count / min_leaf_size);
    if (max_leaf_count > FOREST_MAX_LEAVES)
        return param_set_error(
            context->settings, &options->tree_count, error,
            "gives up to %lld leaves, above the limit of %d; lower it, or raise min_leaf",
            max_leaf_count, FOREST_MAX_LEAVES);
    for (size_t s = 0; s < config->snapshots.count; s++) {
        AUTO_FREE bool *is_selected =
            paint_mark_snapshot_rows(training_set, config->snapshots.redshifts[s]);
        if (!memchr(is_selected, true, training_set->row_count))
            return error_set(error,
                             "%s: all its halos were held out; remove this snapshot, or lower "
                             "train.test_fraction",
                             source->snapshots[s].options->path.items[0]);
    }
    if (!remove_empty_targets(context, training_set, &options->targets, &config->targets, error) ||
        !remove_empty_targets(context, training_set, &options->bands, &config->bands, error))
        return false;
    if (config->targets.count == 0)
        return error_set(error, "%s: no training halo has a galaxy; train on a hydrodynamic run",
                         path);
    if (string_list_contains(&options->studies, "bands") && config->bands.count == 0)
        return param_set_error(
            context->settings, &options->studies, error,
            "the bands study needs magnitudes, but none are selected from %s; remove it", path);

    if (source->candidate_input_count > 0)
        paint_select_inputs(context, training_set, config, source->candidate_input_count);
    AUTO_FREE char *input_names = string_join(config->inputs.items, config->inputs.count);
    log_info(context, "training %zu targets on %lld halos, with the inputs %s",
             config->targets.count, row_count, input_names);
    return true;
}

static bool write_importance_study(const struct context *context,
                                   const struct train_options *options,
                                   const struct paint_study *study, double training_redshift,
                                   struct hdf5_writer *writer, struct error *error)
{
    const struct paint_snapshots *trained = &study->config.snapshots;
    const size_t trained_count = options->halos.count,
                 count = trained_count + options->snapshots.count;
    AUTO_FREE struct paint_snapshot_table *snapshots =
        NEW_ZEROED(struct paint_snapshot_table, count);
    snapshots[0] = (struct paint_snapshot_table){*study->training_set, training_redshift};
    for (size_t i = 0; i < trained->count; i++)
        snapshots[i] = (struct paint_snapshot_table){
            paint_copy_snapshot_rows(context, study->training_set, trained->redshifts[i]),
            trained->redshifts[i]};
    bool is_loaded = true;
    for (size_t i = trained_count; i < count && is_loaded; i++)
        is_loaded = training_source_load_snapshot(context, options, &study->config,
                                                  i - trained_count, &snapshots[i], error);
    if (is_loaded) {
        struct paint_importances importances =
            paint_run_importance_study(context, study, snapshots, count);
        paint_write_importances(&importances, writer);
        paint_importances_free(&importances);
    }
    /* A single training snapshot is borrowed. */
    for (size_t i = trained->count == 0; i < count; i++)
        table_free(&snapshots[i].halos);
    return is_loaded;
}

static void write_and_free_comparison(struct paint_comparison comparison,
                                      struct hdf5_writer *writer)
{
    paint_write_comparison(&comparison, writer);
    paint_comparison_free(&comparison);
}

/* Writes the test scores, and the studies that need test rows. */
static void evaluate_model(const struct context *context, const struct train_options *options,
                           const struct paint_study *study, struct paint_model *model,
                           double box_size, struct hdf5_writer *writer)
{
    if (study->test_set->row_count == 0) {
        log_info(context, "no halos were held out, so there are no test scores");
        return;
    }
    struct table predictions;
    const struct paint_scores scores =
        paint_score_model(context, model, study->test_set, study->config.forest.seed, &predictions);
    paint_log_scores(context, &study->config.targets, &scores);
    paint_write_test_results(study, &predictions, &scores, writer);
    paint_report_population(context, study, model, &predictions, box_size, writer);
    table_free(&predictions);

    if (string_list_contains(&options->studies, "ablation"))
        write_and_free_comparison(
            paint_run_ablation_study(context, study, paint_method_names[options->method], &scores),
            writer);
    if (string_list_contains(&options->studies, "learning_curves"))
        write_and_free_comparison(paint_run_learning_curve_study(context, study), writer);
    if (string_list_contains(&options->studies, "bands")) {
        struct paint_comparison worst_first, best_first;
        paint_run_band_study(context, study, &worst_first, &best_first);
        write_and_free_comparison(worst_first, writer);
        write_and_free_comparison(best_first, writer);
    }
    if (string_list_contains(&options->studies, "inputs"))
        write_and_free_comparison(paint_run_input_study(context, study), writer);
}

/* Unless train.inputs is given, a job that also paints selects inputs that paint.halos provides. */
static const char *get_train_dependency_key(const void *parsed, const struct job *job)
{
    const struct train_options *options = parsed;
    return options->inputs.count == 0 && job_get_options(job, &paint_stage) ? "paint.halos"
                                                                            : nullptr;
}

/* Adds the selected inputs to the stored parameters, so that they repeat the forest without the
 * `paint` section. */
static void write_selected_inputs(const struct context *context, const struct string_list *inputs,
                                  struct hdf5_writer *writer)
{
    AUTO_FREE char *list = string_format("[");
    for (size_t i = 0; i < inputs->count; i++) {
        string_append(&list, "%s", i ? ", " : "");
        yaml_append_value(&list, &(struct yaml_value){YAML_KIND_SCALAR, .text = inputs->items[i]});
    }
    string_append(&list, "]");
    AUTO_FREE char *yaml = settings_format_yaml(context->settings, "train");
    char *empty_list = strstr(yaml, "\n  inputs:");
    if (empty_list)
        empty_list[1] = '#';
    string_append(&yaml, "  inputs: %s # selected for paint.halos\n", list);
    hdf5_write_string_attribute(writer, "/Parameters", "train.inputs", list);
    hdf5_write_string_attribute(writer, "/Parameters", "yaml", yaml);
}

static bool run_train_stage(const struct context *context, const void *parsed,
                            const struct job *job, struct error *error)
{
    const struct train_options *options = parsed;
    const struct paint_options *paint_options = job_get_options(job, &paint_stage);
    AUTO_CLEANUP(training_source_free) struct training_source source = {};
    AUTO_CLEANUP(table_free) struct table halos = {};
    struct paint_training_metadata metadata;
    if (!training_source_open(context, options, paint_options ? &paint_options->halos : nullptr,
                              &source, error) ||
        !training_source_load_halos(context, options, &source, &halos, &metadata, error))
        return false;

    AUTO_CLEANUP(table_free) struct table training_set = {};
    AUTO_CLEANUP(table_free) struct table test_set = {};
    paint_split_test_set(context, &halos, options->test_fraction, job->seed, &training_set,
                         &test_set);
    metadata.training_fraction = (double)training_set.row_count / (double)halos.row_count;
    table_free(&halos);

    source.config.forest.seed = job->seed;
    AUTO_CLEANUP(string_list_free) struct string_list loaded_inputs = {};
    string_list_add_all(&loaded_inputs, &source.config.inputs);
    if (!resolve_training_config(context, options, &training_set, &source, error))
        return false;
    /* The forest must equal one that is trained on the selected inputs alone. */
    for (size_t i = 0; i < loaded_inputs.count; i++)
        if (!string_list_contains(&source.config.inputs, loaded_inputs.items[i])) {
            table_remove_column(&training_set, loaded_inputs.items[i]);
            table_remove_column(&test_set, loaded_inputs.items[i]);
        }
    AUTO_RELEASE(paint_model_free)
    struct paint_model *model =
        paint_train_model(context, paint_methods[options->method], &training_set, &source.config);

    AUTO_RELEASE(hdf5_writer_free)
    struct hdf5_writer *writer =
        paint_model_create_file(context, options->output, &metadata, error);
    if (!writer)
        return false;
    if (paint_options)
        hdf5_writer_keep_page_cache(writer);
    if (get_train_dependency_key(options, job))
        write_selected_inputs(context, &source.config.inputs, writer);
    paint_model_write_file(context, model, writer);
    hdf5_write_string_attribute(writer, "/Header", "Method", paint_method_names[options->method]);

    const struct paint_study study = {&training_set, &test_set, source.config};
    if (string_list_contains(&options->studies, "importances") &&
        !write_importance_study(context, options, &study, metadata.redshift, writer, error))
        return false;
    evaluate_model(context, options, &study, model, metadata.box_size, writer);
    return hdf5_writer_commit(writer, error);
}

static bool estimate_train_resources(const struct context *context, const void *parsed,
                                     struct resource_estimate *estimate, struct error *error)
{
    const struct train_options *options = parsed;
    AUTO_CLEANUP(training_source_free) struct training_source source = {};
    if (!training_source_open(context, options, nullptr, &source, error))
        return false;
    size_t row_count = 0;
    for (size_t s = 0; s < source.snapshot_count; s++)
        row_count += (size_t)halo_source_get_row_count(source.snapshots[s].galaxies);
    const struct paint_training_size size =
        paint_estimate_training_size(context, paint_methods[options->method], &source.config,
                                     row_count, options->test_fraction > 0);
    *estimate = (struct resource_estimate){size.memory_per_rank, size.model_file_size};
    return true;
}

const struct stage train_stage = {
    .name = "train",
    .summary = "Train a forest of decision trees that predicts galaxies from their halos",
    .block = &block,
    .check = check_train_options,
    .estimate = estimate_train_resources,
    .get_dependency_key = get_train_dependency_key,
    .run = run_train_stage,
    .has_gpu_kernels = true,
};
