/* The `paint` stage: assigns a galaxy to each halo of a catalogue. */
#include "paint_pass.h"

#include "galmap/halo/catalogue_file.h"
#include "galmap/io/checkpoint.h"
#include "galmap/io/provenance.h"
#include "galmap/paint/catalogue_output.h"
#include "galmap/paint/model_file.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/stop_monitor.h"
#include "galmap/pipeline/executor.h"
#include "stage.h"

#define OFFSET(field) offsetof(struct paint_options, field)
static const struct param params[] = {
    {"halos", PARAM_BLOCK_LIST, OFFSET(halos),
     "The halo catalogue to paint, or a series of snapshots", .block = &halo_options_block,
     .is_required = true},
    {"forest", PARAM_INPUT, OFFSET(forest), "The forest file that `train` wrote",
     .is_required = true},
    {"estimates", PARAM_STRING_LIST, OFFSET(estimates),
     "What to write for each target. `draw` is a random galaxy, with realistic scatter; `mean` is "
     "the forest's mean; `quantiles` are the 16th, 50th and 84th percentiles",
     "[draw, mean]", .choices = (const char *const[]){"draw", "mean", "quantiles", nullptr}},
    {"match_inputs", PARAM_BOOL, OFFSET(match_inputs),
     "Rescale velocity dispersion, Vmax and spin so that their medians at each mass equal the "
     "training set's. By default true for a dark-matter-only run and a forest of the default "
     "method"},
    {"fade_incomplete", PARAM_BOOL, OFFSET(fade_incomplete),
     "Where the training set lacks some low-mass halos, give a halo a galaxy only with a "
     "probability equal to the training set's completeness at that mass",
     "true"},
    {"unresolved_satellites", PARAM_BOOL, OFFSET(unresolved_satellites),
     "Add rows, with flag 32, for the satellites whose halos the catalogue does not resolve",
     "false"},
    {"allow_redshift_mismatch", PARAM_BOOL, OFFSET(allow_redshift_mismatch),
     "Accept a catalogue whose 1 + z is more than 10% outside the range of the training snapshots",
     "false"},
    {"carry", PARAM_STRING_LIST, OFFSET(carry),
     "Halo columns to copy to the output, in addition to id, position, velocity and dm_mass"},
    {"output", PARAM_OUTPUT_LIST, OFFSET(outputs),
     "The galaxy catalogue to write; one for each entry of `halos`", .is_required = true},
    {},
};
static const struct param_block block = {params, sizeof(struct paint_options)};

static bool check_paint_options(const struct context *context, const void *parsed,
                                struct error *error)
{
    const struct paint_options *options = parsed;
    if (options->outputs.count != options->halos.count)
        return param_set_error(
            context->settings, &options->outputs, error,
            "lists %zu files, but paint.halos has %zu catalogues; list one file for each",
            options->outputs.count, options->halos.count);
    if (options->estimates.count == 0)
        return param_set_error(context->settings, &options->estimates, error,
                               "is empty; list at least one of draw, mean and quantiles");
    for (size_t i = 0; i < options->carry.count; i++)
        for (size_t t = 0; t < HALO_TARGET_COUNT; t++)
            if (!strncmp(options->carry.items[i], halo_targets[t], strlen(halo_targets[t])))
                return param_set_error(context->settings, &options->carry, error,
                                       "%s starts with %s, which is reserved for painted columns; "
                                       "rename it in halos.columns",
                                       options->carry.items[i], halo_targets[t]);
    return true;
}

/* Writes everything but /Galaxies. */
static void write_summary(const struct context *context, const struct paint_task *section,
                          const struct paint_pass *pass, const struct paint_epoch *epoch,
                          struct hdf5_writer *writer)
{
    const struct paint_model *model = &epoch->model;
    struct paint_training_metadata metadata = *section->metadata;
    if (model->snapshots.count > 0)
        metadata.redshift = epoch->redshift;
    paint_write_catalogue_histograms(pass->paint, pass->accumulators, writer);
    halo_catalogue_write_metadata(&pass->catalogue, writer);
    if (!isnan(pass->complete_stellar_mass))
        hdf5_write_double_attribute(writer, "/Header", "CompleteStellarMass",
                                    pass->complete_stellar_mass);
    paint_write_matching(pass->matching, model, writer);
    paint_write_training_histograms(context, &epoch->population, &metadata, writer);
    if (model->snapshots.source_id_stride > 0)
        hdf5_write_int64_attribute(writer, "/Header", "SourceIdStride",
                                   model->snapshots.source_id_stride);
}

static bool paint_catalogue(const struct context *context, const struct paint_task *section,
                            size_t index, uint64_t seed, struct error *error)
{
    AUTO_CLEANUP(paint_cache_free) struct paint_cache cache = {};
    AUTO_CLEANUP(paint_pass_free) struct paint_pass pass = {.cache = &cache, .seed = seed};
    if (!paint_pass_prepare(context, section, index, &pass, error))
        return false;
    AUTO_RELEASE(hdf5_writer_free)
    struct hdf5_writer *writer =
        hdf5_writer_create(context, section->options->outputs.items[index], GALAXY_CATALOGUE_KIND,
                           GALAXY_CATALOGUE_VERSION, error);
    if (!writer || !paint_pass_run(context, &pass, writer, error))
        return false;
    write_summary(context, section, &pass, cache.epoch, writer);
    return hdf5_writer_commit(writer, error);
}

