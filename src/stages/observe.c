/* The `observe` stage: a survey's fluxes of painted galaxies. */
#include "observe.h"

#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "galmap/parallel/comm.h"
#include "galmap/pipeline/executor.h"
#include "galmap/sed/library_file.h"
#include "stage.h"

constexpr int64_t CPU_BATCH_ROW_COUNT = 1 << 15;
constexpr int64_t GPU_BATCH_ROW_COUNT = 1 << 20;

/* Redshifts may lie this far, in units of 1 + z, beyond the library's. Extrapolated magnitudes are
 * wrong by up to 0.1 mag at the larger margin, which is for the rare large peculiar velocities. */
constexpr double OBSERVED_REDSHIFT_MARGIN = 0.03;
constexpr double COSMOLOGICAL_REDSHIFT_MARGIN = 0.005;

/* In mag and dex. A worse match draws a warning. */
constexpr double MAX_COLOUR_RMS = 0.1;
constexpr double MAX_MASS_OFFSET = 0.5;

/* A typical size of the matcher's tables, in bytes. */
constexpr double MATCHER_BYTES = 1e8;

static const struct param magnitude_params[] = {
    {"magnitude", PARAM_DOUBLE, 0, "An AB magnitude", .unit = "mag", .is_required = true,
     .min = -30, .max = 50},
    {},
};
static const struct param_block magnitude_block = {magnitude_params, sizeof(double),
                                                   .positional_count = 1};

#define OFFSET(field) offsetof(struct survey_dust, field)
static const struct param dust_params[] = {
    {"ebv", PARAM_DOUBLE, OFFSET(ebv),
     "The median E(B-V) at a stellar mass of 1e10 Msun and an sSFR of 1e-10 per year; 0 for no "
     "dust",
     "0.06", "mag", .max = 10},
    {"mass_slope", PARAM_DOUBLE, OFFSET(mass_slope),
     "The exponent of stellar mass in the median E(B-V)", "0.35", .min = -5, .max = 5},
    {"ssfr_slope", PARAM_DOUBLE, OFFSET(ssfr_slope), "The exponent of sSFR in the median E(B-V)",
     "0.3", .min = -5, .max = 5},
    {"scatter", PARAM_DOUBLE, OFFSET(scatter), "The standard deviation of log10 E(B-V)", "0.25",
     "dex", .max = 5},
    {"law", PARAM_STRING, OFFSET(law),
     "One of the library's dust laws; by default `calzetti` if the library has it, or else its "
     "first"},
    {},
};
#undef OFFSET
static const struct param_block dust_block = {dust_params, sizeof(struct survey_dust),
                                              .positional_count = 1};

#define OFFSET(field) offsetof(struct observe_options, field)
static const struct param params[] = {
    {"galaxies", PARAM_INPUT, OFFSET(galaxies_path),
     "A light cone, a painted snapshot, or a table with their columns", .is_required = true},
    {"library", PARAM_INPUT, OFFSET(library_path), "A library computed for the survey's filters",
     .is_required = true},
    {"depth", PARAM_NAMED_BLOCKS, OFFSET(depths),
     "The AB magnitude of a 5-sigma detection in each band, or one number for all bands; by "
     "default there is no sky noise",
     .block = &magnitude_block},
    {"magnitude_limit", PARAM_NAMED_BLOCKS, OFFSET(magnitude_limits),
     "Keep only the galaxies whose noisy magnitude is brighter than the limit in every listed "
     "band, as in `{i: 25.3}`",
     .block = &magnitude_block},
    {"calibration", PARAM_DOUBLE, OFFSET(calibration_error),
     "Standard deviation of additional noise, as a fraction of the flux", "0", .max = 1},
    {"missing", PARAM_DOUBLE, OFFSET(missing_probability), "The probability that a band is missing",
     "0", .max = 1},
    {"dust", PARAM_BLOCK, OFFSET(dust), "The relation that gives each galaxy's E(B-V)",
     .block = &dust_block},
    {"magnitudes", PARAM_STRING_LIST, OFFSET(magnitude_bands),
     "The painted magnitudes that select and scale each galaxy's model; by default all that are "
     "present. With `[]`, the model is scaled to the stellar mass",
     .choices = standard_band_names},
    {"vega", PARAM_STRING_LIST, OFFSET(vega_bands),
     "The bands whose painted magnitudes are Vega instead of AB; the default is IllustrisTNG's",
     "[U, B, V, K]", .choices = standard_band_names},
    {"redshift", PARAM_DOUBLE, OFFSET(redshift),
     "Observe every galaxy at this redshift instead of its own; 0 is a distance of 10 pc",
     .max = LIBRARY_MAX_REDSHIFT},
    {"carry", PARAM_STRING_LIST, OFFSET(carried_columns),
     "Columns to copy to the output, in addition to id, ra and dec"},
    {"output", PARAM_OUTPUT, OFFSET(output_path), "The survey to write, with fluxes in uJy",
     .is_required = true},
    {},
};

