/* The som stage: trains a self-organising map on a library. */
#include <math.h>

#include "galmap/core/log.h"
#include "galmap/core/memory.h"
#include "galmap/io/hdf5_reader.h"
#include "galmap/io/hdf5_writer.h"
#include "galmap/sed/library_file.h"
#include "galmap/som/cell_summary.h"
#include "galmap/som/map_file.h"
#include "galmap/som/map_output.h"
#include "galmap/som/redshift_slices.h"
#include "galmap/som/training.h"

#include "stage.h"

struct som_options {
    const char *library_path;
    struct int64_array shape;
    double redshift;
    int64_t epoch_count;
    double final_radius;
    const char *output_path;
};

#define OFFSET(field) offsetof(struct som_options, field)
static const struct param params[] = {
    {"library", PARAM_INPUT, OFFSET(library_path), "The library that `library` wrote",
     .is_required = true},
    {"shape", PARAM_INTEGER_LIST, OFFSET(shape),
     "Numbers of rows and columns in the map's grid of cells", "[80, 60]", .min = 1,
     .max = SOM_MAX_CELLS},
    {"redshift", PARAM_DOUBLE, OFFSET(redshift),
     "Train on the colours at this redshift only, as in Hemmati et al. (2019); by default on the "
     "library's whole range",
     .min = 0, .max = 100},
    {"epochs", PARAM_INTEGER, OFFSET(epoch_count), "Number of training passes over the models",
     "24", .min = 1, .max = 1e4},
    {"final_radius", PARAM_DOUBLE, OFFSET(final_radius),
     "Standard deviation of the last epoch's Gaussian neighbourhood; a smaller value gives finer "
     "cells, a larger one a smoother map",
     "0.6", "cells", .min = 0.1, .max = 1e3},
    {"output", PARAM_OUTPUT, OFFSET(output_path), "The map to write", .is_required = true},
    {},
};
static const struct param_block block = {params, sizeof(struct som_options)};

/* The redshift of the maps in Hemmati et al. */
constexpr double DEFAULT_MAP_REDSHIFT = 1;
constexpr double MAX_CELL_BYTES = 16e9;

static bool check_som_options(const struct context *context, const void *untyped_options,
                              struct error *error)
{
    const struct som_options *options = untyped_options;
    const struct int64_array *shape = &options->shape;
    if (shape->count != 2)
        return param_set_error(context->settings, shape, error,
                               "expected two numbers, as in [80, 60], but got %zu", shape->count);
    if (shape->items[0] * shape->items[1] > SOM_MAX_CELLS)
        return param_set_error(context->settings, shape, error,
                               "a map has at most %d cells, but %lld x %lld were requested",
                               SOM_MAX_CELLS, (long long)shape->items[0],
                               (long long)shape->items[1]);
    return true;
}

/* The size of the cell summaries at all slices. */
static double compute_cell_bytes(const struct som_map *map)
{
    struct double_array slices = som_refine_redshifts(&map->library.redshifts);
    free(slices.items);
    return 4.0 * (double)(slices.count * som_map_count_cells(map)) *
           (double)(1 + som_map_count_bands(map) + 2 * (size_t)map->properties.count);
}

/* Checks the options against map->library, and sets the map's properties, shape and redshift. */
static bool configure_map(const struct context *context, const struct som_options *options,
                          struct som_map *map, struct error *error)
{
    const struct double_array *grid = &map->library.redshifts;
    double min_redshift = grid->items[0], max_redshift = grid->items[grid->count - 1];
    double redshift = options->redshift;
    if (som_map_count_bands(map) < 2)
        return param_set_error(context->settings, &options->library_path, error,
                               "%s has one band, but a map needs at least two to form colours",
                               options->library_path);
    if (redshift < min_redshift - 1e-6 || redshift > max_redshift + 1e-6)
        return param_set_error(context->settings, &options->redshift, error,
                               "%g is outside the library's redshifts, %g to %g", redshift,
                               min_redshift, max_redshift);
    if (isnan(redshift))
        redshift = min_redshift <= DEFAULT_MAP_REDSHIFT && DEFAULT_MAP_REDSHIFT <= max_redshift
                       ? DEFAULT_MAP_REDSHIFT
                       : (min_redshift + max_redshift) / 2;

