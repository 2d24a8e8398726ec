#include "galmap/sed/synthesis.h"

#include <math.h>
#include <string.h>

#include "galmap/core/log.h"
#include "galmap/core/memory.h"
#include "galmap/core/string.h"
#include "galmap/sed/standard_bands.h"
#include "galmap/sed/star_formation.h"
#include "model_weights.h"
#include "rest_spectra.h"

/* The models of one SSP, indexed [history][screen]. A dust screen is one law at one E(B-V). */
struct model_grid {
    const struct ssp *ssp;
    size_t first_model; /* index in the library */
    const struct sfh *histories;
    size_t history_count;
    const float *transmission;       /* [screen][wavelength] */
    const float *cloud_transmission; /* likewise, of the birth clouds alone */
    size_t screen_count;
};

/* The weights of a filter set at several redshifts, for the wavelengths of one SSP. */
struct filter_grid {
    size_t slice_count, band_count;
    struct filter_weights *weights; /* [slice][band] */
    double *distance_modulus;       /* [slice] */
};

static struct sfh *list_histories(const struct library_config *config, size_t *history_count)
{
    size_t capacity = config->sfh_shapes.count * (config->tau.count + 1) * config->age.count;
    struct sfh *histories = NEW(struct sfh, capacity);
    *history_count = 0;
    for (size_t s = 0; s < config->sfh_shapes.count; s++) {
        enum sfh_shape shape = sfh_find_shape(config->sfh_shapes.items[s]);
        for (size_t t = 0; t < (shape == SFH_CONSTANT ? 1 : config->tau.count); t++)
            for (size_t a = 0; a < config->age.count; a++)
                histories[(*history_count)++] =
                    (struct sfh){shape, shape == SFH_CONSTANT ? INFINITY : config->tau.items[t],
                                 config->age.items[a]};
    }
    return histories;
}

/* Returns [dust law][wavelength]. */
static double *tabulate_dust_curves(const struct library_config *config, const struct ssp *ssp)
{
    const size_t wavelength_count = ssp->wavelength_count;
    double *curves = NEW(double, config->dust_names.count * wavelength_count);
    for (size_t law = 0; law < config->dust_names.count; law++)
        for (size_t w = 0; w < wavelength_count; w++)
            curves[law * wavelength_count + w] =
                dust_evaluate_law(&config->dust_laws[law], ssp->wavelength[w]);
    return curves;
}

/* Returns [dust law][E(B-V)][wavelength], as from screen_compute_transmission. */
static float *compute_dust_transmission(const struct context *context,
                                        const struct library_config *config, const struct ssp *ssp,
                                        double ebv_factor,
                                        const struct template_correction *correction)
{
    const size_t wavelength_count = ssp->wavelength_count, ebv_count = config->ebv.count;
    const size_t screen_count = config->dust_names.count * ebv_count;
    AUTO_FREE double *curves = tabulate_dust_curves(config, ssp);
    float *transmission = NEW(float, screen_count * wavelength_count);
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t screen = 0; screen < screen_count; screen++)
        screen_compute_transmission(ssp, curves + screen / ebv_count * wavelength_count,
                                    config->ebv.items[screen % ebv_count], ebv_factor, correction,
                                    transmission + screen * wavelength_count);
    return transmission;
}

static struct filter_grid filter_grid_new(const struct context *context,
                                          const struct library_config *config,
                                          const struct ssp *ssp, const struct filter_set *filters,
                                          const double *redshifts, size_t slice_count)
{
    struct filter_grid grid = {
        .slice_count = slice_count,
        .band_count = filters->count,
        .weights = NEW(struct filter_weights, slice_count * filters->count),
        .distance_modulus = NEW(double, slice_count),
    };
#pragma omp parallel for num_threads(context->thread_count) schedule(dynamic)
    for (size_t slice = 0; slice < slice_count; slice++) {
        double z = redshifts[slice];
        struct igm_table igm;
        igm_tabulate_transmission(&igm, config->igm, z);
        grid.distance_modulus[slice] = cosmology_compute_distance_modulus(&config->cosmology, z);
        for (size_t band = 0; band < grid.band_count; band++)
            grid.weights[slice * grid.band_count + band] = filter_compute_weights(
                &filters->curves[band], ssp->wavelength, ssp->wavelength_count, z, &igm);
    }
    return grid;
}

static void filter_grid_free(struct filter_grid *grid)
{
    for (size_t i = 0; i < grid->slice_count * grid->band_count; i++)
        free(grid->weights[i].values);
    free(grid->weights);
    free(grid->distance_modulus);
}

/* Sets the properties of one history's models, and mass_fractions[SSP age]. */
static void compute_model_properties(const struct library_config *config,
                                     const struct model_grid *grid, size_t history_index,
                                     struct library_models *models, double *mass_fractions)
{
    const struct ssp *ssp = grid->ssp;
    const struct sfh *history = &grid->histories[history_index];
    double sfr = sfh_compute_mass_fractions(history, ssp->age, ssp->age_count, mass_fractions);
    bool add_remnants = ssp->mass_excludes_remnants && config->include_remnants;
    double mass = 0;
    for (int a = 0; a < ssp->age_count; a++)
        mass += mass_fractions[a] * (ssp->mass[a] + (add_remnants ? ssp->remnant_mass[a] : 0));

