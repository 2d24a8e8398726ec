#include "paint_pass.h"

#include "galmap/paint/resolution.h"
#include "galmap/pipeline/executor.h"
#include "halo_input.h"

/* Satellites are added down to this fraction of the complete stellar mass. */
constexpr double MIN_SATELLITE_MASS_RATIO = 1.0 / 3;

void paint_inputs_free(struct paint_inputs *inputs)
{
    string_list_free(&inputs->request.columns);
    string_list_free(&inputs->request.carried_columns);
    string_list_free(&inputs->copied_columns);
    halo_source_close(inputs->source);
}

static void select_columns(const struct paint_options *options, struct paint_inputs *inputs)
{
    static const char *const default_columns[] = {"x", "y", "z", "vx", "vy", "vz", "dm_mass"};
    struct string_list *copied = &inputs->copied_columns;
    string_list_add(copied, "id");
    for (size_t i = 0; i < COUNT_OF(default_columns); i++)
        if (halo_source_has_column(inputs->source, default_columns[i]))
            string_list_add(copied, default_columns[i]);
    for (size_t i = 0; i < options->carry.count; i++)
        if (strcmp(options->carry.items[i], "flags") != 0)
            string_list_add(copied, options->carry.items[i]);

    struct halo_request *request = &inputs->request;
    request->definitions = inputs->task.metadata->definitions;
    request->keep_unselected_rows = true;
    const struct paint_model *model = inputs->task.model;
    for (size_t i = 0; i < model->input_count; i++)
        if (!paint_is_time_input(model, model->inputs[i].name))
            string_list_add(&request->columns, model->inputs[i].name);
    if (options->unresolved_satellites)
        string_list_add(&request->columns, "host_distance");
    for (size_t i = 1; i < copied->count; i++)
        if (!string_list_contains(&request->columns, copied->items[i]))
            string_list_add(&request->carried_columns, copied->items[i]);
}

static bool check_satellite_inputs(const struct context *context,
                                   const struct paint_options *options,
                                   const struct paint_inputs *inputs, struct error *error)
{
    if (!options->unresolved_satellites)
        return true;
    const char *missing_column = paint_find_missing_satellite_column(inputs->task.model);
    if (missing_column)
        return param_set_error(context->settings, &options->unresolved_satellites, error,
                               "%s has no %s; train it with the default inputs, on a run with "
                               "positions and stellar masses",
                               options->forest, missing_column);
    const struct halo_info *info = halo_source_get_info(inputs->source);
    return (halo_source_has_column(inputs->source, "x") &&
            halo_source_has_column(inputs->source, "dm_mass") &&
            !isnan(info->box_size + info->h)) ||
           param_set_error(context->settings, &options->unresolved_satellites, error,
                           "needs the positions, dm_mass, `box_size` and `h` of %s",
                           inputs->task.halos->path.items[0]);
}

bool paint_open_inputs(const struct context *context, const struct paint_task *section,
                       size_t index, struct paint_inputs *inputs, struct error *error)
{
    const struct paint_options *options = section->options;
    inputs->task = *section;
    inputs->task.halos = (const struct halo_options *)options->halos.items + index;
    inputs->source =
        stage_open_halo_source(context, inputs->task.halos, section->metadata->dm_fraction, error);
    if (!inputs->source || !paint_check_source(context, &inputs->task, inputs->source, error))
        return false;
    select_columns(options, inputs);
    return check_satellite_inputs(context, options, inputs, error);
}

/* Loads the halos, and closes their source. */
static bool load_halos(const struct context *context, struct paint_inputs *inputs,
                       struct halo_catalogue *catalogue, struct error *error)
{
    if (!halo_catalogue_load(inputs->source, &inputs->request, catalogue, error))
        return false;
    halo_source_close(MOVE_POINTER(inputs->source));
    catalogue->info.is_synthetic |= inputs->task.metadata->is_synthetic;
    return paint_check_catalogue(context, &inputs->task, catalogue, error);
}

struct painter_options paint_resolve_painter_options(const struct paint_options *options)
{
    return (struct painter_options){.has_draws = string_list_contains(&options->estimates, "draw"),
                                    .has_means = string_list_contains(&options->estimates, "mean"),
                                    .has_quantiles =
                                        string_list_contains(&options->estimates, "quantiles")};
}

/* Only the default method has trends; the paper's methods do not match inputs by default. */
static struct paint_matching_options resolve_matching_options(const struct context *context,
                                                              const struct paint_task *task,
                                                              const struct halo_info *info)
{
    const struct paint_options *options = task->options;
    return (struct paint_matching_options){
        .catalogue_name = task->halos->path.items[0],
        .shift_inputs = param_is_specified(context->settings, &options->match_inputs)
                            ? options->match_inputs
                            : info->is_dark_matter_only && task->model->has_trends,
        .measure_completeness = options->fade_incomplete,
        .is_redshift_assumed = isnan(info->redshift) && !options->allow_redshift_mismatch,
        .resolution = info->resolution,
    };
}

void paint_cache_free(struct paint_cache *cache)
{
    painter_free(cache->painter);
    paint_matching_reference_free(cache->reference);
    paint_epoch_free(cache->epoch);
    *cache = (struct paint_cache){};
}

static void select_epoch(const struct context *context, const struct paint_model *model,
                         double redshift, struct paint_cache *cache)
{
    if (cache->epoch && cache->isa == context->isa &&
        (model->snapshots.count == 0 ||
         cache->epoch->redshift == paint_clamp_redshift(&model->snapshots, redshift)))
        return;
    paint_cache_free(cache);
    *cache = (struct paint_cache){paint_epoch_new(context, model, redshift), .isa = context->isa};
    cache->reference = paint_matching_reference_new(context, &cache->epoch->population);
}

