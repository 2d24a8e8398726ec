/* `mock.photometry`: writes noisy fluxes of galaxies from a library, and their true properties. */
#include <math.h>

#include "filters.h"
#include "galmap/io/hdf5_writer.h"
#include "galmap/mock/mock.h"
#include "galmap/parallel/comm.h"
#include "galmap/pipeline/executor.h"
#include "galmap/sed/library_file.h"
#include "galmap/sed/observer.h"
#include "galmap/sed/synthesis.h"
#include "photometry_generator.h"
#include "stellar_population.h"

constexpr int BATCH_ROW_COUNT = 1 << 16;

static const struct param redshift_params[] = {
    {"min", PARAM_DOUBLE, offsetof(struct mock_interval, min),
     "Minimum redshift; by default the lowest in `library`, or 0.8 without one", .min = 0.001,
     .max = LIBRARY_MAX_REDSHIFT},
    {"max", PARAM_DOUBLE, offsetof(struct mock_interval, max),
     "Maximum redshift; by default the highest in `library`, or 1.2 without one", .min = 0.001,
     .max = LIBRARY_MAX_REDSHIFT},
    {},
};
static const struct param_block redshift_block = {redshift_params, sizeof(struct mock_interval)};

static const char *const population_names[] = {"realistic", "uniform", nullptr};

#define OFFSET(field) offsetof(struct mock_photometry_options, field)
static const struct param params[] = {
    {"count", PARAM_INTEGER, OFFSET(galaxy_count), "The number of galaxies", "10000", .max = 1e12},
    {"library", PARAM_INPUT, OFFSET(library_path),
     "A library whose models the galaxies are drawn from; replaces `ssp`, `filters` and `bands`"},
    {"ssp", PARAM_INPUT, OFFSET(ssp_path),
     "A GALAXEV simple stellar population; by default a synthetic one"},
    {"filters", PARAM_NAMED_BLOCKS, OFFSET(filters),
     "Each band's name and filter curve; by default synthetic filters", .block = &filter_block},
    {"bands", PARAM_INTEGER, OFFSET(band_count), "The number of synthetic filters to use", "12",
     .min = 1, .max = MOCK_FILTER_COUNT},
    {"redshift", PARAM_BLOCK, OFFSET(redshift), "The galaxies' redshift range",
     .block = &redshift_block},
    {"population", PARAM_CHOICE, OFFSET(population),
     "`realistic` has star-forming and quenched sequences; `uniform` is uniform in model and "
     "redshift",
     "realistic", .choices = population_names},
    {"depth", PARAM_DOUBLE, OFFSET(depth), "AB magnitude of a 5-sigma detection", "26", "mag",
     .min = 10, .max = 50},
    {"calibration", PARAM_DOUBLE, OFFSET(calibration_error),
     "Standard deviation of additional noise, as a fraction of the flux", "0.02", .max = 1},
    {"missing", PARAM_DOUBLE, OFFSET(missing_probability), "The probability that a band is missing",
     "0", .max = 1},
    {"output", PARAM_OUTPUT, OFFSET(output_path), "The catalogue to write, with fluxes in uJy",
     .is_required = true},
    {},
};
const struct param_block mock_photometry_block = {params, sizeof(struct mock_photometry_options)};

/* The array belongs to `pool`. */
static struct double_array create_linear_grid(struct memory_pool *pool, double first, double last,
                                              size_t count)
{
    struct double_array grid = {count, memory_pool_add_block(pool, NEW(double, count))};
    for (size_t i = 0; i < count; i++)
        grid.items[i] = i + 1 < count ? first + (last - first) * i / (count - 1) : last;
    return grid;
}

static struct double_array create_log_grid(struct memory_pool *pool, double log_first,
                                           double log_last, size_t count)
{
    struct double_array grid = create_linear_grid(pool, log_first, log_last, count);
    for (size_t i = 0; i < count; i++)
        grid.items[i] = exp10(grid.items[i]);
    return grid;
}

/* Local. Reads or builds the filters and the SSP. */
static bool load_inputs(const struct settings *settings,
                        const struct mock_photometry_options *options,
                        struct library_config *config, struct error *error)
{
    if (options->filters.count == 0)
        config->filters = mock_build_filters((size_t)options->band_count);
    else if (!filter_set_read_files(settings, &config->filters, &options->filters, error))
        return false;
    if (!options->ssp_path)
        config->ssps[0] = mock_build_ssp(0.008);
    else if (!ssp_read_file(config->ssps, options->ssp_path, error))
        return false;
    const char *ssp_name = options->ssp_path ? options->ssp_path : "the synthetic population";
    return library_config_check_ssp(config, config->ssps, ssp_name, error);
}

/* The grids differ from the defaults of the `library` stage, so that a fit does not have the true
 * model among its templates. */
