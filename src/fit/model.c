#include "galmap/fit/model.h"

#include <math.h>

#include "galmap/som/redshift_slices.h"
#include "method.h"
#include "model_parameters.h"
#include "slice_tables.h"

constexpr double DEFAULT_ERROR_FLOOR = 0.05;
constexpr double ERROR_FLOOR_WITH_MODEL_ERRORS = 0.04;
/* A box's bound assumes the highest population prior of its slice, that of a dwarf of the commonest
 * type. Nearly every template's penalty exceeds this. */
constexpr float TYPICAL_PRIOR_PENALTY = 7;
constexpr double MIN_ROWS_PER_THREAD = 16;
constexpr double MAX_ROWS_PER_THREAD = 65536;

const char *const fit_method_names[] = {"posterior", "best", "exact", "paper", nullptr};

static const struct fit_method_ops *const methods[] = {
    [FIT_METHOD_POSTERIOR] = &fit_method_posterior,
    [FIT_METHOD_BEST] = &fit_method_best,
    [FIT_METHOD_EXACT] = &fit_method_exact,
    [FIT_METHOD_PAPER] = &fit_method_paper,
};

enum som_load_mode fit_get_map_load_mode(const struct fit_config *config)
{
    return methods[config->method]->map_load_mode;
}

/* Bands that the catalogue lacks would only slow the search. */
static struct template_index_bands select_bands(const struct som_map *map,
                                                const struct fit_config *config)
{
    const struct string_list *names = &map->library.bands.names;
    struct template_index_bands all = {}, observed = {};
    for (size_t b = 0; b < names->count; b++) {
        all.map_bands[all.count++] = (uint16_t)b;
        if (string_list_contains(&config->observed_band_names, names->items[b]))
            observed.map_bands[observed.count++] = (uint16_t)b;
    }
    return methods[config->method]->requires_all_bands || observed.count == 0 ? all : observed;
}

static enum template_prior select_prior(const struct som_map *map, const struct fit_config *config)
{
    const struct fit_method_ops *method = methods[config->method];
    bool has_weights = library_has_weights(&map->library);
    if (method->uses_index && (config->population_prior == FIT_POPULATION_PRIOR_DEFAULT
                                   ? has_weights
                                   : config->population_prior == FIT_POPULATION_PRIOR_ON))
        return TEMPLATE_PRIOR_POPULATION;
    return has_weights && method->search.computes_posterior ? TEMPLATE_PRIOR_WEIGHTS
                                                            : TEMPLATE_PRIOR_NONE;
}

struct template_index *fit_create_template_index(const struct context *context,
                                                 const struct som_map *map, const float *cell_prior,
                                                 const struct fit_config *config,
                                                 struct error *error)
{
    struct template_index_bands bands = select_bands(map, config);
    return template_index_new(context, map, cell_prior, &bands, select_prior(map, config), error);
}

static bool check_index(const struct template_index *index, const struct fit_config *config,
                        struct error *error)
{
    if (methods[config->method]->uses_index && config->free_redshift != FIT_FREE_REDSHIFT_NONE &&
        index->slice_count < 2)
        return error_set(error,
                         "%s has one redshift, %g, so redshifts cannot be fitted; set "
                         "photometry.redshift, or build the library for a range of redshifts",
                         index->map->path, index->map->redshift);
    if (index->max_template_count == 0)
        return error_set(error,
                         "every model of %s is older than the Universe or pruned by the prior; add "
                         "younger models to the library, or lower prior.floor",
                         index->map->path);
    return true;
}

/* Widens max_delta_chi2 by the largest advantage that the cell prior can give a template. If
 * the index has a prior, that advantage is part of each template's score. */
