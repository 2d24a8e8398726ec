/* The `mock` stage: writes synthetic inputs. */
#include "galmap/mock/mock.h"

#include "stage.h"

struct mock_options {
    const struct mock_halos_options *halos;
    const struct mock_spectra_options *spectra;
    const struct mock_photometry_options *photometry;
};

#define OFFSET(field) offsetof(struct mock_options, field)
static const struct param params[] = {
    {"halos", PARAM_OPTIONAL_BLOCK, OFFSET(halos), "Synthetic halo catalogues",
     .block = &mock_halos_block},
    {"spectra", PARAM_OPTIONAL_BLOCK, OFFSET(spectra), "Synthetic stellar spectra and filters",
     .block = &mock_spectra_block},
    {"photometry", PARAM_OPTIONAL_BLOCK, OFFSET(photometry),
     "A synthetic photometric catalogue, with each galaxy's true properties",
     .block = &mock_photometry_block},
    {},
};

static bool check_options(const struct context *context, const void *parsed_options,
                          struct error *error)
{
    const struct mock_options *options = parsed_options;
    const struct mock_photometry_options *photometry = options->photometry;
    if (!options->halos && !options->spectra && !photometry)
        return error_set(error, "mock: no output is specified; add halos, spectra or photometry");
    if (photometry && param_is_specified(context->settings, &photometry->band_count) &&
        (photometry->library_path || photometry->filters.count > 0))
        return param_set_error(context->settings, &photometry->band_count, error,
                               "selects synthetic filters, so it has no effect with `library` or "
                               "`filters`; remove it");
    return true;
}

static bool run_stage(const struct context *context, const void *parsed_options,
                      const struct job *job, struct error *error)
{
    const struct mock_options *options = parsed_options;
    if (options->halos && !mock_write_halos(context, options->halos, job->seed, error))
        return false;
    if (options->spectra && !mock_write_spectra(context, options->spectra, error))
        return false;
    return !options->photometry ||
           mock_write_photometry(context, options->photometry, job->seed, error);
}

const struct stage mock_stage = {
    .name = "mock",
    .summary = "Write synthetic halos, spectra or photometry, for tests",
    .block = &(const struct param_block){params, sizeof(struct mock_options)},
    .check = check_options,
    .run = run_stage,
};
