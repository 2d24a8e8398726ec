#include "galmap/fit/campaign.h"

#include "catalogue.h"
#include "diagnostics.h"
#include "free_search.h"
#include "galmap/parallel/comm.h"
#include "galmap/photometry/band_counts.h"
#include "gpu_campaign.h"
#include "mass_comparison.h"
#include "method.h"
#include "posterior_rows.h"
#include "statistics.h"

/* A GPU is at least this many times as fast as a thread, even when it runs 32 batches at once. */
constexpr int GPU_BATCH_FACTOR = 4;

/* Per row and band: a flux and an error, in a batch and in a workspace's record. */
constexpr int BYTES_PER_BAND = 2 * sizeof(float);

static void collect_bands(struct fit_campaign *campaign)
{
    campaign->milky_way = NEW(double, campaign->map_count * LIBRARY_MAX_BANDS);
    for (size_t i = 0; i < campaign->map_count; i++) {
        const struct library_bands *bands = &campaign->map_fits[i].map.library.bands;
        for (size_t b = 0; b < bands->names.count; b++)
            if (!string_list_contains(&campaign->band_names, bands->names.items[b])) {
                campaign->milky_way[campaign->band_names.count] = bands->milky_way[b];
                string_list_add(&campaign->band_names, bands->names.items[b]);
            }
    }
}

/* Collective. An input error is reported at the parameter that names the map. */
static bool create_model(const struct context *context, struct map_fit *map_fit,
                         const struct fit_config *config, struct error *error)
{
    const struct fit_map_options *options = map_fit->options;
    map_fit->cell_prior = fit_compute_cell_prior(context, options->prior, &map_fit->map, error);
    if (!map_fit->cell_prior)
        return false;
    map_fit->index =
        fit_create_template_index(context, &map_fit->map, map_fit->cell_prior, config, error);
    if (!map_fit->index)
        return false;
    if (fit_prior_has_population(options->prior))
        map_fit->index->survey_prior =
            fit_read_survey_prior(context, options->prior, &map_fit->map, error);
    if (error->status)
        return false;
    struct error cause = {};
    map_fit->model = fit_model_new(context, map_fit->index, config, &cause);
    if (cause.status == STATUS_BAD_INPUT)
        param_set_error(context->settings, &options->map_path, error, "%s", cause.message);
    error_merge(error, &cause);
    return comm_check_error(context->comm, error);
}

/* Collective. */
static bool create_fallback(const struct context *context, struct map_fit *map_fit,
                            struct error *error)
{
    const struct fit_config *config = &map_fit->model->config;
    struct map_fit *fallback = map_fit->fallback = NEW_ZEROED(struct map_fit, 1);
    fallback->band_mapping = map_fit->band_mapping;
    fallback->index =
        fit_create_template_index(context, &map_fit->map, map_fit->cell_prior, config, error);
    if (!fallback->index)
        return false;
    fallback->model = fit_model_new(context, fallback->index, config, error);
    return comm_check_error(context->comm, error);
}

static void free_model(struct map_fit *map_fit)
{
    fit_model_free(map_fit->model);
    template_index_free(map_fit->index);
}

/* Collective. */
static bool init_map_fit(struct fit_campaign *campaign, size_t map_index,
                         const struct fit_campaign_config *config, struct error *error)
{
    const struct context *context = campaign->context;
    struct map_fit *map_fit = &campaign->map_fits[map_index];
    struct fit_config fit_config = config->fit;
    fit_config.keeps_redshift_pdfs = fit_config.free_redshift != FIT_FREE_REDSHIFT_NONE &&
                                     comparison_has_property(config->comparison, "redshift");
    if (fit_prior_has_population(map_fit->options->prior))
        fit_config.population_prior = FIT_POPULATION_PRIOR_ON;
    if (!create_model(context, map_fit, &fit_config, error))
        return false;
    if (map_fit->options->selection) {
        map_fit->cell_selection =
            fit_compute_cell_selection(context, map_fit->options->selection, &map_fit->map, error);
        if (!map_fit->cell_selection)
            return false;
    }
    fit_band_mapping_init(&map_fit->band_mapping, &map_fit->map, &campaign->band_names);
    if (map_fit->options->calibration_path && fit_config.free_redshift != FIT_FREE_REDSHIFT_NONE &&
        !create_fallback(context, map_fit, error))
        return false;
    struct table *table = &campaign->tables[map_index];
    *table = fit_create_catalogue_table(map_fit->model, map_fit->cell_selection);
    map_fit->comparison = comparison_open(context, config->comparison, table, error);
    if (!map_fit->comparison)
        return false;

    map_fit->statistics_offset = campaign->accumulator_count;
    campaign->accumulator_count += fit_statistics_get_accumulator_count(&map_fit->map);
    map_fit->diagnostics_offset = campaign->accumulator_count;
    campaign->accumulator_count += fit_diagnostics_get_accumulator_count(&map_fit->map);
    map_fit->comparison_offset = campaign->accumulator_count;
    campaign->accumulator_count += comparison_get_accumulator_count(map_fit->comparison);
    map_fit->mass_comparison_offset = campaign->accumulator_count;
    campaign->accumulator_count += map_index > 0 ? MASS_COMPARISON_BIN_COUNT : 0;
    return true;
}

