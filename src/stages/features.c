/* The `features` stage: computes the inputs of a halo catalogue once, and stores them. */
#include <math.h>
#include <string.h>

#include "galmap/core/log.h"
#include "galmap/halo/catalogue_file.h"
#include "galmap/parallel/comm.h"
#include "halo_input.h"
#include "stage.h"

struct features_options {
    struct halo_options halos;
    struct halo_definitions definitions;
    struct string_list inputs, carry;
    const char *output;
};

#define OFFSET(field) offsetof(struct features_options, field)
static const struct param params[] = {
    {"halos", PARAM_BLOCK, OFFSET(halos), "Halo catalogue", .block = &halo_options_block,
     .is_required = true},
    {"environment", PARAM_BLOCK, OFFSET(definitions.environment),
     "Which halos count as neighbours, for the `local_*` inputs", .block = &halo_environment_block},
    {"history", PARAM_BLOCK, OFFSET(definitions.history),
     "Which mergers count, for the merger history inputs", .block = &halo_history_block},
    {"inputs", PARAM_STRING_LIST, OFFSET(inputs),
     "Halo properties to write; by default `host_id` and each default input of `train` that is "
     "available"},
    {"carry", PARAM_STRING_LIST, OFFSET(carry),
     "Further columns to write, such as `vx`, `peak_mass`, `local_density_8` or any file column"},
    {"output", PARAM_OUTPUT, OFFSET(output), "Features file to write", .is_required = true},
    {},
};
static const struct param_block block = {params, sizeof(struct features_options)};

/* An input is required if the user specified part of its definition. */
static bool is_input_required(const struct settings *settings,
                              const struct halo_definitions *definitions, const char *input)
{
    const enum halo_column_kind kind = halo_get_column_kind(input);
    if (kind == HALO_COLUMN_ENVIRONMENT)
        return param_is_specified(settings, &definitions->environment.side) ||
               param_is_specified(settings, &definitions->environment.min_mass);
    if (kind == HALO_COLUMN_MERGERS)
        return param_is_specified(settings, &definitions->history.major_ratio) ||
               param_is_specified(settings, &definitions->history.min_mass);
    return false;
}

/* Adds the default inputs that are available or required, and logs the omitted ones. */
static void add_default_inputs(const struct context *context,
                               const struct features_options *options, struct halo_source *source,
                               struct string_list *columns)
{
    const char *logged_reason = "";
    for (size_t i = 0; i < HALO_DEFAULT_INPUT_COUNT; i++) {
        const char *input = halo_default_inputs[i];
        const char *reason = halo_source_get_missing_reason(source, input);
        if (!reason || (i < HALO_PAPER_INPUT_COUNT &&
                        is_input_required(context->settings, &options->definitions, input))) {
            string_list_add(columns, input);
            continue;
        }
        const enum halo_column_kind kind = halo_get_column_kind(input);
        if (kind == HALO_COLUMN_INTRINSIC ||
            (i >= HALO_PAPER_INPUT_COUNT && strcmp(reason, logged_reason) != 0))
            log_info(context, "omitting %s: %s", input, reason);
        else if (strcmp(reason, logged_reason) != 0)
            log_info(context, "omitting the %s: %s",
                     kind == HALO_COLUMN_MERGERS ? "history" : "environment", reason);
        logged_reason = reason;
    }
    if (string_list_contains(columns, "host_mass") && halo_source_has_column(source, "host_id"))
        string_list_add(columns, "host_id");
}

static void free_request(struct halo_request *request)
{
    string_list_free(&request->columns);
}

/* Requests the inputs, and the training targets that the catalogue has. The caller frees the
 * zeroed `request` with free_request, even on failure. */
static bool build_request(const struct context *context, const struct features_options *options,
                          struct halo_source *source, struct halo_request *request,
                          struct error *error)
{
    struct string_list *columns = &request->columns;
    string_list_add_all(columns, &options->inputs);
    if (options->inputs.count == 0)
        add_default_inputs(context, options, source, columns);
    if (columns->count == 0)
        return param_set_error(context->settings, &options->halos.path, error,
                               "the catalogue has no input column; map its columns under "
                               "`columns`");

    for (size_t i = 0; i < HALO_TARGET_COUNT; i++)
        if (halo_source_has_column(source, halo_targets[i]))
            string_list_add(columns, halo_targets[i]);
    if (halo_source_has_column(source, "subhalo_flag"))
        string_list_add(columns, "subhalo_flag");
    request->carried_columns = options->carry;
    request->definitions = stage_resolve_halo_definitions(context, source, &options->definitions);
    request->allow_deferred_columns = true;
    return true;
}

static bool estimate_resources(const struct context *context, const void *stage_options,
                               struct resource_estimate *estimate, struct error *error)
{
    const struct features_options *options = stage_options;
    AUTO_RELEASE(halo_source_close)
    struct halo_source *source = stage_open_halo_source(context, &options->halos, NAN, error);
    AUTO_CLEANUP(free_request) struct halo_request request = {};
    struct halo_size_estimate size;
    if (!source || !build_request(context, options, source, &request, error) ||
        !halo_catalogue_estimate_size(source, &request, &size, error))
        return false;
    *estimate = (struct resource_estimate){size.peak_bytes / comm_get_size(context->comm),
                                           size.column_bytes};
    return true;
}

/* Writes the loaded columns, then loads and writes each group of deferred columns. */
static bool write_catalogue(const struct context *context, const char *path,
                            struct halo_source *source, struct halo_catalogue *catalogue,
                            struct error *error)
{
    const double start_time = clock_get_seconds();
    AUTO_RELEASE(hdf5_writer_free)
    struct hdf5_writer *writer = halo_catalogue_create_file(context, path, catalogue, error);
    if (!writer)
        return false;
    hdf5_write_distributed_table(writer, "/Halos", &catalogue->halos);
    while (halo_catalogue_has_deferred_columns(catalogue)) {
        if (!halo_catalogue_load_deferred(source, catalogue, error))
            return false;
        hdf5_write_distributed_table(writer, "/Halos", &catalogue->halos);
    }
    if (!hdf5_writer_commit(writer, error))
        return false;
    log_info(context, "writing took %.2f s", clock_get_seconds() - start_time);
    return true;
}

static bool run_features_stage(const struct context *context, const void *stage_options,
                               const struct job *, struct error *error)
{
    const struct features_options *options = stage_options;
    AUTO_RELEASE(halo_source_close)
    struct halo_source *source = stage_open_halo_source(context, &options->halos, NAN, error);
    AUTO_CLEANUP(free_request) struct halo_request request = {};
    AUTO_CLEANUP(halo_catalogue_free) struct halo_catalogue catalogue = {};
    return source && build_request(context, options, source, &request, error) &&
           halo_catalogue_load(source, &request, &catalogue, error) &&
           write_catalogue(context, options->output, source, &catalogue, error);
}

const struct stage features_stage = {
    .name = "features",
    .summary =
        "Compute the halos' environment and merger history, and store them for train and paint",
    .block = &block,
    .estimate = estimate_resources,
    .run = run_features_stage,
    .has_gpu_kernels = true,
};
