#include "galmap/fit/cell_prior.h"

#include "galmap/core/log.h"
#include "galmap/core/range.h"
#include "galmap/kernels/som/grid.h"
#include "occupancy_file.h"
#include "survey_prior_file.h"

enum prior_method {
    PRIOR_DENSITY,
    PRIOR_PRUNE,
};

struct fit_prior_options {
    const char *occupancy_path, *population_path;
    enum prior_method method;
    double smoothing_radius, min_density;
};

#define OFFSET(field) offsetof(struct fit_prior_options, field)
static const struct param params[] = {
    {"occupancy", PARAM_INPUT, OFFSET(occupancy_path),
     "The output of an earlier fit with the same map, whose galaxy counts in each cell give the "
     "prior"},
    {"population", PARAM_INPUT, OFFSET(population_path),
     "A survey from `observe`, whose galaxies give the population prior; replaces `occupancy`"},
    {"method", PARAM_CHOICE, OFFSET(method),
     "For `occupancy`: `density` weights each cell by its galaxy density; `prune` removes the "
     "cells whose density is below `floor`",
     "density", .choices = (const char *const[]){"density", "prune", nullptr}},
    {"smoothing", PARAM_DOUBLE, OFFSET(smoothing_radius),
     "For `occupancy`: the standard deviation of the Gaussian that smooths the counts", "1.5",
     "cells", .min = 0, .max = 1e3},
    {"floor", PARAM_DOUBLE, OFFSET(min_density),
     "For `occupancy`: the minimum density of a cell, relative to the density that the library "
     "predicts. For `population`: the weight with which the built-in prior is added",
     "0.2", .min = 1e-4, .max = 1},
    {},
};
const struct param_block fit_prior_block = {params, sizeof(struct fit_prior_options),
                                            .positional_count = 1};

bool fit_prior_check_options(const struct settings *settings,
                             const struct fit_prior_options *options, struct error *error)
{
    if (!options)
        return true;
    if (!options->occupancy_path == !options->population_path)
        return param_set_error(settings, &options->population_path, error,
                               "specify either `occupancy` or `population` in this block");
    const void *unused_field =
        param_is_specified(settings, &options->method)             ? (const void *)&options->method
        : param_is_specified(settings, &options->smoothing_radius) ? &options->smoothing_radius
                                                                   : nullptr;
    return !options->population_path || !unused_field ||
           param_set_error(settings, unused_field, error,
                           "applies to `occupancy`, not to `population`; remove it");
}

bool fit_prior_has_population(const struct fit_prior_options *options)
{
    return options && options->population_path;
}

struct survey_prior *fit_read_survey_prior(const struct context *context,
                                           const struct fit_prior_options *options,
                                           const struct som_map *map, struct error *error)
{
    return survey_prior_read_file(context, options->population_path, &map->library.cosmology,
                                  options->min_density, error);
}

bool fit_prior_has_weights(const struct fit_prior_options *options)
{
    return options && options->occupancy_path && options->method == PRIOR_DENSITY;
}

float *fit_compute_cell_prior(const struct context *context,
                              const struct fit_prior_options *options, const struct som_map *map,
                              struct error *error)
{
    size_t cell_count = som_map_count_cells(map);
    if (!options || !options->occupancy_path) {
        float *prior = NEW(float, cell_count);
        for (size_t cell = 0; cell < cell_count; cell++)
            prior[cell] = 1;
        return prior;
    }

    AUTO_CLEANUP(fit_occupancy_free) struct fit_occupancy occupancy = {};
    if (!fit_read_occupancy(context, options->occupancy_path, map, &occupancy, error))
        return nullptr;
    AUTO_FREE double *scratch = NEW(double, 2 * cell_count);
    KERNEL_CALL(context->isa, grid_convolve_gaussian)
    (occupancy.observed, map->row_count, map->column_count, options->smoothing_radius, scratch);
    KERNEL_CALL(context->isa, grid_convolve_gaussian)
    (occupancy.expected, map->row_count, map->column_count, options->smoothing_radius, scratch);

    float *prior = NEW(float, cell_count);
    bool is_pruning = options->method == PRIOR_PRUNE;
    size_t sparse_count = 0;
    for (size_t cell = 0; cell < cell_count; cell++) {
        double expected = occupancy.expected[cell];
        double density = expected > 0 ? occupancy.observed[cell] / expected : 0;
        sparse_count += density < options->min_density;
        prior[cell] = is_pruning ? (float)(density >= options->min_density)
                                 : (float)MAX(density, options->min_density);
    }
    log_info(context, "%s %zu of %zu cells, where the relative density in %s is below %g",
             is_pruning ? "pruning" : "clamping the weight of", sparse_count, cell_count,
             options->occupancy_path, options->min_density);
    return prior;
}
