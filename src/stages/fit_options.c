#include "fit_options.h"

#define OFFSET(field) offsetof(struct fit_map_options, field)
static const struct param map_params[] = {
    {"som", PARAM_INPUT, OFFSET(map_path), "An additional map", .is_required = true},
    {"output", PARAM_OUTPUT, OFFSET(output_path),
     "The catalogue of fitted properties to write for this map", .is_required = true},
    {"calibration", PARAM_INPUT, OFFSET(calibration_path), "The calibration for this map"},
    {"prior", PARAM_OPTIONAL_BLOCK, OFFSET(prior), "The prior for this map",
     .block = &fit_prior_block},
    {"select", PARAM_OPTIONAL_BLOCK, OFFSET(selection), "The selected cells of this map",
     .block = &fit_selection_block},
    {},
};
#undef OFFSET
static const struct param_block map_block = {map_params, sizeof(struct fit_map_options)};

#define OFFSET(field) offsetof(struct fit_options, field)
static const struct param params[] = {
    {"som", PARAM_INPUT, OFFSET(first_map.map_path), "The map that `som` wrote",
     .is_required = true},
    {"calibration", PARAM_INPUT, OFFSET(first_map.calibration_path),
     "The output of `calibrate` for this map and survey"},
    {"photometry", PARAM_OPTIONAL_BLOCK, OFFSET(photometry), "The galaxies to fit",
     .block = &photometry_block, .is_required = true},
    {"method", PARAM_CHOICE, OFFSET(config.method),
     "`posterior` weights the map's cells by their probability; `best` takes the best cell only; "
     "`exact` weights the library's individual models; `paper` follows Hemmati et al. (2019)",
     "posterior", .choices = fit_method_names},
    {"error_floor", PARAM_DOUBLE, OFFSET(config.error_floor),
     "Fraction of the flux that is added in quadrature to each error; by default 0.04, or 0.05 if "
     "the library has `preset: paper` or comes from a table",
     .min = 0, .max = 1},
    {"free_redshift", PARAM_CHOICE, OFFSET(config.free_redshift),
     "Which galaxies get a fitted redshift; `missing` means those without a known one. By default "
     "`none` if `photometry.redshift` is set, otherwise `all`",
     .choices = (const char *const[]){"none", "missing", "all", nullptr}},
    {"min_bands", PARAM_INTEGER, OFFSET(config.min_band_count),
     "Minimum number of measured bands for a fit, excluding upper limits; by default 3, or 2 if "
     "`photometry.bands` has only two",
     .min = 2, .max = LIBRARY_MAX_BANDS},
    {"poor_fit", PARAM_DOUBLE, OFFSET(config.poor_fit_chi2),
     "A fit gets flag 16 if its chi-square exceeds this value times (bands - 1)", "5", .min = 0,
     .max = 1e30},
    {"realisations", PARAM_INTEGER, OFFSET(config.realisation_count),
     "For `method: paper`, the number of noise realisations of each galaxy", "1000", .min = 10,
     .max = 1e5},
    {"zero_points", PARAM_BOOL, OFFSET(fits_zero_points),
     "Estimate a flux correction for each band from the galaxies with known redshifts, and apply "
     "it to all galaxies",
     "false"},
    {"population_prior", PARAM_BOOL, OFFSET(uses_population_prior),
     "Weight each model by the abundance of galaxies of its redshift, mass and type. By default "
     "true, except for `method: paper` and for a library that has `preset: paper` or comes from a "
     "table"},
    {"prior", PARAM_OPTIONAL_BLOCK, OFFSET(first_map.prior),
     "A prior from an earlier fit, or from a synthetic survey", .block = &fit_prior_block},
    {"select", PARAM_OPTIONAL_BLOCK, OFFSET(first_map.selection),
     "Add the column `selected`, which is 1 for the galaxies in these cells of the map",
     .block = &fit_selection_block},
    {"pdfs", PARAM_STRING_LIST, OFFSET(posterior_ids),
     "Ids of the galaxies whose full posteriors are written to /Details; by default up to 4 "
     "well-fitted ones among the first 32 rows",
     .allows_repeats = true},
    {"redshift_pdfs", PARAM_BOOL, OFFSET(config.stores_redshift_pdfs),
     "Write every galaxy's p(z), as the column `redshift_probability`", "false"},
    {"compare", PARAM_OPTIONAL_BLOCK, OFFSET(comparison), "A reference catalogue to compare with",
     .block = &comparison_block},
    {"campaign", PARAM_BLOCK_LIST, OFFSET(other_maps),
     "Additional maps with which to fit the photometry, in the same pass", .block = &map_block},
    {"output", PARAM_OUTPUT, OFFSET(first_map.output_path),
     "The catalogue of fitted properties to write", .is_required = true},
    {},
};
const struct param_block fit_block = {params, sizeof(struct fit_options)};

static size_t count_maps(const struct fit_options *options)
{
    return 1 + options->other_maps.count;
}

static const struct fit_map_options *get_map_options(const struct fit_options *options,
                                                     size_t map_index)
{
    const struct fit_map_options *other_maps = options->other_maps.items;
    return map_index > 0 ? &other_maps[map_index - 1] : &options->first_map;
}

