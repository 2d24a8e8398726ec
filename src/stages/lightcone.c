/* The `lightcone` stage: tiles painted snapshots around an observer. */
#include "galmap/lightcone/lightcone.h"

#include "galmap/core/log.h"
#include "galmap/halo/catalogue_file.h"
#include "galmap/pipeline/executor.h"
#include "paths.h"
#include "stage.h"

constexpr double MAX_REDSHIFT = 30;
constexpr int64_t BATCH_ROW_COUNT = 1 << 15;

struct lightcone_options {
    struct string_list catalogues;
    struct value_range redshift, ra, dec;
    struct double_array observer;
    bool randomise_replicas;
    struct block_list select;
    struct string_list columns;
    double omega_m;
    const char *output;
};

#define OFFSET(field) offsetof(struct lightcone_options, field)
static const struct param params[] = {
    {"catalogues", PARAM_INPUT_LIST, OFFSET(catalogues),
     "Painted snapshots of one periodic box, in any order", .is_required = true},
    {"redshift", PARAM_BLOCK, OFFSET(redshift),
     "The range of cosmological redshift; `min` is 0 by default, and `max` is at most 30",
     .block = &value_range_block, .is_required = true},
    {"ra", PARAM_BLOCK, OFFSET(ra),
     "Right ascension in degrees; by default 0 to 360. To cross zero, write `[350, 10]` or `[-10, "
     "10]`",
     .block = &value_range_block},
    {"dec", PARAM_BLOCK, OFFSET(dec), "Declination in degrees; by default -90 to 90",
     .block = &value_range_block},
    {"observer", PARAM_DOUBLE_LIST, OFFSET(observer),
     "The observer's x, y and z in the box. The +x axis points to ra = dec = 0, and +z to dec = 90",
     "[0, 0, 0]", "comoving Mpc/h", .min = -1e5, .max = 1e5},
    {"randomise_replicas", PARAM_BOOL, OFFSET(randomise_replicas),
     "Shift, reflect and rotate each copy of the box at random", "false"},
    {"select", PARAM_NAMED_BLOCKS, OFFSET(select),
     "Keep only the rows within all these ranges of painted columns, as in `{stellar_mass: {min: "
     "1e8}}`",
     .block = &value_range_block},
    {"columns", PARAM_STRING_LIST, OFFSET(columns), "The painted columns to copy; by default all"},
    {"omega_m", PARAM_DOUBLE, OFFSET(omega_m), "Omega_m at z = 0, if not in the file headers",
     .min = 0.01, .max = 1},
    {"output", PARAM_OUTPUT, OFFSET(output), "The light cone to write", .is_required = true},
    {},
};

static struct value_range resolve_range(struct value_range range, double min, double max)
{
    return (struct value_range){isnan(range.min) ? min : range.min,
                                isnan(range.max) ? max : range.max};
}

static struct lightcone_config resolve_config(const struct lightcone_options *options,
                                              uint64_t seed)
{
    const double *observer = options->observer.items;
    struct lightcone_config config = {
        .redshift = resolve_range(options->redshift, 0, NAN),
        .ra = resolve_range(options->ra, 0, 360),
        .dec = resolve_range(options->dec, -90, 90),
        .observer = {observer[0], observer[1], observer[2]},
        .randomises_replicas = options->randomise_replicas,
        .seed = seed,
    };
    if (config.ra.min > config.ra.max && config.ra.max >= 0)
        config.ra.min -= 360;
    return config;
}

static bool check_lightcone_options(const struct context *context, const void *parsed,
                                    struct error *error)
{
    const struct lightcone_options *options = parsed;
    const struct settings *settings = context->settings;
    if (options->catalogues.count == 0)
        return param_set_error(settings, &options->catalogues, error,
                               "is empty; list the files that `paint` wrote");
    if (options->observer.count != 3)
        return param_set_error(settings, &options->observer, error,
                               "has %zu values; specify [x, y, z]", options->observer.count);
    const struct lightcone_config config = resolve_config(options, 0);
    const struct value_range redshift = config.redshift, ra = config.ra, dec = config.dec;
    if (!(redshift.min >= 0 && redshift.min < redshift.max && redshift.max <= MAX_REDSHIFT))
        return param_set_error(
            settings, redshift.min < 0 ? &options->redshift.min : &options->redshift.max, error,
            "needs 0 <= min < max <= %g, as in {min: 0, max: 0.5}", MAX_REDSHIFT);
    if (!(ra.min >= -360 && ra.min < ra.max && ra.min <= 360 && ra.max - ra.min <= 360))
        return param_set_error(settings, &options->ra, error,
                               "needs a min within [-360, 360] degrees and another max, at most "
                               "360 degrees from it; across zero, write [350, 10]");
    if (!(dec.min >= -90 && dec.min < dec.max && dec.max <= 90))
        return param_set_error(settings, fabs(dec.max) > 90 ? &options->dec.max : &options->dec.min,
                               error, "needs -90 <= min < max <= 90, in degrees");
    AUTO_CLEANUP(selection_free) struct selection selection = {};
    return selection_add_conditions(&selection, settings, &options->select, error);
}

