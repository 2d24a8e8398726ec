/* The `prior` block: cell weights from the occupancy of an earlier fit, or the population of a
 * synthetic survey. */
#pragma once

#include "galmap/core/params.h"
#include "galmap/som/map.h"

/* Declare the block as PARAM_OPTIONAL_BLOCK. */
struct fit_prior_options;
extern const struct param_block fit_prior_block;

/* Local. Rejects contradictory keys. Accepts nullptr. */
bool fit_prior_check_options(const struct settings *settings,
                             const struct fit_prior_options *options, struct error *error);

/* Whether the prior is that of a synthetic survey. Accepts nullptr. */
bool fit_prior_has_population(const struct fit_prior_options *options);

/* Collective. Reads that survey; the caller frees the result. Returns nullptr on failure. */
struct survey_prior *fit_read_survey_prior(const struct context *context,
                                           const struct fit_prior_options *options,
                                           const struct som_map *map, struct error *error);

/* Whether the prior has cell weights other than 0 and 1. Accepts nullptr. */
bool fit_prior_has_weights(const struct fit_prior_options *options);

/* Collective. Returns the weight of each model in each cell, [cell], which the caller frees. All
 * are 1 without an occupancy. Returns nullptr on failure. */
float *fit_compute_cell_prior(const struct context *context,
                              const struct fit_prior_options *options, const struct som_map *map,
                              struct error *error);
