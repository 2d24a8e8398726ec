/* The `clustering` stage: measures a two-point correlation function of a catalogue. */
#include "clustering.h"

#include <inttypes.h>

#include "galmap/clustering/output.h"
#include "galmap/core/log.h"
#include "galmap/halo/catalogue_file.h"
#include "galmap/parallel/comm.h"
#include "paths.h"
#include "stage.h"

constexpr int FORMAT_VERSION = 1;
constexpr double DEFAULT_PI_MAX = 40;
constexpr int BYTES_PER_POINT = 100;
/* With this mean count, an empty jackknife region implies that the sample does not fill it. */
constexpr int MIN_MEAN_POINTS_PER_REGION = 50;

#define OFFSET(field) offsetof(struct clustering_cross_options, field)
static const struct param cross_params[] = {
    {"catalogue", PARAM_OPTIONAL_BLOCK, OFFSET(catalogue),
     "The second sample's catalogue; by default the same as the first sample's",
     .block = &halo_options_block},
    {"select", PARAM_NAMED_BLOCKS, OFFSET(select),
     "Ranges that select the second sample's rows; by default all rows",
     .block = &value_range_block},
    {},
};
static const struct param_block cross_block = {cross_params,
                                               sizeof(struct clustering_cross_options)};
#undef OFFSET

#define OFFSET(field) offsetof(struct clustering_options, field)
static const struct param params[] = {
    {"catalogue", PARAM_BLOCK, OFFSET(catalogue),
     "Galaxies or halos, with x, y and z in a periodic box, or with ra and dec",
     .block = &halo_options_block, .is_required = true},
    {"select", PARAM_NAMED_BLOCKS, OFFSET(select),
     "Keep only the rows within all these ranges, as in `{stellar_mass: {min: 1e9}}`",
     .block = &value_range_block},
    {"cross", PARAM_OPTIONAL_BLOCK, OFFSET(cross), "A second sample, for a cross-correlation",
     .block = &cross_block},
    {"statistic", PARAM_CHOICE, OFFSET(statistic),
     "`xi` is the three-dimensional correlation function, `wp` the projected one, `multipoles` its "
     "Legendre multipoles, and `angular` w(theta)",
     "xi", .choices = clustering_statistic_names},
    {"bins", PARAM_GRID, OFFSET(bins),
     "Edges of the separation bins, in comoving Mpc/h, or in degrees for `angular`",
     "{min: 0.1, max: 10, count: 11, spacing: log}", .max = 1e5},
    {"pi_max", PARAM_DOUBLE, OFFSET(pi_max),
     "For `wp`, the maximum separation along the line of sight; by default 40, or half the box if "
     "that is less",
     .unit = "comoving Mpc/h", .min = 1e-6, .max = 1e5},
    {"redshift_space", PARAM_BOOL, OFFSET(redshift_space),
     "Displace positions by their peculiar velocities; by default true only for `multipoles`"},
    {"line_of_sight", PARAM_CHOICE, OFFSET(line_of_sight),
     "The axis of the box that is the line of sight", "z",
     .choices = (const char *const[]){"x", "y", "z", nullptr}},
    {"omega_m", PARAM_DOUBLE, OFFSET(omega_m),
     "Omega_m at z = 0, if not in the file headers; needed for redshift space", .min = 0.01,
     .max = 1},
    {"randoms", PARAM_OPTIONAL_BLOCK, OFFSET(randoms),
     "For `angular`, a catalogue of unclustered points that trace the footprint",
     .block = &halo_options_block},
    {"ra", PARAM_BLOCK, OFFSET(footprint.ra),
     "Without `randoms`, the footprint's right ascension in degrees; by default the catalogue's "
     "range",
     .block = &value_range_block},
    {"dec", PARAM_BLOCK, OFFSET(footprint.dec),
     "Without `randoms`, the footprint's declination in degrees; by default the catalogue's range",
     .block = &value_range_block},
    {"random_factor", PARAM_DOUBLE, OFFSET(random_factor),
     "Without `randoms`, the number of random points to generate for each row", "10", .min = 1,
     .max = 1000},
    {"jackknife_regions", PARAM_INTEGER, OFFSET(region_count),
     "Number of jackknife regions for the covariance. For a box it must be a cube number", "64",
     .min = 2, .max = 1000},
    {"environment", PARAM_BLOCK, OFFSET(definitions.environment),
     "Which halos count as neighbours, if `select` names a `local_*` column",
     .block = &halo_environment_block},
    {"history", PARAM_BLOCK, OFFSET(definitions.history),
     "Which mergers count, if `select` names a merger history column",
     .block = &halo_history_block},
    {"output", PARAM_OUTPUT, OFFSET(output), "The file to write", .is_required = true},
    {},
};
static const struct param_block block = {params, sizeof(struct clustering_options)};