/* Checks the headers of a series, so that a mistake in the last is not found hours later. */
static bool check_series(const struct context *context, const struct paint_task *section,
                         struct error *error)
{
    struct context silent_context = *context;
    silent_context.log = nullptr;
    for (size_t i = 1; i < section->options->halos.count; i++) {
        AUTO_CLEANUP(paint_inputs_free) struct paint_inputs inputs = {};
        if (!paint_open_inputs(&silent_context, section, i, &inputs, error))
            return false;
    }
    return true;
}

static bool run_paint_stage(const struct context *context, const void *parsed,
                            const struct job *job, struct error *error)
{
    const struct paint_options *options = parsed;
    struct paint_training_metadata metadata;
    AUTO_RELEASE(paint_model_free)
    struct paint_model *model = paint_model_read_file(context, options->forest, &metadata, error);
    const struct paint_task section = {options, .model = model, .metadata = &metadata};
    if (!model || !check_series(context, &section, error))
        return false;
    bool has_painted = false;
    for (size_t i = 0; i < options->outputs.count; i++) {
        const char *path = options->outputs.items[i];
        if (context->provenance->is_resuming && provenance_matches_output(context, path)) {
            log_info(context, "%s: finished already", path);
            checkpoint_remove_stale_files(context, path);
            continue;
        }
        AUTO_FREE char *reason = has_painted ? stop_monitor_get_reason(context, 0) : nullptr;
        if (reason)
            return error_set_checkpoint(
                error, "stopped before %s, because %s; continue with --resume", path, reason);
        if (options->outputs.count > 1)
            log_info(context, "snapshot %zu of %zu: %s", i + 1, options->outputs.count, path);
        if (has_painted)
            stop_monitor_begin_loading(context);
        if (!paint_catalogue(context, &section, i, job->seed, error))
            return false;
        memory_trim_heap();
        has_painted = true;
    }
    return true;
}

/* Adds the catalogue's output to `estimate`, and raises its memory to the catalogue's. */
static bool estimate_catalogue(const struct context *context, const struct paint_task *section,
                               size_t index, struct resource_estimate *estimate,
                               struct error *error)
{
    const struct paint_options *options = section->options;
    AUTO_CLEANUP(paint_inputs_free) struct paint_inputs inputs = {};
    struct halo_size_estimate halo_size;
    if (!paint_open_inputs(context, section, index, &inputs, error) ||
        !halo_catalogue_estimate_size(inputs.source, &inputs.request, &halo_size, error))
        return false;
    const struct paint_model *model = section->model;
    const struct painter_options painter_options = paint_resolve_painter_options(options);
    const double columns_per_target = painter_options.has_draws + painter_options.has_means +
                                      PAINT_QUANTILE_COUNT * painter_options.has_quantiles;
    const double output_row_size =
        4 * ((double)inputs.copied_columns.count + 2 + 2 * painter_options.has_draws +
             columns_per_target * (double)model->painted_target_count);
    const double row_count = (double)halo_source_get_row_count(inputs.source);
    const int rank_count = comm_get_size(context->comm);
    const int64_t batch_size = painter_choose_batch_size(
        &painter_options, (int64_t)(row_count / rank_count), context->thread_count);
    const double bytes_per_batch_row =
        output_row_size * executor_get_worker_count(context) +
        painter_estimate_workspace_row_size(model, &painter_options) * context->thread_count;
    estimate->memory_per_rank =
        fmax(estimate->memory_per_rank, halo_size.peak_bytes / rank_count +
                                            bytes_per_batch_row * (double)batch_size +
                                            paint_model_estimate_memory(model));
    estimate->output_size += row_count * output_row_size;
    return true;
}

static bool estimate_paint_resources(const struct context *context, const void *parsed,
                                     struct resource_estimate *estimate, struct error *error)
{
    const struct paint_options *options = parsed;
    struct paint_training_metadata metadata;
    AUTO_RELEASE(paint_model_free)
    struct paint_model *model = paint_model_read_file(context, options->forest, &metadata, error);
    const struct paint_task section = {options, .model = model, .metadata = &metadata};
    for (size_t i = 0; model && i < options->halos.count; i++)
        if (!estimate_catalogue(context, &section, i, estimate, error))
            return false;
    return model;
}

const struct stage paint_stage = {
    .name = "paint",
    .summary = "Assign a galaxy to each halo of a catalogue, with a trained forest",
    .block = &block,
    .check = check_paint_options,
    .estimate = estimate_paint_resources,
    .run = run_paint_stage,
    .has_checkpoints = true,
    .has_gpu_kernels = true,
};