struct observe_job {
    struct observe_input input;
    struct hdf5_reader *library_reader;
    struct library library; /* without magnitudes, until the galaxies' redshifts are known */
    double depths[LIBRARY_MAX_BANDS], magnitude_limits[LIBRARY_MAX_BANDS];
    struct table schema;
    struct galaxy_reader *reader;
    struct survey *survey;
};

static void observe_job_free(struct observe_job *job)
{
    survey_free(job->survey);
    galaxy_reader_free(job->reader);
    table_free(&job->schema);
    library_free(&job->library);
    hdf5_reader_close(job->library_reader);
    observe_input_free(&job->input);
}

/* Sets magnitudes[band], to NaN for the bands that `list` omits. */
static bool resolve_band_magnitudes(const struct settings *settings, const struct block_list *list,
                                    const struct string_list *bands, double *magnitudes,
                                    struct error *error)
{
    const double *values = list->items;
    for (size_t b = 0; b < bands->count; b++)
        magnitudes[b] = list->count > 0 && !list->names ? values[0] : NAN;
    for (size_t i = 0; list->names && i < list->count; i++) {
        const size_t band = string_list_find(bands, list->names[i]);
        if (band == bands->count) {
            AUTO_FREE char *names = string_join(bands->items, bands->count);
            return param_set_error(settings, list, error, "the library has no band `%s`; it has %s",
                                   list->names[i], names);
        }
        magnitudes[band] = values[i];
    }
    return true;
}

static void warn_about_noiseless_bands(const struct context *context,
                                       const struct string_list *bands, const double *depths)
{
    AUTO_CLEANUP(string_list_free) struct string_list noiseless = {};
    for (size_t b = 0; b < bands->count; b++)
        if (isnan(depths[b]))
            string_list_add(&noiseless, bands->items[b]);
    if (noiseless.count == 0 || noiseless.count == bands->count)
        return;
    AUTO_FREE char *names = string_join(noiseless.items, noiseless.count);
    log_warning(context, "observe.depth omits these bands, which get no sky noise: %s", names);
}

static bool create_schema(const struct context *context, const struct observe_options *options,
                          struct observe_job *job, struct error *error)
{
    job->schema = survey_create_table(&job->library.bands.names);
    const struct table *copied = &job->input.copied_schema;
    for (size_t c = 1; c < copied->column_count; c++) {
        const struct quantity *quantity = &copied->columns[c].quantity;
        if (table_find_column(&job->schema, quantity->name) || strchr(quantity->name, '/'))
            return param_set_error(context->settings, &options->carried_columns, error,
                                   "`%s` is already a column of the survey or contains a slash; "
                                   "remove it",
                                   quantity->name);
        table_add_column(&job->schema, quantity);
    }
    return true;
}

/* Reads the headers of both inputs. */
static bool open_inputs(const struct context *context, const struct observe_options *options,
                        struct observe_job *job, struct error *error)
{
    job->library_reader =
        hdf5_reader_open(context, options->library_path, "library", LIBRARY_FORMAT_VERSION, error);
    const struct string_list *bands = &job->library.bands.names;
    if (!job->library_reader ||
        !library_read_groups(context, job->library_reader, false, &job->library, error) ||
        !resolve_band_magnitudes(context->settings, &options->depths, bands, job->depths, error) ||
        !resolve_band_magnitudes(context->settings, &options->magnitude_limits, bands,
                                 job->magnitude_limits, error) ||
        !observe_open_input(context, options, &job->input, error))
        return false;
    warn_about_noiseless_bands(context, bands, job->depths);
    const struct string_list *standard_bands = &job->library.standard_bands.names;
    for (size_t b = 0; b < STANDARD_BAND_COUNT; b++)
        if (job->input.has_magnitude[b] &&
            !string_list_contains(standard_bands, standard_band_names[b]))
            return error_set(error,
                             "%s: has no rest-frame magnitudes to match with mag_%s; rebuild it "
                             "from spectra with this version of galmap, or set "
                             "`observe.magnitudes: []` to scale its models by stellar mass",
                             options->library_path, standard_band_names[b]);
    return create_schema(context, options, job, error);
}

