/* The `library` stage: model photometry from stellar population spectra and filter curves, or from
 * a table of models. Redshifts are partitioned among the ranks. */
#include <string.h>

#include "galmap/core/log.h"
#include "galmap/core/memory.h"
#include "galmap/core/settings.h"
#include "galmap/io/hdf5_writer.h"
#include "galmap/parallel/comm.h"
#include "galmap/sed/library_file.h"
#include "galmap/sed/model_table.h"
#include "galmap/sed/nebular.h"
#include "galmap/sed/point_sources.h"
#include "galmap/sed/standard_bands.h"
#include "galmap/sed/synthesis.h"
#include "library_options.h"
#include "stage.h"

/* The arrays of struct library_models. */
constexpr double PROPERTY_BYTES_PER_MODEL = 7 * sizeof(double) + 2 * sizeof(int32_t);

/* Checks SSP `index` against the options and the preceding SSPs. */
static bool check_ssp(const struct settings *settings, const struct library_options *options,
                      const struct library_config *config, size_t index, struct error *error)
{
    const struct ssp *ssp = &config->ssps[index], *first = &config->ssps[0];
    const char *const *paths = options->ssp_paths.items;

    if (strcmp(ssp->imf, first->imf) != 0 ||
        ssp->mass_excludes_remnants != first->mass_excludes_remnants)
        return error_set(error,
                         "%s: the IMF (%s) or the release differs from that of %s (%s), so their "
                         "masses are not comparable; build a library from each",
                         paths[index], ssp->imf, paths[0], first->imf);
    for (size_t i = 0; i < index; i++)
        if (config->ssps[i].metallicity == ssp->metallicity)
            return error_set(error, "%s: %s also has Z = %g; specify one file per metallicity",
                             paths[index], paths[i], ssp->metallicity);
    if (!options->include_remnants && !ssp->mass_excludes_remnants)
        return param_set_error(settings, &options->include_remnants, error,
                               "the stellar mass in %s includes remnants; use the 2016 release",
                               paths[index]);
    return library_config_check_ssp(config, ssp, paths[index], error);
}

/* Local. Reads the filters, dust laws and SSPs of `config`. */
static bool read_input_files(const struct settings *settings, const struct library_options *options,
                             struct library_config *config, struct error *error)
{
    if (!filter_set_read_files(settings, &config->filters, &options->filters, error) ||
        !filter_set_read_files(settings, &config->rest_filters, &options->rest_filters, error))
        return false;
    for (size_t i = 0; i < config->dust_names.count; i++)
        if (!dust_load_law(&config->dust_laws[i], config->dust_names.items[i], error))
            return false;
    for (size_t i = 0; i < config->ssp_count; i++) {
        if (!ssp_read_file(&config->ssps[i], options->ssp_paths.items[i], error) ||
            !check_ssp(settings, options, config, i, error))
            return false;
    }
    return true;
}

/* Sets config->correction. */
static bool select_correction(const struct settings *settings,
                              const struct library_options *options, struct library_config *config,
                              struct error *error)
{
    bool is_specified = param_is_specified(settings, &options->applies_correction);
    if (is_specified ? !options->applies_correction : options->preset == PRESET_PAPER)
        return true;
    for (size_t i = 0; i < config->ssp_count; i++)
        if (!config->ssps[i].is_bc03)
            return !is_specified ||
                   param_set_error(settings, &options->applies_correction, error,
                                   "was learnt for BC03's spectra (Padova 1994 tracks), but %s has "
                                   "others; remove this key, and run `calibrate` instead",
                                   options->ssp_paths.items[i]);
    config->correction = &correction_bc03;
    return true;
}

/* `config` borrows the lists of `grids`, which is `options` after library_resolve_preset. */
static bool read_config(const struct context *context, const struct library_options *options,
                        const struct library_options *grids, struct library_config *config,
                        struct error *error)
{
    /* The SSP count is final only now that the globs are expanded. */
    if (!library_check_grid_sizes(context->settings, options, error))
        return false;
    *config = (struct library_config){
        .ssps = NEW_ZEROED(struct ssp, options->ssp_paths.count),
        .ssp_count = options->ssp_paths.count,
        .sfh_shapes = grids->sfh_shapes,
        .tau = grids->tau,
        .age = grids->age,
        .dust_laws = NEW_ZEROED(struct dust_law, grids->dust_laws.count),
        .dust_names = {grids->dust_laws.count, grids->dust_laws.items},
        .ebv = grids->ebv,
        .birth_cloud_ratio = grids->birth_cloud_ratio,
        .include_remnants = options->include_remnants,
        .has_weights = options->preset == PRESET_DEFAULT,
        .redshifts = options->redshifts,
        .cosmology = options->cosmology,
        .igm = options->igm,
    };
    if (read_input_files(context->settings, options, config, error))
        select_correction(context->settings, options, config, error);
    if (!comm_check_error(context->comm, error))
        return false;
    for (size_t i = 0; grids->include_nebular && i < config->ssp_count; i++)
        nebular_add_lines(&config->ssps[i]);
    library_config_warn_about_units(context, config);
    return true;
}

/* Computes the magnitudes at this rank's redshifts only. */
static bool build_library(const struct context *context, const struct library_options *options,
                          struct library *library, struct error *error)
{
    AUTO_CLEANUP(library_resolved_options_free)
    struct library_resolved_options resolved = library_resolve_preset(context->settings, options);
    AUTO_CLEANUP(library_config_free) struct library_config config = {};
    if (!read_config(context, options, &resolved.values, &config, error))
        return false;
    struct range slices = comm_get_local_range(context->comm, (int64_t)options->redshifts.count);
    *library = synthesis_build_library(context, &config, slices);
    library->spectrum_inputs = synthesis_move_spectrum_inputs(&config);
    return true;
}

