/* The calibrate stage: learns from a survey's galaxies of known redshift. */
#include "fit_options.h"
#include "galmap/calibration/calibration_output.h"
#include "galmap/som/map_file.h"
#include "paths.h"
#include "stage.h"

struct calibrate_options {
    const char *map_path, *output_path;
    struct photometry_options *photometry;
    struct calibration_config config;
    bool uses_population_prior;
};

#define OFFSET(field) offsetof(struct calibrate_options, field)
static const struct param params[] = {
    {"som", PARAM_INPUT, OFFSET(map_path), "The map that the fit will use", .is_required = true},
    {"photometry", PARAM_OPTIONAL_BLOCK, OFFSET(photometry),
     "Galaxies with spectroscopic redshifts, and with the same kind of photometry as the survey",
     .block = &photometry_block, .is_required = true},
    {"error_floor", PARAM_DOUBLE, OFFSET(config.fit.error_floor),
     "As `fit.error_floor`, with the same default. The fit must use the same value", .min = 0,
     .max = 1},
    {"population_prior", PARAM_BOOL, OFFSET(uses_population_prior),
     "As `fit.population_prior`, with the same default. The fit must use the same value"},
    {"trees", PARAM_INTEGER, OFFSET(config.tree_count),
     "Number of decision trees in the forest that refines the redshifts", "200", .min = 10,
     .max = CALIBRATION_MAX_TREES},
    {"folds", PARAM_INTEGER, OFFSET(config.fold_count), "Number of cross-validation folds", "5",
     .min = 2, .max = 20},
    {"output", PARAM_OUTPUT, OFFSET(output_path), "The calibration to write, for `fit.calibration`",
     .is_required = true},
    {},
};
static const struct param_block block = {params, sizeof(struct calibrate_options)};

static bool check_calibrate_options(const struct context *context, const void *parsed,
                                    struct error *error)
{
    const struct calibrate_options *options = parsed;
    if (!photometry_check_options(context, options->photometry, error))
        return false;
    if (!photometry_has_redshift(options->photometry))
        return param_set_error(
            context->settings, &options->photometry, error,
            "names no redshift; set its `redshift` to the column of spectroscopic redshifts");
    if (photometry_get_band_names(options->photometry).count < 2)
        return param_set_error(context->settings, &options->photometry, error,
                               "needs at least two bands");
    return true;
}

static bool check_calibrate_headers(const struct context *context, const void *parsed,
                                    const struct string_list *pending, struct error *error)
{
    const struct photometry_options *photometry =
        ((const struct calibrate_options *)parsed)->photometry;
    return paths_are_pending(context, photometry_get_paths(photometry), pending) ||
           photometry_check_header(context, photometry, error);
}

static bool run_calibrate_stage(const struct context *context, const void *parsed,
                                const struct job *job, struct error *error)
{
    const struct calibrate_options *options = parsed;
    AUTO_CLEANUP(som_map_free) struct som_map map = {};
    if (!som_map_load(context, options->map_path, SOM_LOAD_CELLS, &map, error))
        return false;
    const struct library_bands *bands = &map.library.bands;
    AUTO_RELEASE(photometry_reader_close)
    struct photometry_reader *reader = photometry_open_reader(
        context, options->photometry, &bands->names, bands->milky_way, error);
    if (!reader || !photometry_join_redshifts(reader, options->output_path, error))
        return false;

    struct calibration_config config = options->config;
    config.fit.observed_band_names = photometry_get_band_names(options->photometry);
    config.fit.min_band_count = fit_get_default_min_band_count(&config.fit);
    if (param_is_specified(context->settings, &options->uses_population_prior))
        config.fit.population_prior =
            options->uses_population_prior ? FIT_POPULATION_PRIOR_ON : FIT_POPULATION_PRIOR_OFF;
    config.fit.seed = job->seed;
    AUTO_CLEANUP(calibration_free) struct calibration calibration = {};
    AUTO_CLEANUP(calibration_validation_free) struct calibration_validation validation = {};
    return calibration_train(context, &map, &config, reader, &calibration, &validation, error) &&
           calibration_write_file(context, options->output_path, &map.library, &calibration,
                                  &validation, error);
}

const struct stage calibrate_stage = {
    .name = "calibrate",
    .summary = "Learn corrections for fit from galaxies with spectroscopic redshifts",
    .block = &block,
    .check = check_calibrate_options,
    .check_headers = check_calibrate_headers,
    .run = run_calibrate_stage,
};