    if (!som_properties_init(context, &map->properties, &map->library, error))
        return false;
    map->row_count = options->shape.items[0];
    map->column_count = options->shape.items[1];
    map->redshift = grid->items[som_find_nearest_redshift(grid, redshift)];
    double cell_bytes = compute_cell_bytes(map);
    if (cell_bytes > MAX_CELL_BYTES)
        return param_set_error(context->settings, &options->shape, error,
                               "the cells would need %.0f GB, but the limit is %.0f GB; use a "
                               "smaller map or a narrower redshift range",
                               cell_bytes / 1e9, MAX_CELL_BYTES / 1e9);
    return true;
}

static bool estimate_som_resources(const struct context *context, const void *untyped_options,
                                   struct resource_estimate *estimate, struct error *error)
{
    const struct som_options *options = untyped_options;
    AUTO_CLEANUP(som_map_free) struct som_map map = {.context = context};
    AUTO_RELEASE(hdf5_reader_close)
    struct hdf5_reader *reader =
        hdf5_reader_open(context, options->library_path, "library", LIBRARY_FORMAT_VERSION, error);
    if (!reader || !library_read_groups(context, reader, false, &map.library, error) ||
        !configure_map(context, options, &map, error))
        return false;
    double model_count = (double)map.library.models.count;
    double magnitude_bytes =
        4 * model_count * (double)(map.library.redshifts.count * som_map_count_bands(&map));
    double array_bytes = compute_cell_bytes(&map) + magnitude_bytes;
    *estimate = (struct resource_estimate){.memory_per_rank = array_bytes + 200 * model_count,
                                           .output_size = array_bytes + 60 * model_count};
    return true;
}

static void log_map_quality(const struct context *context, const struct som_map *map)
{
    log_info(context, "%zu of %zu cells hold models, whose fluxes scatter by %.1f%% within a cell",
             som_count_occupied_cells(map), som_map_count_cells(map), 100 * map->cells.resolution);
    log_info(context, "quantisation error %.4f mag at z = %g, topographic error %.3f",
             map->quantisation_error, map->redshift, map->topographic_error);
}

static bool write_map(const struct context *context, const char *path, const struct som_map *map,
                      struct error *error)
{
    AUTO_RELEASE(hdf5_writer_free)
    struct hdf5_writer *writer =
        hdf5_writer_create(context, path, "map", SOM_FORMAT_VERSION, error);
    if (!writer)
        return false;
    som_map_write(writer, map);
    som_map_write_cell_statistics(writer, map);
    return hdf5_writer_commit(writer, error);
}

static bool run_som_stage(const struct context *context, const void *untyped_options,
                          const struct job *, struct error *error)
{
    const struct som_options *options = untyped_options;
    AUTO_CLEANUP(som_map_free) struct som_map map = {.context = context};
    if (!library_read_file(context, options->library_path, &map.library, error) ||
        !configure_map(context, options, &map, error))
        return false;
    size_t model_count = map.library.models.count;
    log_info(context, "mapping %zu models in %zu bands onto %zu x %zu cells", model_count,
             som_map_count_bands(&map), map.row_count, map.column_count);

    const struct som_training_config config = {
        .epoch_count = options->epoch_count,
        .final_radius = options->final_radius,
        .is_single_redshift = !isnan(options->redshift),
    };
    struct progress progress = progress_begin(context, "mapping", "models", (int64_t)model_count);
    if (!som_train_map(context, &map, &config, error) || !som_summarise_cells(context, &map, error))
        return false;
    progress_end(&progress);
    log_map_quality(context, &map);
    return write_map(context, options->output_path, &map, error);
}

const struct stage som_stage = {
    .name = "som",
    .summary = "Group a library's models by colour, in a self-organising map",
    .block = &block,
    .check = check_som_options,
    .estimate = estimate_som_resources,
    .run = run_som_stage,
    .has_gpu_kernels = true,
};