    for (size_t screen = 0; screen < grid->screen_count; screen++) {
        size_t model = grid->first_model + history_index * grid->screen_count + screen;
        models->sfh[model] = history->shape;
        models->tau[model] = history->tau;
        models->age[model] = history->age;
        models->dust[model] = (int32_t)(screen / config->ebv.count);
        models->ebv[model] = config->ebv.items[screen % config->ebv.count];
        models->metallicity[model] = ssp->metallicity;
        models->stellar_mass[model] = mass;
        models->sfr[model] = sfr;
    }
}

/* Also sets the properties of the tile's models. */
static struct tile_spectra compute_tile_spectra(enum isa isa, const struct library_config *config,
                                                const struct model_grid *grid, struct range tile,
                                                struct library_models *models)
{
    const struct ssp *ssp = grid->ssp;
    AUTO_FREE double *fractions = NEW(double, tile.count * ssp->age_count);
    struct history_tile histories = {tile.count, fractions};
    for (int64_t t = 0; t < tile.count; t++) {
        compute_model_properties(config, grid, tile.first + t, models,
                                 fractions + t * ssp->age_count);
        size_t model = grid->first_model + (tile.first + t) * grid->screen_count;
        histories.log_ssfr[t] = log10(models->sfr[model] / models->stellar_mass[model]);
    }
    return tile_spectra_compute(isa, ssp, &histories, config->birth_cloud_ratio > 0,
                                config->correction);
}

/* Writes the part of magnitudes[slice][model_count][band] for a tile behind one screen. */
static void compute_tile_magnitudes(enum isa isa, const struct model_grid *grid, struct range tile,
                                    size_t screen, const float *spectra,
                                    const struct filter_grid *filters, size_t model_count,
                                    float *magnitudes)
{
    const size_t screen_count = grid->screen_count, band_count = filters->band_count;
    const size_t first_model = grid->first_model + tile.first * screen_count + screen;
    const float *transmission = grid->transmission + screen * grid->ssp->wavelength_count;
    for (size_t i = 0; i < filters->slice_count * band_count; i++) {
        const struct filter_weights *weights = &filters->weights[i];
        size_t slice = i / band_count, band = i % band_count;
        float *output = magnitudes + (slice * model_count + first_model) * band_count + band;
        float distance_modulus = (float)filters->distance_modulus[slice];
        float absolute_magnitudes[SYNTHESIS_TILE_SIZE];
        KERNEL_CALL(isa, synthesis_compute_magnitudes)(
            weights->values, transmission + weights->first_index,
            spectra + (size_t)weights->first_index * SYNTHESIS_TILE_SIZE, weights->count,
            LIBRARY_MAX_ABSOLUTE_MAGNITUDE, absolute_magnitudes);
        for (int64_t t = 0; t < tile.count; t++)
            output[t * screen_count * band_count] = absolute_magnitudes[t] + distance_modulus;
    }
}

/* The standard bands that every SSP covers. The caller frees them. */
static struct filter_set create_standard_filters(const struct library_config *config)
{
    double max_wavelength = INFINITY;
    for (const struct ssp *ssp = config->ssps; ssp < config->ssps + config->ssp_count; ssp++)
        max_wavelength = fmin(max_wavelength, ssp->wavelength[ssp->wavelength_count - 1]);
    return standard_bands_create_filters(max_wavelength);
}

static void compute_model_grid(const struct context *context, const struct library_config *config,
                               const struct model_grid *grid, struct range slices,
                               struct library *library, struct progress *progress)
{
    struct filter_grid observed_filters =
        filter_grid_new(context, config, grid->ssp, &config->filters,
                        config->redshifts.items + slices.first, slices.count);
    struct filter_grid rest_filters =
        filter_grid_new(context, config, grid->ssp, &config->rest_filters, &(double){0}, 1);
    AUTO_CLEANUP(filter_set_free) struct filter_set standard_set = create_standard_filters(config);
    struct filter_grid standard_filters =
        filter_grid_new(context, config, grid->ssp, &standard_set, &(double){0}, 1);

