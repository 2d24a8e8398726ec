#include "library_options.h"

#include <string.h>

#include "galmap/sed/star_formation.h"

constexpr int MAX_REDSHIFT_COUNT = 10000;
constexpr int MAX_DUST_SCREEN_COUNT = 10000; /* dust laws times E(B-V) values */

static const char *const preset_names[] = {"default", "paper", nullptr};

#define DEFAULT_SFH "[delayed, burst, quenched]"
#define DEFAULT_TAU "{min: 2.0e8, max: 2.0e10, count: 6, spacing: log}"
#define DEFAULT_AGE                                                                                \
    "[2e6, 4e6, 7e6, 1.2e7, 2e7, 3.2e7, 5e7, 8e7, 1.25e8, 1.8e8, 2.5e8, 3.5e8, 4.8e8, 6.3e8, "     \
    "8e8, 1e9, 1.25e9, 1.5e9, 1.8e9, 2.2e9, 2.6e9, 3.1e9, 3.7e9, 4.4e9, 5.2e9, 6e9, 7e9, 8e9, "    \
    "9e9, 1.02e10, 1.14e10, 1.26e10]"
#define DEFAULT_DUST "[calzetti, smc]"
#define DEFAULT_EBV                                                                                \
    "[0, 0.025, 0.05, 0.08, 0.12, 0.16, 0.2, 0.25, 0.3, 0.37, 0.45, 0.55, 0.7, 0.85, 1]"
#define PAPER_TAU "{min: 3.16228e8, max: 1.0e10, count: 16, spacing: log}"
#define PAPER_AGE "{min: 5.01187e7, max: 1.25893e10, count: 49, spacing: log}"
#define PAPER_EBV "{min: 0, max: 1, count: 21}"

/* The values of the keys that the user does not specify. */
static const char *const preset_documents[] = {
    [PRESET_DEFAULT] =
        "{sfh: " DEFAULT_SFH ", tau: " DEFAULT_TAU ", age: " DEFAULT_AGE ", dust: " DEFAULT_DUST
        ", ebv: " DEFAULT_EBV ", birth_cloud: 0.8, nebular: true}",
    [PRESET_PAPER] = "{sfh: exponential, tau: " PAPER_TAU ", age: " PAPER_AGE
                     ", dust: calzetti, ebv: " PAPER_EBV ", birth_cloud: 0, nebular: false}",
};

#define PRESET_HELP(default_value, paper_value)                                                    \
    "; by default `" default_value "`, or `" paper_value "` with `preset: paper`"

static const struct param cosmology_params[] = {
    {"h", PARAM_DOUBLE, offsetof(struct cosmology, h), "H0 in 100 km/s/Mpc", "0.7", .min = 0.1,
     .max = 2},
    {"omega_m", PARAM_DOUBLE, offsetof(struct cosmology, omega_m),
     "The matter density parameter at z = 0", "0.3", .min = 0.01, .max = 1},
    {},
};
static const struct param_block cosmology_block = {cosmology_params, sizeof(struct cosmology)};

static const struct param dust_params[] = {
    {"law", PARAM_INPUT, 0,
     "A built-in law, or a table of wavelength in Angstrom and k = A / E(B-V)", .is_required = true,
     .choices = dust_law_names},
    {},
};
static const struct param_block dust_block = {dust_params, sizeof(char *), .positional_count = 1};

static const char *const igm_names[] = {"inoue", "madau", "none", nullptr};