/* Sets the stellar mass above which the catalogue is complete, and adds any unresolved satellites.
 */
static bool complete_catalogue(const struct context *context, struct paint_pass *pass,
                               struct error *error)
{
    const struct paint_task *task = &pass->inputs.task;
    const bool adds_satellites = task->options->unresolved_satellites;
    const struct paint_epoch *epoch = pass->cache->epoch;
    float resolved_fractions[MASS_GRID_SIZE];
    pass->complete_stellar_mass = NAN;
    /* A table in memory has no header for that mass, which takes a sort of the training set. */
    if ((pass->memory_output && !adds_satellites) ||
        !paint_measure_resolved_fractions(context, &epoch->population, &pass->catalogue.halos,
                                          resolved_fractions))
        return true;
    pass->complete_stellar_mass = paint_find_complete_stellar_mass(
        context, &epoch->population, resolved_fractions, adds_satellites);
    log_info(context, "the catalogue is complete above a stellar mass of %.3g Msun",
             pass->complete_stellar_mass);
    const struct paint_satellite_config config = {
        .model = &epoch->population,
        .model_rows = epoch->population_rows,
        .matching = pass->matching,
        .resolved_fractions = resolved_fractions,
        .min_stellar_mass = MIN_SATELLITE_MASS_RATIO * pass->complete_stellar_mass,
        .training_fraction = task->metadata->training_fraction,
        .seed = pass->seed,
    };
    return !adds_satellites || paint_add_satellites(context, &config, &pass->catalogue, error);
}

static void prepare_painter(const struct context *context, const struct paint_pass *pass)
{
    struct paint_cache *cache = pass->cache;
    struct painter_options options = paint_resolve_painter_options(pass->inputs.task.options);
    options.seed = pass->seed;
    options.matching = pass->matching;
    if (cache->painter && painter_update_options(cache->painter, &options))
        return;
    painter_free(cache->painter);
    cache->painter = painter_new(context, &cache->epoch->model, &options);
}

bool paint_pass_prepare(const struct context *context, const struct paint_task *section,
                        size_t index, struct paint_pass *pass, struct error *error)
{
    struct paint_inputs *inputs = &pass->inputs;
    struct halo_catalogue *catalogue = &pass->catalogue;
    if (!paint_open_inputs(context, section, index, inputs, error))
        return false;
    inputs->request.records_file_order = pass->memory_output;
    if (!load_halos(context, inputs, catalogue, error))
        return false;
    select_epoch(context, section->model, catalogue->info.redshift, pass->cache);
    const struct paint_epoch *epoch = pass->cache->epoch;
    if (epoch->model.snapshots.count > 0)
        paint_add_scale_factors(&catalogue->halos, epoch->redshift);

    const struct paint_matching_options matching_options =
        resolve_matching_options(context, &inputs->task, &catalogue->info);
    pass->matching = paint_measure_matching(context, pass->cache->reference, &catalogue->halos,
                                            &matching_options, error);
    if (!pass->matching)
        return false;
    /* After the matching, so that a halo's galaxy does not depend on `select`. */
    halo_catalogue_apply_selection(context, catalogue);
    if (!complete_catalogue(context, pass, error))
        return false;
    if (pass->memory_output)
        halo_catalogue_restore_file_order(context, catalogue);
    prepare_painter(context, pass);
    pass->paint = paint_operator_new(context, pass->cache->painter, &catalogue->halos,
                                     catalogue->local_rows.first, &inputs->copied_columns,
                                     catalogue->info.box_size, error);
    return pass->paint;
}

bool paint_pass_run(const struct context *context, struct paint_pass *pass,
                    struct hdf5_writer *writer, struct error *error)
{
    const struct paint_operator *paint = pass->paint;
    const struct halo_catalogue *catalogue = &pass->catalogue;
    const struct painter_options painter_options =
        paint_resolve_painter_options(pass->inputs.task.options);
    AUTO_CLEANUP(table_free) struct table schema = {};
    paint_operator_add_output_columns(paint, &schema);
    const size_t accumulator_count = paint_operator_get_accumulator_count(paint);
    pass->accumulators = NEW_ZEROED(int64_t, accumulator_count);
    const struct executor_config config = {
        .task_name = "painting",
        .item_name = "halos",
        .source_ops = &paint_batch_source,
        .source = paint,
        .input_schema = paint_operator_get_input_schema(paint),
        .source_columns = *paint_operator_get_source_columns(paint),
        .operator_ops = &paint_batch_operator,
        .model = paint,
        .writers = writer ? &writer : nullptr,
        .schemas = &schema,
        .output_count = 1,
        .group = "/Galaxies",
        .memory_outputs = pass->memory_output,
        .row_count = catalogue->total_row_count,
        .max_batch_row_count = painter_choose_batch_size(
            &painter_options, catalogue->local_rows.count, context->thread_count),
        .local_rows = &catalogue->local_rows,
        .accumulators = pass->accumulators,
        .accumulator_count = accumulator_count,
    };
    if (!executor_run(context, &config, error))
        return false;
    paint_operator_log_flags(context, paint, pass->accumulators, catalogue->total_row_count);
    return true;
}

void paint_pass_free(struct paint_pass *pass)
{
    free(pass->accumulators);
    paint_operator_free(pass->paint);
    free(pass->matching);
    halo_catalogue_free(&pass->catalogue);
    paint_inputs_free(&pass->inputs);
}