/* With a table of models, `filters` only supplies the bands' wavelengths and extinctions. */
static bool read_model_table(const struct context *context, const struct library_options *options,
                             struct library *library, struct error *error)
{
    if (!model_table_read_library(context, options->table, options->cosmology, library, error))
        return false;
    if (options->filters.count == 0)
        return true;
    const struct string_list *band_names = &library->bands.names;
    for (size_t i = 0; i < options->filters.count; i++)
        if (options->filters.count != band_names->count ||
            strcmp(options->filters.names[i], band_names->items[i]) != 0)
            return param_set_error(context->settings, &options->filters, error,
                                   "must list the %zu bands of `table.bands`, in the same order",
                                   band_names->count);
    AUTO_CLEANUP(filter_set_free) struct filter_set filters = {};
    filter_set_read_files(context->settings, &filters, &options->filters, error);
    if (!comm_check_error(context->comm, error))
        return false;
    library_bands_free(&library->bands);
    library->bands = filter_set_compute_bands(&filters);
    return true;
}

static bool add_point_sources(const struct context *context, const struct library_options *options,
                              struct library *library, struct error *error)
{
    for (int kind = 0; kind < POINT_SOURCE_KIND_COUNT; kind++) {
        const struct string_list *paths = &options->point_source_paths[kind];
        if (paths->count == 0)
            continue;
        if (options->filters.count == 0)
            return param_set_error(context->settings, paths, error,
                                   "needs the bands' curves; specify `filters`");
        AUTO_CLEANUP(filter_set_free) struct filter_set filters = {};
        if (filter_set_read_files(context->settings, &filters, &options->filters, error))
            point_sources_compute_templates(kind, paths, &filters, options->igm,
                                            &library->point_sources[kind], error);
        if (!comm_check_error(context->comm, error))
            return false;
    }
    return true;
}

static bool estimate_table_resources(const struct context *context,
                                     const struct library_options *options,
                                     struct resource_estimate *estimate, struct error *error)
{
    AUTO_CLEANUP(library_free) struct library library = {};
    if (!read_model_table(context, options, &library, error))
        return false;
    double row_count = (double)library.models.count * library.redshifts.count;
    double magnitude_bytes = row_count * library.bands.names.count * sizeof(float);
    estimate->output_size = magnitude_bytes + library.models.count * PROPERTY_BYTES_PER_MODEL;
    estimate->memory_per_rank =
        estimate->output_size + magnitude_bytes + 2 * row_count * PROPERTY_BYTES_PER_MODEL;
    return true;
}

static bool estimate_resources(const struct context *context, const void *parsed_options,
                               struct resource_estimate *estimate, struct error *error)
{
    const struct library_options *options = parsed_options;
    if (options->table)
        return estimate_table_resources(context, options, estimate, error);
    AUTO_CLEANUP(library_resolved_options_free)
    struct library_resolved_options resolved = library_resolve_preset(context->settings, options);
    AUTO_CLEANUP(library_config_free) struct library_config config = {};
    if (!read_config(context, options, &resolved.values, &config, error))
        return false;
    double model_count = library_count_models(&resolved.values);
    double bytes_per_slice = model_count * options->filters.count * sizeof(float);
    size_t rest_band_count = options->rest_filters.count + STANDARD_BAND_COUNT;
    double fixed_bytes = model_count * (PROPERTY_BYTES_PER_MODEL + rest_band_count * sizeof(float));
    for (const struct ssp *ssp = config.ssps; ssp < config.ssps + config.ssp_count; ssp++)
        fixed_bytes += (double)ssp->age_count * ssp->wavelength_count * sizeof(float);
    int64_t slice_count = (int64_t)options->redshifts.count;
    int64_t max_local_count = range_get_part(slice_count, 0, comm_get_size(context->comm)).count;
    estimate->memory_per_rank = fixed_bytes + bytes_per_slice * max_local_count;
    estimate->output_size = fixed_bytes + bytes_per_slice * slice_count;
    return true;
}

static bool run_stage(const struct context *context, const void *parsed_options, const struct job *,
                      struct error *error)
{
    const struct library_options *options = parsed_options;
    AUTO_CLEANUP(library_free) struct library library = {};
    if (options->table ? !read_model_table(context, options, &library, error)
                       : !build_library(context, options, &library, error))
        return false;
    if (!add_point_sources(context, options, &library, error))
        return false;
    log_info(context, "%zu %smodels in %zu bands at %zu redshifts", library.models.count,
             library.is_synthetic ? "synthetic " : "", library.bands.names.count,
             library.redshifts.count);
    if (library.is_corrected)
        log_info(context, "the spectra include the built-in template correction for BC03");
    log_info(context, "IMF: %s. Stellar mass: %s", library.imf, library.mass_convention);

    AUTO_RELEASE(hdf5_writer_free)
    struct hdf5_writer *writer =
        hdf5_writer_create(context, options->output_path, "library", LIBRARY_FORMAT_VERSION, error);
    if (!writer)
        return false;
    if (options->table)
        library_write_groups(context, writer, &library);
    else
        library_write_distributed_groups(context, writer, &library);
    return hdf5_writer_commit(writer, error);
}

const struct stage library_stage = {
    .name = "library",
    .summary = "Compute model photometry from stellar population spectra and filter curves",
    .block = &library_block,
    .check = library_check_options,
    .estimate = estimate_resources,
    .run = run_stage,
};