#define OFFSET(field) offsetof(struct library_options, field)
static const struct param params[] = {
    {"ssp", PARAM_INPUT_LIST, OFFSET(ssp_paths),
     "GALAXEV simple stellar populations, one per metallicity"},
    {"filters", PARAM_NAMED_BLOCKS, OFFSET(filters),
     "Each band's name and filter curve; list them by increasing wavelength",
     .block = &filter_block},
    {"rest_filters", PARAM_NAMED_BLOCKS, OFFSET(rest_filters),
     "Filters in which `fit` also reports rest-frame absolute magnitudes", .block = &filter_block},
    {"redshift", PARAM_GRID, OFFSET(redshifts),
     "Redshifts at which the models are computed. At 0, the distance is 10 pc",
     .max = LIBRARY_MAX_REDSHIFT},
    {"preset", PARAM_CHOICE, OFFSET(preset),
     "Sets the defaults of the keys below. `default` weights each model by a prior probability; "
     "`paper` is the equally weighted grid of Hemmati et al. (2019)",
     "default", .choices = preset_names},
    {"sfh", PARAM_STRING_LIST, OFFSET(sfh_shapes),
     "Shapes of star formation history" PRESET_HELP(DEFAULT_SFH, "exponential"),
     .choices = sfh_shape_names},
    {"tau", PARAM_GRID, OFFSET(tau),
     "Time scales of star formation" PRESET_HELP(DEFAULT_TAU, PAPER_TAU), .unit = "yr", .min = 1e4,
     .max = 1e15},
    {"age", PARAM_GRID, OFFSET(age),
     "Times since the first stars formed" PRESET_HELP(DEFAULT_AGE, PAPER_AGE), .unit = "yr",
     .min = 1e4, .max = 1e11},
    {"dust", PARAM_BLOCK_LIST, OFFSET(dust_laws),
     "One or more dust laws" PRESET_HELP(DEFAULT_DUST, "calzetti"), .block = &dust_block},
    {"ebv", PARAM_GRID, OFFSET(ebv), "Reddenings E(B-V)" PRESET_HELP(DEFAULT_EBV, PAPER_EBV),
     .unit = "mag", .max = 20},
    {"birth_cloud", PARAM_DOUBLE, OFFSET(birth_cloud_ratio),
     "Extra reddening of stars younger than 10 Myr and of their emission lines, as a multiple of "
     "`ebv`" PRESET_HELP("0.8", "0"),
     .min = 0, .max = 10},
    {"igm", PARAM_CHOICE, OFFSET(igm), "The model of absorption by the intergalactic medium",
     "inoue", .choices = igm_names},
    {"nebular", PARAM_BOOL, OFFSET(include_nebular),
     "Add emission lines" PRESET_HELP("true", "false")},
    {"correction", PARAM_BOOL, OFFSET(applies_correction),
     "Apply galmap's empirical correction to the spectra. By default true for BC03's spectra, "
     "except with `preset: paper`"},
    {"remnants", PARAM_BOOL, OFFSET(include_remnants),
     "Include stellar remnants in the surviving stellar mass", "true"},
    {"stars", PARAM_INPUT_LIST, OFFSET(point_source_paths[POINT_SOURCE_STAR]),
     "Spectra of stars (wavelength in Angstrom, f_lambda), with which `fit` computes `chi2_star`"},
    {"quasars", PARAM_INPUT_LIST, OFFSET(point_source_paths[POINT_SOURCE_QUASAR]),
     "Rest-frame spectra of quasars (wavelength in Angstrom, f_lambda), with which `fit` computes "
     "`chi2_quasar`"},
    {"table", PARAM_OPTIONAL_BLOCK, OFFSET(table),
     "Read the models' photometry from your own table, instead of computing it from `ssp`",
     .block = &model_table_block},
    {"cosmology", PARAM_BLOCK, OFFSET(cosmology), "The flat cosmology for distances and ages",
     .block = &cosmology_block},
    {"output", PARAM_OUTPUT, OFFSET(output_path), "The library to write", .is_required = true},
    {},
};
const struct param_block library_block = {params, sizeof(struct library_options)};

void library_resolved_options_free(struct library_resolved_options *resolved)
{
    settings_free(&resolved->preset_settings);
}

struct library_resolved_options library_resolve_preset(const struct settings *settings,
                                                       const struct library_options *options)
{
    struct library_resolved_options resolved = {*options};
    struct library_options preset;
    struct error error = {};
    const char *text = preset_documents[options->preset];
    const struct yaml_value *document = yaml_parse_text(&resolved.preset_settings.pool, text,
                                                        strlen(text), "preset", false, &error);
    if (!document || !settings_parse_document(&resolved.preset_settings, &library_block, &preset,
                                              document, &error))
        fatal("%s", error.message);
#define RESOLVE(field)                                                                             \
    resolved.values.field =                                                                        \
        param_is_specified(settings, &options->field) ? options->field : preset.field
    RESOLVE(sfh_shapes);
    RESOLVE(tau);
    RESOLVE(age);
    RESOLVE(dust_laws);
    RESOLVE(ebv);
    RESOLVE(birth_cloud_ratio);
    RESOLVE(include_nebular);
#undef RESOLVE
    return resolved;
}

