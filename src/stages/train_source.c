/* Selects and loads the columns that `train` uses. */
#include "train.h"

#include "galmap/paint/training_set.h"
#include "halo_input.h"
#include "train_series.h"

/* Tested in a job that also paints, if both catalogues provide them. */
static const char *const candidate_inputs[] = {
    "is_satellite",    "peak_mass",       "peak_vmax",
    "formation_scale", "local_density_1", "local_density_4",
};

/* The open catalogues that must provide a column. */
struct source_list {
    size_t count;
    struct halo_source **items;
};

static void source_list_add(struct source_list *list, struct halo_source *source)
{
    RESIZE(list->items, list->count + 1);
    list->items[list->count++] = source;
}

static void source_list_free(struct source_list *list)
{
    free(list->items);
}

static void source_list_close(struct source_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        halo_source_close(list->items[i]);
    source_list_free(list);
}

static bool is_provided(const struct source_list *sources, const char *name)
{
    for (size_t i = 0; i < sources->count; i++)
        if (!halo_source_has_column(sources->items[i], name))
            return false;
    return true;
}

/* `names` is a parameter. They are inputs if `is_input`, and else targets. */
static bool require_columns(const struct context *context, const struct training_source *source,
                            const struct string_list *names, bool is_input, struct error *error)
{
    for (size_t s = 0; s < source->snapshot_count; s++) {
        const struct training_snapshot *snapshot = &source->snapshots[s];
        const struct halo_options *halos =
            is_input && snapshot->match ? &snapshot->match->halos : snapshot->options;
        for (size_t i = 0; i < names->count; i++) {
            const char *name = names->items[i];
            const char *reason = halo_source_get_missing_reason(
                is_input ? snapshot->halos : snapshot->galaxies, name);
            if (reason && !(source->snapshot_count > 1 && !strcmp(name, PAINT_TIME_INPUT)))
                return param_set_error(context->settings, names, error, "%s cannot provide %s: %s",
                                       halos->path.items[0], name, reason);
        }
    }
    return true;
}

static void add_available_columns(struct string_list *columns, const char *const *names,
                                  size_t count, const struct source_list *sources)
{
    for (size_t i = 0; i < count; i++)
        if (is_provided(sources, names[i]))
            string_list_add(columns, names[i]);
}

/* Removes the entries from index `first` that are in `excluded`. */
static void remove_names(struct string_list *names, size_t first,
                         const struct string_list *excluded)
{
    size_t count = first;
    for (size_t i = first; i < names->count; i++)
        if (!string_list_contains(excluded, names->items[i]))
            names->items[count++] = names->items[i];
    names->count = count;
}

static void log_omitted_inputs(const struct context *context, const struct training_source *source)
{
    static const struct {
        const char *name, *example_column;
    } groups[] = {{"history", "mergers"}, {"environment", "local_density"}};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        const char *reason = nullptr;
        for (size_t s = 0; s < source->snapshot_count && !reason; s++)
            reason = halo_source_get_missing_reason(source->snapshots[s].halos,
                                                    groups[i].example_column);
        if (reason)
            log_info(context, "omitting the %s inputs: %s", groups[i].name, reason);
    }
}

static bool select_inputs(const struct context *context, const struct train_options *options,
                          const struct block_list *painted_halos, struct training_source *source,
                          struct error *error)
{
    const struct paint_method *method = paint_methods[options->method];
    if (!require_columns(context, source, &options->inputs, true, error) ||
        !require_columns(context, source, &options->further_inputs, true, error))
        return false;