static struct clustering_sample_options get_sample_options(const struct clustering_options *options,
                                                           bool is_second)
{
    if (!is_second)
        return (struct clustering_sample_options){&options->catalogue, &options->select};
    return (struct clustering_sample_options){options->cross->catalogue ? options->cross->catalogue
                                                                        : &options->catalogue,
                                              &options->cross->select};
}

static bool check_footprint(const struct settings *settings,
                            const struct clustering_options *options, struct error *error)
{
    const struct value_range *ra = &options->footprint.ra, *dec = &options->footprint.dec;
    const struct value_range *specified = param_is_specified(settings, ra)    ? ra
                                          : param_is_specified(settings, dec) ? dec
                                                                              : nullptr;
    if (options->statistic != CLUSTERING_ANGULAR && (specified || options->randoms))
        return param_set_error(settings, &options->statistic, error,
                               "%s is measured in a periodic box; `randoms`, `ra` and `dec` are "
                               "only for `angular`",
                               clustering_statistic_names[options->statistic]);
    if (specified && options->randoms)
        return param_set_error(settings, specified, error,
                               "`randoms` defines the footprint; to narrow it, use the same "
                               "`select` ranges for the catalogue and the randoms");
    if (isnan(ra->min) != isnan(ra->max) || ra->min >= ra->max || ra->max - ra->min > 360)
        return param_set_error(settings, ra, error,
                               "needs a min and a greater max, at most 360 degrees apart; across "
                               "zero, write [-10, 10]");
    if (fabs(dec->min) > 90 || fabs(dec->max) > 90)
        return param_set_error(settings, dec, error, "must be within [-90, 90] degrees");
    return value_range_check(settings, dec, error);
}

static bool check_clustering_options(const struct context *context, const void *parsed,
                                     struct error *error)
{
    const struct clustering_options *options = parsed;
    const struct settings *settings = context->settings;
    const struct double_array *bins = &options->bins;
    const bool is_angular = options->statistic == CLUSTERING_ANGULAR;
    if (bins->count < 2 || bins->count > PAIR_MAX_BIN_COUNT + 1)
        return param_set_error(settings, bins, error, "has %zu edges; specify 2 to %d", bins->count,
                               PAIR_MAX_BIN_COUNT + 1);
    if (is_angular && bins->items[bins->count - 1] > 180)
        return param_set_error(settings, bins, error, "must end at or below 180 degrees");
    if (is_angular && options->redshift_space)
        return param_set_error(settings, &options->redshift_space, error,
                               "does not apply to `angular`; remove it");
    const int64_t side = lround(cbrt((double)options->region_count));
    if (!is_angular && side * side * side != options->region_count)
        return param_set_error(settings, &options->region_count, error,
                               "a box is divided into cubes; specify 8, 27, 64, 125 or another "
                               "cube number");
    AUTO_CLEANUP(selection_free) struct selection selection = {};
    return check_footprint(settings, options, error) &&
           selection_add_conditions(&selection, settings, &options->select, error) &&
           (!options->cross ||
            selection_add_conditions(&selection, settings, &options->cross->select, error));
}

/* The open catalogues of the first and the optional second sample. */
struct clustering_inputs {
    struct halo_source *sources[2];
    struct clustering_config config;
};

static void clustering_inputs_free(struct clustering_inputs *inputs)
{
    halo_source_close(inputs->sources[0]);
    halo_source_close(inputs->sources[1]);
}