double library_count_models(const struct library_options *options)
{
    double shape_and_tau_count = 0;
    for (size_t i = 0; i < options->sfh_shapes.count; i++)
        shape_and_tau_count +=
            sfh_find_shape(options->sfh_shapes.items[i]) == SFH_CONSTANT ? 1 : options->tau.count;
    return shape_and_tau_count * options->age.count * options->dust_laws.count *
           options->ebv.count * options->ssp_paths.count;
}

bool library_check_grid_sizes(const struct settings *settings,
                              const struct library_options *options, struct error *error)
{
    AUTO_CLEANUP(library_resolved_options_free)
    struct library_resolved_options resolved = library_resolve_preset(settings, options);
    const struct library_options *grids = &resolved.values;
    size_t max_band_count = MAX(options->filters.count, options->rest_filters.count);
    if (max_band_count > LIBRARY_MAX_BANDS)
        return param_set_error(settings, &options->filters, error,
                               "%zu bands are specified, but at most %d are supported",
                               max_band_count, LIBRARY_MAX_BANDS);
    if (options->redshifts.count > MAX_REDSHIFT_COUNT)
        return param_set_error(settings, &options->redshifts, error,
                               "%zu redshifts are specified, but at most %d are supported",
                               options->redshifts.count, MAX_REDSHIFT_COUNT);
    if (grids->dust_laws.count * grids->ebv.count > MAX_DUST_SCREEN_COUNT)
        return param_set_error(settings, &options->ebv, error,
                               "%zu values times %zu dust laws exceeds the limit of %d",
                               grids->ebv.count, grids->dust_laws.count, MAX_DUST_SCREEN_COUNT);
    double model_count = library_count_models(grids);
    double magnitude_count = model_count * options->redshifts.count * options->filters.count;
    if (model_count > LIBRARY_MAX_MODELS || magnitude_count > LIBRARY_MAX_MAGNITUDE_COUNT)
        return param_set_error(settings, &options->age, error,
                               "the grids give %.3g models and %.3g magnitudes, but the limits are "
                               "%.3g and %.3g; use fewer steps",
                               model_count, magnitude_count, (double)LIBRARY_MAX_MODELS,
                               LIBRARY_MAX_MAGNITUDE_COUNT);
    return true;
}

/* Rejects the keys that have no effect if `table` is specified. */
static bool reject_synthesis_keys(const struct settings *settings,
                                  const struct library_options *options, struct error *error)
{
#define FIELD(name)                                                                                \
    {                                                                                              \
        &options->name, sizeof options->name                                                       \
    }
    const struct {
        const void *address;
        size_t size;
    } fields[] = {FIELD(ssp_paths),
                  FIELD(rest_filters),
                  FIELD(redshifts),
                  FIELD(sfh_shapes),
                  FIELD(tau),
                  FIELD(age),
                  FIELD(dust_laws),
                  FIELD(ebv),
                  FIELD(birth_cloud_ratio),
                  FIELD(igm),
                  FIELD(applies_correction),
                  FIELD(include_nebular),
                  FIELD(include_remnants)};
#undef FIELD
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (settings_is_specified(settings, fields[i].address, fields[i].size))
            return param_set_error(settings, fields[i].address, error,
                                   "has no effect on a `table` of models; remove it");
    return true;
}

bool library_check_options(const struct context *context, const void *parsed_options,
                           struct error *error)
{
    const struct library_options *options = parsed_options;
    const struct settings *settings = context->settings;
    if (options->table)
        return reject_synthesis_keys(settings, options, error);
    if (options->ssp_paths.count == 0)
        return param_set_error(settings, &options->ssp_paths, error,
                               "specify stellar populations, or a `table` of models");
    if (options->filters.count == 0)
        return param_set_error(settings, &options->filters, error,
                               "specify at least one band, as in {u: u.res}");
    if (options->redshifts.count == 0)
        return param_set_error(settings, &options->redshifts, error,
                               "specify a grid, as in {min: 0.8, max: 1.2, count: 41}");
    return library_check_grid_sizes(settings, options, error);
}