static bool build_library(const struct context *context,
                          const struct mock_photometry_options *options,
                          struct mock_interval redshift, struct library *library,
                          struct error *error)
{
    size_t slice_count = 1 + (size_t)ceil((redshift.max - redshift.min) / 0.02);
    const char *sfh_name = "exponential", *dust_name = "calzetti";
    AUTO_CLEANUP(memory_pool_free) struct memory_pool pool = {};
    AUTO_CLEANUP(library_config_free)
    struct library_config config = {
        .ssps = NEW_ZEROED(struct ssp, 1),
        .ssp_count = 1,
        .sfh_shapes = {1, &sfh_name},
        .tau = create_log_grid(&pool, 8.52, 9.98, 14),
        .age = create_log_grid(&pool, 7.72, 10.08, 54),
        .dust_laws = NEW(struct dust_law, 1),
        .dust_names = {1, &dust_name},
        .ebv = create_linear_grid(&pool, 0.01, 0.97, 25),
        .redshifts = create_linear_grid(&pool, redshift.min, redshift.max, slice_count),
        .cosmology = {0.7, 0.3},
        .igm = IGM_INOUE,
    };
    config.dust_laws[0] = (struct dust_law){dust_evaluate_calzetti};
    load_inputs(context->settings, options, &config, error);
    if (!comm_check_error(context->comm, error))
        return false;
    *library = synthesis_build_library(context, &config, (struct range){0, (int64_t)slice_count});
    return true;
}

/* Reads or builds the library, and resolves the redshift interval. */
static bool prepare_library(const struct context *context,
                            const struct mock_photometry_options *options, struct library *library,
                            struct mock_interval *redshift, struct error *error)
{
    const struct settings *settings = context->settings;
    if (options->filters.count > LIBRARY_MAX_BANDS)
        return param_set_error(settings, &options->filters, error,
                               "%zu bands are specified, but at most %d are supported",
                               options->filters.count, LIBRARY_MAX_BANDS);
    struct mock_interval limits = {0.8, 1.2};
    if (options->library_path) {
        if (!library_read_file(context, options->library_path, library, error))
            return false;
        const struct double_array *slices = &library->redshifts;
        limits = (struct mock_interval){slices->items[0], slices->items[slices->count - 1]};
        if (options->ssp_path || options->filters.count > 0)
            return param_set_error(settings, &options->library_path, error,
                                   "cannot be combined with `ssp` or `filters`");
    }
    redshift->min = isnan(options->redshift.min) ? limits.min : options->redshift.min;
    redshift->max = isnan(options->redshift.max) ? limits.max : options->redshift.max;
    if (redshift->min > redshift->max)
        return param_set_error(settings, &options->redshift, error, "min, %g, is above max, %g",
                               redshift->min, redshift->max);
    if (!options->library_path)
        return build_library(context, options, *redshift, library, error);
    if (redshift->min < limits.min || redshift->max > limits.max)
        return param_set_error(settings, &options->redshift, error,
                               "the range is %g to %g, but the library spans only %g to %g",
                               redshift->min, redshift->max, limits.min, limits.max);
    return true;
}

static bool write_galaxies(const struct context *context,
                           const struct mock_photometry_generator *generator,
                           const struct string_list *band_names, int64_t galaxy_count,
                           struct hdf5_writer *writer, struct error *error)
{
    AUTO_CLEANUP(table_free) struct table schema = survey_create_table(band_names);
    struct executor_config config = {
        .task_name = "drawing",
        .item_name = "synthetic galaxies",
        .operator_ops = &mock_photometry_operator,
        .model = generator,
        .writers = &writer,
        .schemas = &schema,
        .output_count = 1,
        .group = "/Galaxies",
        .row_count = galaxy_count,
        .max_batch_row_count = BATCH_ROW_COUNT,
    };
    return executor_run(context, &config, error);
}

bool mock_write_photometry(const struct context *context,
                           const struct mock_photometry_options *options, uint64_t seed,
                           struct error *error)
{
    AUTO_CLEANUP(library_free) struct library library = {};
    struct mock_interval redshift = {};
    if (!prepare_library(context, options, &library, &redshift, error))
        return false;
    AUTO_RELEASE(mock_photometry_generator_free)
    struct mock_photometry_generator *generator =
        mock_photometry_generator_new(context, options, &library, redshift, seed, error);
    if (!generator)
        return false;

    AUTO_RELEASE(hdf5_writer_free)
    struct hdf5_writer *writer = hdf5_writer_create(context, options->output_path, SURVEY_KIND,
                                                    SURVEY_FORMAT_VERSION, error);
    if (!writer)
        return false;
    hdf5_write_int64_attribute(writer, "/Header", "Synthetic", 1);
    library_write_metadata(writer, &library);
    return write_galaxies(context, generator, &library.bands.names, options->galaxy_count, writer,
                          error) &&
           hdf5_writer_commit(writer, error);
}