    struct string_list *inputs = &source->config.inputs;
    string_list_add_all(inputs, &options->inputs);
    AUTO_CLEANUP(source_list_free) struct source_list sources = {};
    AUTO_CLEANUP(source_list_close) struct source_list painted_sources = {};
    for (size_t s = 0; s < source->snapshot_count; s++)
        source_list_add(&sources, source->snapshots[s].halos);
    if (inputs->count == 0) {
        for (size_t i = 0; painted_halos && i < painted_halos->count; i++) {
            struct halo_source *painted = stage_open_halo_source(
                context, (const struct halo_options *)painted_halos->items + i, NAN, error);
            if (!painted)
                return false;
            source_list_add(&painted_sources, painted);
            source_list_add(&sources, painted);
        }
        add_available_columns(inputs, halo_default_inputs, method->default_input_count, &sources);
        remove_names(inputs, 0, &options->targets);
        if (method->default_input_count >= HALO_PAPER_INPUT_COUNT)
            log_omitted_inputs(context, source);
    }
    string_list_add_all(inputs, &options->further_inputs);
    const struct training_snapshot *first = &source->snapshots[0];
    const bool has_snapshots = source->snapshot_count > 1;
    if (inputs->count == (has_snapshots && string_list_contains(inputs, PAINT_TIME_INPUT)))
        return error_set(error,
                         "%s: has none of the inputs%s, such as dm_mass or vmax; map its columns "
                         "in halos.columns",
                         (first->match ? &first->match->halos : first->options)->path.items[0],
                         painted_sources.count ? " that paint.halos provides" : "");
    if (has_snapshots)
        string_list_add(inputs, PAINT_TIME_INPUT);

    const size_t required_count = inputs->count;
    if (painted_sources.count > 0 && method->tests_candidate_inputs)
        add_available_columns(inputs, candidate_inputs, COUNT_OF(candidate_inputs), &sources);
    remove_names(inputs, required_count, &options->targets);
    source->candidate_input_count = inputs->count - required_count;
    if (inputs->count > PAINT_MAX_INPUTS)
        return param_set_error(context->settings, &options->inputs, error,
                               "%zu inputs exceed the limit of %d; list fewer", inputs->count,
                               PAINT_MAX_INPUTS);
    return true;
}

static bool select_targets(const struct context *context, const struct train_options *options,
                           struct training_source *source, struct error *error)
{
    if (!require_columns(context, source, &options->targets, false, error) ||
        !require_columns(context, source, &options->bands, false, error))
        return false;
    AUTO_CLEANUP(source_list_free) struct source_list sources = {};
    for (size_t s = 0; s < source->snapshot_count; s++)
        source_list_add(&sources, source->snapshots[s].galaxies);
    struct paint_training_config *config = &source->config;
    string_list_add_all(&config->targets, &options->targets);
    string_list_add_all(&config->bands, &options->bands);
    const bool needs_bands =
        paint_methods[options->method]->has_second_stage || options->studies.count > 0;
    const bool uses_all_bands =
        needs_bands && !param_is_specified(context->settings, &options->bands);
    for (size_t t = 0; t < HALO_TARGET_COUNT; t++) {
        const char *name = halo_targets[t];
        if (!is_provided(&sources, name) || string_list_contains(&config->inputs, name))
            continue;
        if (options->targets.count == 0)
            string_list_add(&config->targets, name);
        if (uses_all_bands && paint_is_magnitude(name))
            string_list_add(&config->bands, name);
    }
    size_t target_count = config->targets.count;
    for (size_t i = 0; i < config->bands.count; i++)
        target_count += !string_list_contains(&config->targets, config->bands.items[i]);
    if (target_count > PAINT_MAX_TARGETS)
        return param_set_error(
            context->settings, &options->targets, error,
            "%zu targets and bands exceed the limit of %d; list fewer, and join other "
            "columns to the painted catalogue on source_id",
            target_count, PAINT_MAX_TARGETS);
    if (config->targets.count == 0)
        return error_set(
            error,
            "%s: has none of the targets, such as stellar_mass; train on a hydrodynamic "
            "run, or map its columns in halos.columns",
            source->snapshots[0].options->path.items[0]);
    return true;
}

static bool open_snapshot(const struct context *context, struct training_snapshot *snapshot,
                          struct error *error)
{
    snapshot->halos = snapshot->galaxies =
        stage_open_halo_source(context, snapshot->options, NAN, error);
    if (snapshot->galaxies && snapshot->match) {
        const struct halo_info *info = halo_source_get_info(snapshot->galaxies);
        snapshot->halos = stage_open_halo_source(context, &snapshot->match->halos,
                                                 1 - info->omega_b / info->omega_m, error);
    }
    return snapshot->halos;
}