/* The galaxies' cosmology, completed by the library's. */
static struct cosmology resolve_cosmology(const struct context *context,
                                          const struct observe_job *job)
{
    const struct lightcone_header *header = &job->input.header;
    const struct cosmology *library = &job->library.cosmology;
    const struct cosmology cosmology = {isnan(header->h) ? library->h : header->h,
                                        isnan(header->omega_m) ? library->omega_m
                                                               : header->omega_m};
    if (cosmology.h != library->h || cosmology.omega_m != library->omega_m)
        log_info(context,
                 "distances are for the galaxies' h = %g and Omega_m = %g; a fit with this library "
                 "assumes %g and %g",
                 cosmology.h, cosmology.omega_m, library->h, library->omega_m);
    return cosmology;
}

static struct value_range widen_redshift_range(const struct double_array *slices, double margin)
{
    const double first = slices->items[0], last = slices->items[slices->count - 1];
    return (struct value_range){first - margin * (1 + first), last + margin * (1 + last)};
}

static struct redshift_limits compute_redshift_limits(const struct double_array *slices)
{
    struct redshift_limits limits = {widen_redshift_range(slices, OBSERVED_REDSHIFT_MARGIN),
                                     widen_redshift_range(slices, COSMOLOGICAL_REDSHIFT_MARGIN)};
    /* A library that starts one step above 0 also serves the small volume below that step. */
    if (limits.observed.min <= 0)
        limits.cosmological.min = 0;
    return limits;
}

/* Selects the rows of the survey, and builds its model. */
static bool prepare_survey(const struct context *context, const struct observe_options *options,
                           uint64_t seed, struct observe_job *job, struct error *error)
{
    const struct redshift_limits limits = compute_redshift_limits(&job->library.redshifts);
    struct value_range redshifts;
    job->reader = galaxy_reader_new(context, &job->input.config);
    if (!galaxy_reader_select_galaxies(job->reader, &limits, &redshifts, error) ||
        !library_read_slices(context, job->library_reader, redshifts.min, redshifts.max,
                             &job->library, error))
        return false;
    const long long galaxy_count = galaxy_reader_get_selected_count(job->reader);
    const long long row_count = table_reader_get_row_count(job->input.config.table);
    if (galaxy_count < row_count)
        log_info(context, "omitting %lld of %lld rows, which have no stars",
                 row_count - galaxy_count, row_count);

    struct survey_config config = {
        .library_path = options->library_path,
        .dust = &options->dust,
        .noise = {job->depths, options->calibration_error, options->missing_probability},
        .magnitude_limits = job->magnitude_limits,
        .seed = seed,
    };
    for (size_t b = 0; b < STANDARD_BAND_COUNT; b++) {
        config.has_magnitude[b] = job->input.has_magnitude[b];
        config.is_vega[b] = string_list_contains(&options->vega_bands, standard_band_names[b]);
    }
    const struct cosmology cosmology = resolve_cosmology(context, job);
    job->input.header.h = cosmology.h;
    job->input.header.omega_m = cosmology.omega_m;
    job->survey = survey_new(context, &config, &job->library, &cosmology, redshifts, error);
    if (!comm_check_error(context->comm, error))
        return false;
    if (options->magnitude_limits.count == 0)
        return true;
    if (!galaxy_reader_apply_magnitude_limits(job->reader, job->survey, error))
        return false;
    log_info(context, "%lld of %lld galaxies are within the magnitude limit",
             (long long)galaxy_reader_get_selected_count(job->reader), galaxy_count);
    return true;
}

static void report_match(const struct context *context, const struct survey *survey,
                         const int64_t *accumulators, struct hdf5_writer *writer)
{
    const struct survey_match_statistics match =
        survey_compute_match_statistics(survey, accumulators);
    hdf5_write_int64_attribute(writer, "/Match", "galaxy_count", match.galaxy_count);
    if (match.galaxy_count == 0) {
        log_info(context, "without painted magnitudes, the models are scaled by stellar mass");
        return;
    }
    hdf5_write_double_attribute(writer, "/Match", "colour_rms", match.colour_rms);
    hdf5_write_double_attribute(writer, "/Match", "mass_offset", match.mean_mass_offset);
    hdf5_write_double_attribute(writer, "/Match", "mass_scatter", match.mass_scatter);
    log_info(context,
             "for %lld galaxies with painted magnitudes, the models match them to %.3f mag rms, "
             "and the stellar masses to %+.3f dex with a scatter of %.3f",
             (long long)match.galaxy_count, match.colour_rms, match.mean_mass_offset,
             match.mass_scatter);
    if (match.colour_rms > MAX_COLOUR_RMS || fabs(match.mean_mass_offset) > MAX_MASS_OFFSET)
        log_warning(context, "the models match the painted magnitudes poorly; check that those are "
                             "absolute and free of dust, `observe.vega`, and the library's ages "
                             "and metallicities");
}