static struct fit_search_config widen_search(struct fit_search_config search,
                                             const struct template_index *index)
{
    if (index->prior != TEMPLATE_PRIOR_NONE) {
        search.prunes_undetected = false; /* its bound is on chi2 alone */
        search.max_box_delta_chi2 = search.max_delta_chi2;
        if (search.computes_posterior && index->prior == TEMPLATE_PRIOR_POPULATION)
            search.max_box_delta_chi2 -= TYPICAL_PRIOR_PENALTY;
        return search;
    }
    float min_weight = INFINITY, max_weight = 0;
    for (size_t cell = 0; cell < som_map_count_cells(index->map); cell++)
        if (index->cell_prior[cell] > 0) {
            min_weight = MIN(min_weight, index->cell_prior[cell]);
            max_weight = MAX(max_weight, index->cell_prior[cell]);
        }
    if (search.computes_posterior && max_weight > 0)
        search.max_delta_chi2 += 2 * logf(max_weight / min_weight);
    search.max_box_delta_chi2 = search.max_delta_chi2;
    return search;
}

double fit_get_error_floor(const struct fit_config *config, const struct som_map *map)
{
    if (!isnan(config->error_floor))
        return config->error_floor;
    return library_has_weights(&map->library) ? ERROR_FLOOR_WITH_MODEL_ERRORS : DEFAULT_ERROR_FLOOR;
}

struct fit_model *fit_model_new(const struct context *context, const struct template_index *index,
                                const struct fit_config *config, struct error *error)
{
    if (!check_index(index, config, error))
        return nullptr;
    const struct fit_method_ops *method = methods[config->method];
    const struct double_array *redshifts = &index->map->cells.redshifts;
    double first = redshifts->items[0], last = redshifts->items[redshifts->count - 1];
    bool has_free_redshifts =
        method->uses_index &&
        (config->free_redshift != FIT_FREE_REDSHIFT_NONE || config->has_redshift_errors);

    AUTO_RELEASE(fit_model_free) struct fit_model *model = NEW(struct fit_model, 1);
    *model = (struct fit_model){
        .map = index->map,
        .index = index,
        .config = *config,
        .isa = context->isa,
        .method = method,
        .search = widen_search(method->search, index),
        .diagnostic_search = widen_search(method->diagnostic_search, index),
        .error_floor = (float)fit_get_error_floor(config, index->map),
        .percentile_count = method->search.computes_posterior ? 3 : 1,
        .max_sample_tile_count =
            index->max_template_count / FIT_TILE_SIZE + 1 +
            (has_free_redshifts ? FIT_MAX_FREE_SAMPLES / FIT_TILE_SIZE : FIT_MAX_PENDING_TILES),
        .min_redshift = first - SOM_MAX_SLICE_STEP / 2 * (1 + first),
        .max_redshift = last + SOM_MAX_SLICE_STEP / 2 * (1 + last),
    };
    model->config.error_floor = fit_get_error_floor(config, index->map);
    if (method->init_model && !method->init_model(model, error))
        return nullptr;
    model->distances = distance_table_new(&index->map->library.cosmology, redshifts->items,
                                          redshifts->count, model->max_redshift);
    model->parameters = fit_create_parameters(model, index->memory);
    if (has_free_redshifts) {
        model->slice_tables = fit_slice_tables_new(model);
        model->parameters.flat_penalties = model->slice_tables->flat_penalties;
    }
    return MOVE_POINTER(model);
}

void fit_model_free(struct fit_model *model)
{
    if (!model)
        return;
    if (model->method_data)
        model->method->free_model_data(model->method_data);
    fit_slice_tables_free(model->slice_tables);
    fit_parameters_free(&model->parameters);
    free(model->distances);
    free(model);
}

int64_t fit_model_get_batch_row_count(const struct fit_model *model)
{
    double row_count = model->method->estimate_row_rate(model);
    return (int64_t)fmin(fmax(row_count, MIN_ROWS_PER_THREAD), MAX_ROWS_PER_THREAD);
}

int64_t fit_compute_map_fingerprint(const struct som_map *map)
{
    uint64_t hash = 0xcbf29ce484222325 ^ map->column_count;
    for (size_t model = 0; model < map->library.models.count; model++)
        hash = (hash ^ (uint64_t)map->model_cells[model]) * 0x100000001b3;
    return (int64_t)(hash >> 1);
}