static bool check_box(const struct context *context, const struct clustering_options *options,
                      const struct clustering_inputs *inputs, struct error *error)
{
    const double box_size = inputs->config.box_size;
    const double max_edge = options->bins.items[options->bins.count - 1];
    if (max_edge > box_size / 2)
        return param_set_error(context->settings, &options->bins, error,
                               "the last edge, %g Mpc/h, exceeds half the box of %g Mpc/h; use "
                               "smaller separations",
                               max_edge, box_size);
    if (options->statistic == CLUSTERING_WP && options->pi_max > box_size / 2)
        return param_set_error(context->settings, &options->pi_max, error,
                               "%g Mpc/h exceeds half the box of %g Mpc/h; specify at most %g",
                               options->pi_max, box_size, box_size / 2);
    const double other_size =
        inputs->sources[1] ? halo_source_get_info(inputs->sources[1])->box_size : box_size;
    return fabs(other_size / box_size - 1) < 1e-6 ||
           param_set_error(
               context->settings, &options->cross->catalogue->path, error,
               "has a box of %g Mpc/h, but the first catalogue's is %g Mpc/h; both must "
               "be of one simulation",
               other_size, box_size);
}

/* The caller frees `inputs`, even on failure. */
static bool open_inputs(const struct context *context, const struct clustering_options *options,
                        struct clustering_inputs *inputs, struct error *error)
{
    for (int i = 0; i < 1 + (options->cross != nullptr); i++) {
        inputs->sources[i] =
            clustering_open_sample(context, options, get_sample_options(options, i), error);
        if (!inputs->sources[i])
            return false;
    }
    const double box_size = halo_source_get_info(inputs->sources[0])->box_size;
    inputs->config = (struct clustering_config){
        .statistic = options->statistic,
        .bin_edges = options->bins,
        .pi_max = isnan(options->pi_max) ? fmin(DEFAULT_PI_MAX, box_size / 2) : options->pi_max,
        .box_size = box_size,
        .region_count = (int)options->region_count,
    };
    return options->statistic == CLUSTERING_ANGULAR || check_box(context, options, inputs, error);
}

static void log_result(const struct context *context, const struct clustering_config *config,
                       const struct clustering_result *result, double seconds)
{
    int64_t pair_count = 0, undefined_count = 0;
    for (size_t bin = 0; bin < result->bin_count; bin++) {
        pair_count += result->pair_counts[bin];
        undefined_count += isnan(result->values[bin]) != 0;
    }
    log_info(context, "counted %" PRId64 " pairs of %" PRId64 " points in %.2f s", pair_count,
             result->first_count, seconds);
    if (undefined_count > 0)
        log_warning(context,
                    "%" PRId64 " bins have no pair of randoms, and are NaN; use wider bins or more "
                    "randoms",
                    undefined_count);
    if (result->empty_region_count > 0 &&
        result->first_count >= MIN_MEAN_POINTS_PER_REGION * (int64_t)config->region_count)
        log_warning(context,
                    "%d of %d jackknife regions have no point, but the estimator assumes that the "
                    "sample fills its %s",
                    result->empty_region_count, config->region_count,
                    config->statistic == CLUSTERING_ANGULAR
                        ? "footprint; check the randoms"
                        : "box; check `box_size`, the unit of the positions and `select`");
}

static bool write_output(const struct context *context, const struct clustering_options *options,
                         const struct clustering_inputs *inputs, const struct footprint *footprint,
                         const struct clustering_result *result, struct error *error)
{
    AUTO_RELEASE(hdf5_writer_free)
    struct hdf5_writer *writer =
        hdf5_writer_create(context, options->output, "correlation function", FORMAT_VERSION, error);
    if (!writer)
        return false;
    struct halo_catalogue metadata = {.info = *halo_source_get_info(inputs->sources[0])};
    if (inputs->sources[1])
        metadata.info.is_synthetic |= halo_source_get_info(inputs->sources[1])->is_synthetic;
    halo_catalogue_write_metadata(&metadata, writer);
    const char *group = "/Clustering";
    clustering_write_result(writer, group, &inputs->config, result);
    if (options->statistic != CLUSTERING_ANGULAR) {
        hdf5_write_int64_attribute(writer, group, "RedshiftSpace",
                                   clustering_is_redshift_space(context, options));
    } else if (!options->randoms) {
        hdf5_write_double_attribute(writer, group, "RaMin", footprint->ra.min);
        hdf5_write_double_attribute(writer, group, "RaMax", footprint->ra.max);
        hdf5_write_double_attribute(writer, group, "DecMin", footprint->dec.min);
        hdf5_write_double_attribute(writer, group, "DecMax", footprint->dec.max);
    }
    return hdf5_writer_commit(writer, error);
}

