#include "fit_pass.h"

#include "galmap/calibration/zero_points.h"
#include "galmap/fit/operator.h"
#include "galmap/pipeline/executor.h"

bool fit_pass_load_maps(const struct context *context, struct fit_pass *fit, uint64_t seed,
                        struct error *error)
{
    struct fit_campaign_config config = fit_resolve_config(context, fit->options, seed);
    fit->campaign = fit_campaign_new(context, &config, error);
    if (!fit->campaign)
        return false;
    for (size_t i = 0; i < config.map_count; i++)
        if (config.maps[i]->calibration_path) {
            fit->calibrators[i] = calibrator_attach(context, config.maps[i]->calibration_path,
                                                    &fit->campaign->map_fits[i], error);
            if (!fit->calibrators[i])
                return false;
        }
    return true;
}

bool fit_pass_open_photometry(const struct context *context, struct fit_pass *fit,
                              struct error *error)
{
    fit->reader =
        photometry_open_reader(context, fit->options->photometry, &fit->campaign->band_names,
                               fit->campaign->milky_way, error);
    return fit->reader && photometry_add_output_columns(fit->reader, fit->campaign->tables,
                                                        fit->campaign->map_count, error);
}

bool fit_pass_fit_zero_points(const struct context *context, const struct fit_pass *fit,
                              struct map_fit *map_fit, struct error *error)
{
    if (!fit->options->fits_zero_points)
        return true;
    const struct string_list *band_names = &fit->campaign->band_names;
    /* Discards the factors of any earlier pass. */
    fit_band_mapping_init(&map_fit->band_mapping, &map_fit->map, band_names);
    return calibration_fit_zero_points(context, map_fit->index, &map_fit->model->config,
                                       fit->reader, band_names->count, &map_fit->band_mapping,
                                       error);
}

bool fit_pass_run(const struct context *context, const struct fit_pass *fit,
                  struct table *memory_outputs, struct error *error)
{
    struct fit_campaign *campaign = fit->campaign;
    struct executor_config config = {
        .task_name = "fitting",
        .item_name = "galaxies",
        .source_ops = &fit_source,
        .source = campaign,
        .input_schema = &campaign->input_schema,
        .source_columns = campaign->source_columns,
        .operator_ops = fit_campaign_get_operator(campaign),
        .model = campaign,
        .writers = memory_outputs ? nullptr : fit->writers,
        .schemas = campaign->tables,
        .output_count = campaign->map_count,
        .group = "/Galaxies",
        .memory_outputs = memory_outputs,
        .row_count = photometry_get_row_count(fit->reader),
        .max_batch_row_count = fit_campaign_get_batch_row_count(campaign),
        .accumulators = campaign->accumulators,
        .accumulator_count = campaign->accumulator_count,
    };
    return executor_run(context, &config, error) && fit_campaign_check_pass(campaign, error);
}

void fit_pass_free(struct fit_pass *fit)
{
    for (size_t i = 0; i < FIT_MAX_MAPS; i++)
        hdf5_writer_free(fit->writers[i]);
    photometry_reader_close(fit->reader);
    fit_campaign_free(fit->campaign);
    for (size_t i = 0; i < FIT_MAX_MAPS; i++)
        calibrator_free(fit->calibrators[i]);
}