bool training_source_open(const struct context *context, const struct train_options *options,
                          const struct block_list *painted_halos, struct training_source *source,
                          struct error *error)
{
    source->config.forest =
        (struct forest_config){.tree_count = (size_t)options->tree_count,
                               .min_leaf_size = (int32_t)options->min_leaf_size};
    source->snapshot_count = options->halos.count;
    source->snapshots = NEW_ZEROED(struct training_snapshot, source->snapshot_count);
    for (size_t s = 0; s < source->snapshot_count; s++) {
        struct training_snapshot *snapshot = &source->snapshots[s];
        snapshot->options = (const struct halo_options *)options->halos.items + s;
        if (options->matches.count > 0)
            snapshot->match = (const struct halo_match_options *)options->matches.items + s;
        if (!open_snapshot(context, snapshot, error))
            return false;
    }
    return training_series_check_run(source, error) &&
           select_inputs(context, options, painted_halos, source, error) &&
           select_targets(context, options, source, error);
}

static void close_snapshot(struct training_snapshot *snapshot)
{
    if (snapshot->halos != snapshot->galaxies)
        halo_source_close(snapshot->halos);
    halo_source_close(snapshot->galaxies);
    snapshot->halos = snapshot->galaxies = nullptr;
}

void training_source_free(struct training_source *source)
{
    for (size_t s = 0; s < source->snapshot_count; s++)
        close_snapshot(&source->snapshots[s]);
    free(source->snapshots);
    string_list_free(&source->config.inputs);
    string_list_free(&source->config.targets);
    string_list_free(&source->config.bands);
}

/* Adds the columns that the cuts test, and stellar_mass, which shows how the set was selected. */
static void add_cut_columns(const struct train_options *options, struct halo_source *source,
                            struct string_list *columns)
{
    static const char *const names[] = {"subhalo_flag", "stellar_mass", "gas_mass"};
    add_available_columns(columns, names,
                          paint_methods[options->method]->applies_paper_cuts ? 3 : 2,
                          &(struct source_list){1, &source});
}

/* Neighbours below the catalogue's minimum mass were not counted, so by default that mass is stored
 * as the environment's min_mass, which a painted catalogue then uses. */
static void resolve_min_mass(const struct context *context, const struct train_options *options,
                             const struct string_list *inputs,
                             const struct halo_catalogue *catalogue,
                             struct paint_training_metadata *metadata)
{
    struct halo_environment_definition *environment = &metadata->definitions.environment;
    const double min_halo_mass = paint_find_min_halo_mass(context, &catalogue->halos);
    bool has_environment_input = false;
    for (size_t i = 0; i < inputs->count; i++)
        has_environment_input |= halo_get_column_kind(inputs->items[i]) == HALO_COLUMN_ENVIRONMENT;
    if (has_environment_input && table_find_column(&catalogue->halos, "x") &&
        min_halo_mass > 2 * environment->min_mass &&
        !param_is_specified(context->settings, &options->definitions.environment.min_mass)) {
        log_info(context, "setting environment.min_mass to the minimum dm_mass, %.3g Msun",
                 min_halo_mass);
        environment->min_mass = min_halo_mass;
    }
    metadata->resolution = fmax(catalogue->info.resolution, min_halo_mass);
}

/* Loads the galaxies of `request`, and joins them to the halos of `catalogue` by the match table.
 */
static bool join_galaxies(const struct context *context, const struct training_snapshot *snapshot,
                          const struct halo_request *request, struct halo_catalogue *catalogue,
                          struct error *error)
{
    AUTO_CLEANUP(halo_catalogue_free) struct halo_catalogue galaxies = {};
    if (!halo_catalogue_load(snapshot->galaxies, request, &galaxies, error))
        return false;
    memcpy(table_add_column(&galaxies.halos, quantity_get(galaxy_quantities, "source_id")),
           table_get_int64s(&galaxies.halos, "id"), galaxies.halos.row_count * sizeof(int64_t));
    return halo_match_catalogues(context, catalogue, &galaxies, snapshot->match, error);
}