static bool run_clustering_stage(const struct context *context, const void *parsed,
                                 const struct job *job, struct error *error)
{
    const struct clustering_options *options = parsed;
    AUTO_CLEANUP(clustering_inputs_free) struct clustering_inputs inputs = {};
    if (!open_inputs(context, options, &inputs, error))
        return false;
    AUTO_CLEANUP(clustering_samples_free)
    struct clustering_samples samples = {.has_second = options->cross != nullptr};
    for (int i = 0; i < 1 + samples.has_second; i++)
        if (!clustering_load_sample(context, options, get_sample_options(options, i),
                                    inputs.sources[i], i ? &samples.second : &samples.first, error))
            return false;
    struct footprint footprint = {};
    if (options->statistic == CLUSTERING_ANGULAR &&
        !clustering_prepare_randoms(context, options, job->seed, &samples, &footprint, error))
        return false;

    const double start_time = clock_get_seconds();
    AUTO_CLEANUP(clustering_result_free) struct clustering_result result = {};
    if (!clustering_measure(context, &inputs.config, &samples, &result, error))
        return false;
    log_result(context, &inputs.config, &result, clock_get_seconds() - start_time);
    return write_output(context, options, &inputs, &footprint, &result, error);
}

static bool estimate_clustering_resources(const struct context *context, const void *parsed,
                                          struct resource_estimate *estimate, struct error *error)
{
    const struct clustering_options *options = parsed;
    AUTO_CLEANUP(clustering_inputs_free) struct clustering_inputs inputs = {};
    if (!open_inputs(context, options, &inputs, error))
        return false;
    double point_count = 0;
    for (int i = 0; i < 2 && inputs.sources[i]; i++)
        point_count += (double)halo_source_get_row_count(inputs.sources[i]);
    if (options->statistic == CLUSTERING_ANGULAR)
        point_count *= 1 + options->random_factor;
    const double value_count =
        (double)options->bins.count * (options->statistic == CLUSTERING_MULTIPOLES ? 3 : 1);
    *estimate = (struct resource_estimate){
        BYTES_PER_POINT * point_count / comm_get_size(context->comm),
        sizeof(double) * value_count * (value_count + (double)options->region_count)};
    return true;
}

/* For rows of 100 bytes, at 0.1 per (Mpc/h)^3. The cost of a point grows with the area of the last
 * bin edge, or for multipoles with the volume within it. */
static double estimate_counting_seconds(const struct context *context, const void *parsed)
{
    const struct clustering_options *options = parsed;
    const double row_count = paths_get_total_size(context, options->catalogue.path) / 100;
    const double radius = options->bins.items[options->bins.count - 1];
    if (options->statistic == CLUSTERING_ANGULAR)
        return row_count * (1 + options->random_factor) * 2e-6;
    if (options->statistic == CLUSTERING_MULTIPOLES)
        return row_count * 5e-10 * radius * radius * (10 + radius);
    const double pi_max = isnan(options->pi_max) ? DEFAULT_PI_MAX : options->pi_max;
    return row_count * 5e-9 * radius * (options->statistic == CLUSTERING_WP ? pi_max : radius);
}

const struct stage clustering_stage = {
    .name = "clustering",
    .summary = "Measure a catalogue's correlation function, with its jackknife covariance",
    .block = &block,
    .check = check_clustering_options,
    .estimate = estimate_clustering_resources,
    .estimate_extra_seconds = estimate_counting_seconds,
    .run = run_clustering_stage,
    .has_gpu_kernels = true,
};