struct fit_campaign *fit_campaign_new(const struct context *context,
                                      const struct fit_campaign_config *config, struct error *error)
{
    size_t map_count = config->map_count;
    AUTO_RELEASE(fit_campaign_free)
    struct fit_campaign *campaign = NEW(struct fit_campaign, 1);
    *campaign = (struct fit_campaign){
        .context = context,
        .map_count = map_count,
        .map_fits = NEW_ZEROED(struct map_fit, map_count),
        .tables = NEW_ZEROED(struct table, map_count),
        .posterior_names = config->posterior_ids,
        .posterior_ids = fit_sort_posterior_ids(&config->posterior_ids),
    };
    for (size_t i = 0; i < map_count; i++) {
        campaign->map_fits[i].options = config->maps[i];
        if (!som_map_load(context, config->maps[i]->map_path, fit_get_map_load_mode(&config->fit),
                          &campaign->map_fits[i].map, error))
            return nullptr;
    }
    collect_bands(campaign);
    campaign->accumulator_count = fit_get_posterior_accumulator_count(&campaign->posterior_ids);
    campaign->unbuilt_row_count_offset = campaign->accumulator_count++;
    campaign->band_counts_offset = campaign->accumulator_count;
    campaign->accumulator_count +=
        photometry_get_band_accumulator_count(campaign->band_names.count);
    for (size_t i = 0; i < map_count; i++)
        if (!init_map_fit(campaign, i, config, error))
            return nullptr;
    campaign->accumulators = NEW_ZEROED(int64_t, campaign->accumulator_count);
    return MOVE_POINTER(campaign);
}

void fit_campaign_free(struct fit_campaign *campaign)
{
    if (!campaign)
        return;
    fit_campaign_gpu_free(campaign->gpu);
    table_free(&campaign->input_schema);
    string_list_free(&campaign->source_columns);
    for (size_t i = 0; i < campaign->map_count; i++) {
        struct map_fit *map_fit = &campaign->map_fits[i];
        comparison_close(map_fit->comparison);
        table_free(&campaign->tables[i]);
        if (map_fit->fallback)
            free_model(map_fit->fallback);
        free(map_fit->fallback);
        free_model(map_fit);
        free(map_fit->cell_prior);
        free(map_fit->cell_selection);
        som_map_free(&map_fit->map);
    }
    string_list_free(&campaign->band_names);
    free(campaign->milky_way);
    free(campaign->posterior_ids.items);
    free(campaign->accumulators);
    free(campaign->tables);
    free(campaign->map_fits);
    free(campaign);
}

int64_t fit_campaign_get_batch_row_count(const struct fit_campaign *campaign)
{
    int64_t min_row_count = INT64_MAX;
    for (size_t i = 0; i < campaign->map_count; i++) {
        int64_t row_count = fit_model_get_batch_row_count(campaign->map_fits[i].model);
        min_row_count = MIN(min_row_count, row_count);
    }
    return campaign->gpu ? min_row_count * GPU_BATCH_FACTOR : min_row_count;
}

static size_t get_table_row_size(const struct table *table)
{
    size_t byte_count = 0;
    for (size_t c = 0; c < table->column_count; c++)
        byte_count += column_get_row_size(&table->columns[c]);
    return byte_count;
}

size_t fit_campaign_get_output_row_size(const struct fit_campaign *campaign)
{
    size_t byte_count = 0;
    for (size_t i = 0; i < campaign->map_count; i++)
        byte_count += get_table_row_size(&campaign->tables[i]);
    return byte_count;
}

double fit_campaign_estimate_memory(const struct fit_campaign *campaign, int batch_count)
{
    size_t row_count = fit_campaign_get_batch_row_count(campaign);
    size_t buffer_count = batch_count + campaign->context->thread_count;
    size_t free_row_count = MIN(row_count, FREE_SEARCH_MAX_ROWS) * campaign->context->thread_count;
    /* Each thread's converted photometry. */
    double byte_count = (double)(campaign->context->thread_count * row_count * BYTES_PER_BAND *
                                 campaign->band_names.count);
    for (size_t i = 0; i < campaign->map_count; i++) {
        const struct fit_model *model = campaign->map_fits[i].model;
        size_t row_size =
            get_table_row_size(&campaign->tables[i]) + BYTES_PER_BAND * campaign->band_names.count;
        byte_count += (campaign->map_fits[i].fallback ? 2 : 1) *
                      (double)(model->index->byte_count + buffer_count * row_count * row_size +
                               free_row_count * free_search_get_max_row_bytes(model));
    }
    return byte_count;
}