struct lightcone_inputs {
    struct selection selection;
    struct snapshot_series series;
    struct lightcone *cone;
    struct lightcone_schemas schemas;
};

static void lightcone_inputs_free(struct lightcone_inputs *inputs)
{
    lightcone_schemas_free(&inputs->schemas);
    if (inputs->cone)
        lightcone_free(inputs->cone);
    snapshot_series_free(&inputs->series);
    selection_free(&inputs->selection);
}

/* Reads the headers only. The caller frees `inputs`, even on failure. */
static bool open_inputs(const struct context *context, const struct lightcone_options *options,
                        uint64_t seed, struct lightcone_inputs *inputs, struct error *error)
{
    const struct snapshot_series_options series_options = {&options->catalogues, &options->columns,
                                                           &options->omega_m, &inputs->selection};
    if (!selection_add_conditions(&inputs->selection, context->settings, &options->select, error) ||
        !snapshot_series_open(context, &series_options, &inputs->series, error))
        return false;
    const struct lightcone_config config = resolve_config(options, seed);
    inputs->schemas = lightcone_schemas_create(&inputs->series);
    inputs->cone = lightcone_new(context, &inputs->series, &config);
    return inputs->cone ||
           param_set_error(context->settings, &options->redshift.max, error,
                           "the cone crosses more than %zu copies of the box of %g Mpc/h; use a "
                           "larger box, or less redshift or sky",
                           LIGHTCONE_MAX_REPLICA_COUNT, inputs->series.box_size);
}

static bool check_lightcone_headers(const struct context *context, const void *parsed,
                                    const struct string_list *pending, struct error *error)
{
    const struct lightcone_options *options = parsed;
    AUTO_CLEANUP(lightcone_inputs_free) struct lightcone_inputs inputs = {};
    return paths_are_pending(context, options->catalogues, pending) ||
           open_inputs(context, options, 0, &inputs, error);
}

static bool run_lightcone_stage(const struct context *context, const void *parsed,
                                const struct job *job, struct error *error)
{
    const struct lightcone_options *options = parsed;
    AUTO_CLEANUP(lightcone_inputs_free) struct lightcone_inputs inputs = {};
    int64_t row_count;
    if (!open_inputs(context, options, job->seed, &inputs, error) ||
        !lightcone_count_rows(context, inputs.cone, &row_count, error))
        return false;
    lightcone_log_summary(context, inputs.cone);
    AUTO_RELEASE(hdf5_writer_free)
    struct hdf5_writer *writer =
        hdf5_writer_create(context, options->output, LIGHTCONE_KIND, LIGHTCONE_VERSION, error);
    const struct executor_config config = {
        .task_name = "projecting",
        .item_name = "galaxies",
        .source_ops = &lightcone_batch_source,
        .source = inputs.cone,
        .input_schema = &inputs.schemas.inputs,
        .source_columns = inputs.schemas.source_columns,
        .operator_ops = &lightcone_batch_operator,
        .model = inputs.cone,
        .writers = &writer,
        .schemas = &inputs.schemas.outputs,
        .output_count = 1,
        .group = "/Galaxies",
        .row_count = row_count,
        .max_batch_row_count = BATCH_ROW_COUNT,
    };
    if (!writer || !executor_run(context, &config, error))
        return false;
    lightcone_write_metadata(inputs.cone, writer);
    return hdf5_writer_commit(writer, error);
}

static double get_row_size(const struct table *schema)
{
    size_t size = 0;
    for (size_t i = 0; i < schema->column_count; i++)
        size += column_get_row_size(&schema->columns[i]);
    return (double)size;
}

static bool estimate_lightcone_resources(const struct context *context, const void *parsed,
                                         struct resource_estimate *estimate, struct error *error)
{
    const struct lightcone_options *options = parsed;
    AUTO_CLEANUP(lightcone_inputs_free) struct lightcone_inputs inputs = {};
    if (!open_inputs(context, options, 0, &inputs, error))
        return false;
    const struct lightcone_estimate size = lightcone_estimate_size(inputs.cone);
    log_info(context, "lightcone: about %.3g galaxies%s", size.row_count,
             options->select.count ? " before `select`, which the output's size ignores" : "");
    const double row_size = get_row_size(&inputs.schemas.outputs);
    const double worker_bytes =
        BATCH_ROW_COUNT * (row_size + get_row_size(&inputs.schemas.inputs)) +
        MAX_BLOCK_ROW_COUNT * get_row_size(&inputs.series.columns);
    *estimate = (struct resource_estimate){(double)memory_get_peak_usage() + size.plan_bytes +
                                               worker_bytes * executor_get_worker_count(context),
                                           size.row_count * row_size};
    return true;
}

const struct stage lightcone_stage = {
    .name = "lightcone",
    .summary = "Place painted galaxies on the sky, with coordinates and redshifts",
    .block = &(const struct param_block){params, sizeof(struct lightcone_options)},
    .check = check_lightcone_options,
    .check_headers = check_lightcone_headers,
    .estimate = estimate_lightcone_resources,
    .run = run_lightcone_stage,
    .has_checkpoints = true,
    .has_gpu_kernels = true,
};