/* On entry, `metadata` has the definitions to load with. */
static bool load_training_snapshot(const struct context *context,
                                   const struct train_options *options,
                                   const struct paint_training_config *config,
                                   struct training_snapshot *snapshot, struct table *halos,
                                   struct paint_training_metadata *metadata, struct error *error)
{
    AUTO_CLEANUP(string_list_free) struct string_list galaxy_columns = {};
    string_list_add_all(&galaxy_columns, &config->targets);
    string_list_add_all(&galaxy_columns, &config->bands);
    add_cut_columns(options, snapshot->galaxies, &galaxy_columns);
    AUTO_CLEANUP(string_list_free) struct string_list halo_columns = {};
    for (size_t i = 0; i < config->inputs.count; i++)
        if (options->halos.count == 1 || strcmp(config->inputs.items[i], PAINT_TIME_INPUT) != 0)
            string_list_add(&halo_columns, config->inputs.items[i]);
    if (options->test_fraction > 0 && string_list_contains(&config->inputs, "host_distance") &&
        halo_source_has_column(snapshot->halos, "host_id"))
        string_list_add(&halo_columns, "host_id"); /* for the population report */
    if (!snapshot->match)
        string_list_add_all(&halo_columns, &galaxy_columns);

    const struct halo_definitions definitions = metadata->definitions;
    const struct halo_request halo_request = {
        .columns = halo_columns, .definitions = definitions, .keep_unselected_rows = true};
    AUTO_CLEANUP(halo_catalogue_free) struct halo_catalogue catalogue = {};
    if (!halo_catalogue_load(snapshot->halos, &halo_request, &catalogue, error))
        return false;

    const struct halo_info *hydro = halo_source_get_info(snapshot->galaxies);
    *metadata = (struct paint_training_metadata){
        .definitions = definitions,
        .redshift = isnan(catalogue.info.redshift) ? hydro->redshift : catalogue.info.redshift,
        .dm_fraction = 1 - hydro->omega_b / hydro->omega_m,
        .box_size = catalogue.info.box_size,
        .h = catalogue.info.h,
        .is_synthetic = catalogue.info.is_synthetic || hydro->is_synthetic,
    };
    resolve_min_mass(context, options, &config->inputs, &catalogue, metadata);
    halo_catalogue_apply_selection(context, &catalogue);

    const struct halo_request galaxy_request = {.columns = galaxy_columns,
                                                .definitions = definitions};
    if (snapshot->match && !join_galaxies(context, snapshot, &galaxy_request, &catalogue, error))
        return false;
    close_snapshot(snapshot);
    return paint_gather_training_halos(context, &catalogue, snapshot->options->path.items[0],
                                       paint_methods[options->method], halos, error);
}

bool training_source_load_halos(const struct context *context, const struct train_options *options,
                                struct training_source *source, struct table *halos,
                                struct paint_training_metadata *metadata, struct error *error)
{
    const struct halo_definitions definitions =
        stage_resolve_halo_definitions(context, source->snapshots[0].halos, &options->definitions);
    metadata->definitions = definitions;
    if (source->snapshot_count == 1)
        return load_training_snapshot(context, options, &source->config, source->snapshots, halos,
                                      metadata, error);
    for (size_t s = 0; s < source->snapshot_count; s++) {
        AUTO_CLEANUP(table_free) struct table rows = {};
        struct paint_training_metadata snapshot_metadata = {.definitions = definitions};
        if (!load_training_snapshot(context, options, &source->config, &source->snapshots[s], &rows,
                                    &snapshot_metadata, error) ||
            !training_series_append(context, source, &rows, &snapshot_metadata, halos, metadata,
                                    error))
            return false;
    }
    return training_series_assign_source_ids(context, source, halos, error);
}

bool training_source_load_snapshot(const struct context *context,
                                   const struct train_options *options,
                                   const struct paint_training_config *config, size_t index,
                                   struct paint_snapshot_table *result, struct error *error)
{
    const struct halo_options *snapshot =
        (const struct halo_options *)options->snapshots.items + index;
    AUTO_RELEASE(halo_source_close)
    struct halo_source *source = stage_open_halo_source(context, snapshot, NAN, error);
    if (!source)
        return false;
    AUTO_CLEANUP(string_list_free)
    struct string_list columns = paint_get_snapshot_inputs(config);
    string_list_add_all(&columns, &config->targets);
    add_cut_columns(options, source, &columns);
    const struct halo_request request = {.columns = columns, .definitions = options->definitions};
    AUTO_CLEANUP(halo_catalogue_free) struct halo_catalogue catalogue = {};
    if (!halo_catalogue_load(source, &request, &catalogue, error))
        return false;
    result->redshift = catalogue.info.redshift;
    return paint_gather_training_halos(context, &catalogue, snapshot->path.items[0],
                                       paint_methods[options->method], &result->halos, error);
}