static void write_metadata(const struct observe_job *job, struct hdf5_writer *writer)
{
    struct library metadata = job->library;
    metadata.cosmology = (struct cosmology){job->input.header.h, job->input.header.omega_m};
    library_write_metadata(writer, &metadata);
    struct lightcone_header header = job->input.header;
    header.is_synthetic = true;
    lightcone_write_header(writer, &header);
    const struct array_shape shape = ARRAY_SHAPE(job->library.bands.names.count);
    hdf5_write_array(writer, "/Bands", quantity_get(model_quantities, "depth"), job->depths, shape);
    hdf5_write_array(writer, "/Bands", quantity_get(model_quantities, "magnitude_limit"),
                     job->magnitude_limits, shape);
}

static bool write_survey(const struct context *context, const struct observe_job *job,
                         struct hdf5_writer *writer, struct error *error)
{
    AUTO_CLEANUP(string_list_free) struct string_list copied_names = {};
    for (size_t c = 0; c < job->input.copied_schema.column_count; c++)
        string_list_add(&copied_names, job->input.copied_schema.columns[c].quantity.name);
    const struct range local_rows = galaxy_reader_get_local_rows(job->reader);
    int64_t accumulators[SED_STATISTIC_COUNT] = {};
    const struct executor_config config = {
        .task_name = "observing",
        .item_name = "galaxies",
        .source_ops = &galaxy_reader_source,
        .source = job->reader,
        .input_schema = &job->input.input_schema,
        .source_columns = copied_names,
        .operator_ops = &survey_operator,
        .model = job->survey,
        .writers = &writer,
        .schemas = &job->schema,
        .output_count = 1,
        .group = "/Galaxies",
        .row_count = galaxy_reader_get_selected_count(job->reader),
        .max_batch_row_count = context->device ? GPU_BATCH_ROW_COUNT : CPU_BATCH_ROW_COUNT,
        .local_rows = &local_rows,
        .accumulators = accumulators,
        .accumulator_count = SED_STATISTIC_COUNT,
    };
    if (!executor_run(context, &config, error))
        return false;
    if (config.row_count == 0)
        log_warning(context, "the survey has no galaxies");
    else
        report_match(context, job->survey, accumulators, writer);
    write_metadata(job, writer);
    return hdf5_writer_commit(writer, error);
}

static bool run_observe_stage(const struct context *context, const void *parsed,
                              const struct job *parent_job, struct error *error)
{
    const struct observe_options *options = parsed;
    AUTO_CLEANUP(observe_job_free) struct observe_job job = {};
    if (!open_inputs(context, options, &job, error) ||
        !prepare_survey(context, options, parent_job->seed, &job, error))
        return false;
    AUTO_RELEASE(hdf5_writer_free)
    struct hdf5_writer *writer = hdf5_writer_create(context, options->output_path, SURVEY_KIND,
                                                    SURVEY_FORMAT_VERSION, error);
    return writer && write_survey(context, &job, writer, error);
}

static double compute_row_size(const struct table *table)
{
    size_t size = 0;
    for (size_t c = 0; c < table->column_count; c++)
        size += column_get_row_size(&table->columns[c]);
    return (double)size;
}

/* Both estimates are upper bounds: they assume every row, and every slice of the library. */
static bool estimate_observe_resources(const struct context *context, const void *options,
                                       struct resource_estimate *estimate, struct error *error)
{
    AUTO_CLEANUP(observe_job_free) struct observe_job job = {};
    if (!open_inputs(context, options, &job, error))
        return false;
    const struct library *library = &job.library;
    const double row_count = (double)table_reader_get_row_count(job.input.config.table);
    const double row_size = compute_row_size(&job.schema);
    const double batch_bytes =
        CPU_BATCH_ROW_COUNT * (row_size + compute_row_size(&job.input.input_schema));
    *estimate = (struct resource_estimate){
        .memory_per_rank = (double)memory_get_peak_usage() + MATCHER_BYTES +
                           (double)(library->redshifts.count * library->models.count *
                                    library->bands.names.count * sizeof(float)) +
                           batch_bytes * executor_get_worker_count(context) +
                           row_count / 8 / comm_get_size(context->comm),
        .output_size = row_count * row_size,
    };
    return true;
}

const struct stage observe_stage = {
    .name = "observe",
    .summary = "Compute the fluxes that a survey would measure for painted galaxies",
    .block = &(const struct param_block){params, sizeof(struct observe_options)},
    .estimate = estimate_observe_resources,
    .run = run_observe_stage,
    .has_checkpoints = true,
    .has_gpu_kernels = true,
};