static bool check_redshift_options(const struct settings *settings,
                                   const struct fit_options *options, struct error *error)
{
    const struct fit_config *config = &options->config;
    if (!photometry_has_redshift(options->photometry)) {
        if (config->free_redshift == FIT_FREE_REDSHIFT_NONE)
            return param_set_error(settings, &config->free_redshift, error,
                                   "is 'none', but the photometry block names no redshift; set "
                                   "photometry.redshift, or remove this key");
        if (options->fits_zero_points)
            return param_set_error(settings, &options->fits_zero_points, error,
                                   "needs known redshifts; set photometry.redshift");
    }
    if (config->method == FIT_METHOD_PAPER &&
        param_is_specified(settings, &config->free_redshift) &&
        config->free_redshift != FIT_FREE_REDSHIFT_NONE)
        return param_set_error(settings, &config->free_redshift, error,
                               "method paper works at one redshift, and cannot fit redshifts; use "
                               "another method");
    return true;
}

static bool check_calibration_options(const struct settings *settings,
                                      const struct fit_options *options,
                                      const struct fit_map_options *map_options,
                                      struct error *error)
{
    const char *const *path = &map_options->calibration_path;
    if (*path && options->config.method != FIT_METHOD_POSTERIOR)
        return param_set_error(
            settings, path, error,
            "is learnt for method posterior, but `method` is %s; remove one of the two",
            fit_method_names[options->config.method]);
    if (*path && options->fits_zero_points)
        return param_set_error(settings, path, error,
                               "already has zero points; remove `zero_points`");
    if (*path && map_options->prior)
        return param_set_error(settings, path, error,
                               "is learnt without a `prior` block; remove one of the two");
    return true;
}

static bool check_prior_options(const struct settings *settings, const struct fit_options *options,
                                const struct fit_map_options *map_options, struct error *error)
{
    const bool is_disabled = param_is_specified(settings, &options->uses_population_prior) &&
                             !options->uses_population_prior;
    if (fit_prior_has_population(map_options->prior) &&
        (is_disabled || options->config.method == FIT_METHOD_PAPER))
        return param_set_error(settings, &map_options->prior, error,
                               "`population` has no effect with %s; remove one of the two",
                               is_disabled ? "`population_prior: false`" : "method paper");
    return fit_prior_check_options(settings, map_options->prior, error);
}

bool fit_check_options(const struct context *context, const void *parsed, struct error *error)
{
    const struct settings *settings = context->settings;
    const struct fit_options *options = parsed;
    const struct fit_config *config = &options->config;
    if (!photometry_check_options(context, options->photometry, error))
        return false;
    size_t band_count = photometry_get_band_names(options->photometry).count;
    if (config->min_band_count > (int64_t)band_count)
        return param_set_error(settings, &config->min_band_count, error,
                               "requires %lld bands, but only %zu are named in photometry.bands",
                               (long long)config->min_band_count, band_count);
    if (!check_redshift_options(settings, options, error))
        return false;
    if (options->uses_population_prior && config->method == FIT_METHOD_PAPER)
        return param_set_error(settings, &options->uses_population_prior, error,
                               "method paper compares colours alone, and takes no prior; remove "
                               "this key, or use another method");
    if (options->posterior_ids.count > FIT_MAX_POSTERIOR_IDS)
        return param_set_error(settings, &options->posterior_ids, error,
                               "has %zu ids, but at most %d are allowed",
                               options->posterior_ids.count, FIT_MAX_POSTERIOR_IDS);
    if (count_maps(options) > FIT_MAX_MAPS)
        return param_set_error(settings, &options->other_maps, error,
                               "gives %zu maps in total, but one pass fits at most %d",
                               count_maps(options), FIT_MAX_MAPS);

    for (size_t i = 0; i < count_maps(options); i++)
        if (!check_prior_options(settings, options, get_map_options(options, i), error) ||
            !check_calibration_options(settings, options, get_map_options(options, i), error))
            return false;

    bool ignores_weights = config->method == FIT_METHOD_BEST || config->method == FIT_METHOD_PAPER;
    for (size_t i = 0; ignores_weights && i < count_maps(options); i++)
        if (fit_prior_has_weights(get_map_options(options, i)->prior))
            return param_set_error(settings, &get_map_options(options, i)->prior, error,
                                   "method %s takes the cell of minimum chi-square, on which "
                                   "weights have no effect; set the prior's method to prune",
                                   fit_method_names[config->method]);
    return true;
}

struct fit_campaign_config fit_resolve_config(const struct context *context,
                                              const struct fit_options *options, uint64_t seed)
{
    struct fit_campaign_config campaign = {
        .fit = options->config,
        .map_count = count_maps(options),
        .comparison = options->comparison,
        .posterior_ids = options->posterior_ids,
    };
    for (size_t i = 0; i < campaign.map_count; i++)
        campaign.maps[i] = get_map_options(options, i);

    struct fit_config *config = &campaign.fit;
    if (!photometry_has_redshift(options->photometry))
        config->free_redshift = FIT_FREE_REDSHIFT_ALL;
    else if (!param_is_specified(context->settings, &options->config.free_redshift))
        config->free_redshift = FIT_FREE_REDSHIFT_NONE;
    config->has_redshift_errors = photometry_has_redshift_error(options->photometry);
    config->observed_band_names = photometry_get_band_names(options->photometry);
    if (!param_is_specified(context->settings, &options->config.min_band_count))
        config->min_band_count = fit_get_default_min_band_count(config);
    if (param_is_specified(context->settings, &options->uses_population_prior))
        config->population_prior =
            options->uses_population_prior ? FIT_POPULATION_PRIOR_ON : FIT_POPULATION_PRIOR_OFF;
    config->seed = seed;
    return campaign;
}
