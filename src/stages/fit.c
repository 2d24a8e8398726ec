/* The fit stage: one pass over the photometry, with one or more maps. */
#include <math.h>

#include "fit_pass.h"
#include "galmap/calibration/zero_points_output.h"
#include "galmap/core/log.h"
#include "galmap/fit/campaign_output.h"
#include "galmap/fit/operator.h"
#include "galmap/io/hdf5_reader.h"
#include "galmap/parallel/comm.h"
#include "galmap/pipeline/executor.h"
#include "paths.h"
#include "stage.h"

static bool open_inputs(const struct context *context, struct fit_pass *fit, uint64_t seed,
                        struct error *error)
{
    return fit_pass_load_maps(context, fit, seed, error) &&
           fit_pass_open_photometry(context, fit, error);
}

/* Fits the zero points and creates the output of one map. All maps share the first one's join with
 * the reference catalogue. */
static bool prepare_map(const struct context *context, struct fit_pass *fit, size_t map_index,
                        struct error *error)
{
    struct map_fit *map_fit = &fit->campaign->map_fits[map_index];
    const char *output_path = map_fit->options->output_path;
    if (map_index == 0 &&
        !comparison_join_reference(map_fit->comparison, photometry_get_id_column(fit->reader),
                                   output_path, error))
        return false;
    if (!fit_pass_fit_zero_points(context, fit, map_fit, error))
        return false;
    fit->writers[map_index] = hdf5_writer_create(context, output_path, FIT_CATALOGUE_KIND,
                                                 FIT_CATALOGUE_FORMAT_VERSION, error);
    return fit->writers[map_index] != nullptr;
}

static bool write_fit_summary(const struct context *context, const struct fit_pass *fit,
                              size_t map_index, struct error *error)
{
    const struct map_fit *map_fit = &fit->campaign->map_fits[map_index];
    struct hdf5_writer *writer = fit->writers[map_index];
    if (fit->campaign->map_count > 1)
        log_info(context, "with %s:", map_fit->options->map_path);
    if (fit->options->fits_zero_points || fit->calibrators[map_index])
        calibration_write_zero_points(context, &map_fit->map.library.bands.names,
                                      map_fit->band_mapping.zero_point_factors, writer);
    if (fit->calibrators[map_index] &&
        comparison_has_property(fit->options->comparison, "redshift"))
        log_info(context, "galaxies that `calibrate` was trained on score better than new ones; "
                          "compare others, or use the calibration's cross-validated scores");
    fit_campaign_log_summary(fit->campaign, map_index, fit->options->photometry);
    return fit_campaign_write_summary(fit->campaign, map_index, fit->reader, writer, error);
}

static bool run_fit_stage(const struct context *context, const void *options, const struct job *job,
                          struct error *error)
{
    AUTO_CLEANUP(fit_pass_free) struct fit_pass fit = {options};
    if (!open_inputs(context, &fit, job->seed, error) ||
        !photometry_join_redshifts(fit.reader, fit.options->first_map.output_path, error))
        return false;
    size_t map_count = fit.campaign->map_count;
    for (size_t i = 0; i < map_count; i++)
        if (!prepare_map(context, &fit, i, error))
            return false;
    if (!fit_campaign_prepare_pass(fit.campaign, fit.reader, error) ||
        !fit_pass_run(context, &fit, nullptr, error))
        return false;
    for (size_t i = 0; i < map_count; i++)
        if (!write_fit_summary(context, &fit, i, error))
            return false;
    return hdf5_writer_commit_all(fit.writers, map_count, error);
}

static bool check_fit_headers(const struct context *context, const void *parsed,
                              const struct string_list *pending, struct error *error)
{
    const struct fit_options *options = parsed;
    return paths_are_pending(context, photometry_get_paths(options->photometry), pending) ||
           photometry_check_header(context, options->photometry, error);
}

/* Loading a map has filled only this rank's fraction of its read caches. */
static double estimate_cache_growth(const struct context *context, const struct som_map *map)
{
    size_t byte_count = 0;
    for (int array = 0; array < SOM_CELL_ARRAY_COUNT; array++)
        byte_count += hdf5_dataset_get_cache_bytes(map->cells.datasets[array]);
    return (double)byte_count * (1 - 1.0 / comm_get_size(context->comm));
}

static bool estimate_fit_resources(const struct context *context, const void *options,
                                   struct resource_estimate *estimate, struct error *error)
{
    AUTO_CLEANUP(fit_pass_free) struct fit_pass fit = {options};
    if (!open_inputs(context, &fit, 0, error))
        return false;
    estimate->memory_per_rank =
        (double)memory_get_peak_usage() +
        fit_campaign_estimate_memory(fit.campaign, executor_get_worker_count(context));
    for (size_t i = 0; i < fit.campaign->map_count; i++)
        estimate->memory_per_rank += estimate_cache_growth(context, &fit.campaign->map_fits[i].map);
    estimate->output_size = (double)fit_campaign_get_output_row_size(fit.campaign) *
                            (double)photometry_get_row_count(fit.reader);
    return true;
}

static double estimate_extra_fit_seconds(const struct context *context, const void *parsed)
{
    /* A row has about 100 bytes. A search of all slices takes 0.2 ms, and `exact` ten times as long
     * as the other methods. */
    const struct fit_options *options = parsed;
    const struct fit_config config = fit_resolve_config(context, options, 0).fit;
    if (config.method == FIT_METHOD_PAPER)
        return -INFINITY; /* it has no GPU kernel */
    const bool searches_slices =
        config.free_redshift != FIT_FREE_REDSHIFT_NONE || config.has_redshift_errors;
    return paths_get_total_size(context, photometry_get_paths(options->photometry)) *
           (searches_slices ? 2e-6 : 1e-8) * (config.method == FIT_METHOD_EXACT ? 10 : 1);
}

const struct stage fit_stage = {
    .name = "fit",
    .summary = "Estimate galaxies' redshifts and physical properties from their photometry",
    .block = &fit_block,
    .check = fit_check_options,
    .check_headers = check_fit_headers,
    .estimate = estimate_fit_resources,
    .estimate_extra_seconds = estimate_extra_fit_seconds,
    .run = run_fit_stage,
    .has_checkpoints = true,
    .commits_outputs_together = true,
    .has_gpu_kernels = true,
};