    const enum isa isa = context->isa;
    int64_t history_count = (int64_t)grid->history_count, done_count = (int64_t)grid->first_model;
#pragma omp parallel for num_threads(context->thread_count) schedule(dynamic)
    for (int64_t first = 0; first < history_count; first += SYNTHESIS_TILE_SIZE) {
        struct range tile = {first, MIN(SYNTHESIS_TILE_SIZE, history_count - first)};
        struct tile_spectra spectra =
            compute_tile_spectra(isa, config, grid, tile, &library->models);
        float *buffer = NEW(float, (size_t)grid->ssp->wavelength_count * SYNTHESIS_TILE_SIZE);
        for (size_t screen = 0; screen < grid->screen_count; screen++) {
            const float *combined = tile_spectra_combine(
                &spectra, grid->ssp,
                grid->cloud_transmission + screen * grid->ssp->wavelength_count, buffer);
            compute_tile_magnitudes(isa, grid, tile, screen, combined, &observed_filters,
                                    library->models.count, library->magnitude);
            compute_tile_magnitudes(isa, grid, tile, screen, combined, &rest_filters,
                                    library->models.count, library->rest_magnitude);
            compute_tile_magnitudes(isa, grid, tile, screen, combined, &standard_filters,
                                    library->models.count, library->standard_magnitude);
        }
        free(buffer);
        tile_spectra_free(&spectra);
#pragma omp critical(synthesis_progress)
        progress_update(progress, done_count += tile.count * (int64_t)grid->screen_count);
    }
    filter_grid_free(&observed_filters);
    filter_grid_free(&rest_filters);
    filter_grid_free(&standard_filters);
}

static const char *get_mass_convention(const struct library_config *config)
{
    if (!config->ssps[0].mass_excludes_remnants)
        return "series 2 of the .ised as it stands: stars and remnants, in the 2003 release";
    return config->include_remnants
               ? "stars and remnants: series 2 and 10 of the .ised (2016 release)"
               : "living stars alone: series 2 of the .ised (2016 release)";
}

/* Leaves the models and the magnitudes uninitialised. */
static struct library allocate_library(const struct library_config *config, size_t model_count,
                                       size_t slice_count)
{
    AUTO_CLEANUP(filter_set_free) struct filter_set standard_set = create_standard_filters(config);
    struct library library = {
        .redshifts = {config->redshifts.count, NEW(double, config->redshifts.count)},
        .bands = filter_set_compute_bands(&config->filters),
        .models = library_models_new(model_count),
        .magnitude = NEW(float, slice_count * model_count * config->filters.count),
        .rest_bands = filter_set_compute_bands(&config->rest_filters),
        .rest_magnitude = NEW(float, model_count * config->rest_filters.count),
        .standard_bands = filter_set_compute_bands(&standard_set),
        .standard_magnitude = NEW(float, model_count * standard_set.count),
        .cosmology = config->cosmology,
        .sfh_names = library_copy_names(sfh_shape_names, SFH_SHAPE_COUNT),
        .dust_names = library_copy_names(config->dust_names.items, config->dust_names.count),
        .imf = string_format("%s", config->ssps[0].imf),
        .mass_convention = string_format("%s", get_mass_convention(config)),
        .is_corrected = config->correction != nullptr,
    };
    memcpy(library.redshifts.items, config->redshifts.items,
           config->redshifts.count * sizeof(double));
    for (size_t i = 0; i < config->ssp_count; i++)
        library.is_synthetic |= config->ssps[i].is_synthetic;
    return library;
}

struct library synthesis_build_library(const struct context *context,
                                       const struct library_config *config, struct range slices)
{
    size_t history_count, screen_count = config->dust_names.count * config->ebv.count;
    AUTO_FREE struct sfh *histories = list_histories(config, &history_count);
    size_t models_per_ssp = history_count * screen_count;
    struct library library =
        allocate_library(config, config->ssp_count * models_per_ssp, slices.count);

    struct progress progress =
        progress_begin(context, "building", "models", (int64_t)library.models.count);
    for (size_t i = 0; i < config->ssp_count; i++) {
        AUTO_FREE float *transmission =
            compute_dust_transmission(context, config, &config->ssps[i], 1, config->correction);
        AUTO_FREE float *cloud_transmission = compute_dust_transmission(
            context, config, &config->ssps[i], config->birth_cloud_ratio, nullptr);
        struct model_grid grid = {
            .ssp = &config->ssps[i],
            .first_model = i * models_per_ssp,
            .histories = histories,
            .history_count = history_count,
            .transmission = transmission,
            .cloud_transmission = cloud_transmission,
            .screen_count = screen_count,
        };
        compute_model_grid(context, config, &grid, slices, &library, &progress);
    }
    progress_end(&progress);
    if (config->has_weights)
        library.models.weight = compute_model_weights(config, &library.models);
    return library;
}

struct spectrum_inputs synthesis_move_spectrum_inputs(struct library_config *config)
{
    struct spectrum_inputs inputs = {
        .ssp_count = config->ssp_count,
        .ssps = MOVE_POINTER(config->ssps),
        .dust_curves = NEW(double *, config->ssp_count),
        .birth_cloud_ratio = config->birth_cloud_ratio,
        .igm = config->igm,
        .filter_count = config->filters.count,
        .filters = MOVE_POINTER(config->filters.curves),
    };
    config->ssp_count = config->filters.count = 0;
    for (size_t i = 0; i < inputs.ssp_count; i++)
        inputs.dust_curves[i] = tabulate_dust_curves(config, &inputs.ssps[i]);
    if (config->correction) {
        inputs.correction = NEW(struct template_correction, 1);
        *inputs.correction = *config->correction;
    }
    return inputs;
}
