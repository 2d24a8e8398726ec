/* The parameters of the fit stage. */
#pragma once

#include "galmap/fit/campaign.h"
#include "galmap/photometry/options.h"

struct fit_options {
    struct fit_map_options first_map;
    struct block_list other_maps; /* of struct fit_map_options */
    struct photometry_options *photometry;
    struct comparison_options *comparison;
    struct fit_config config; /* before its defaults are resolved */
    bool fits_zero_points;
    bool uses_population_prior;
    struct string_list posterior_ids;
};

extern const struct param_block fit_block;

/* The `check` function of the stage. */
bool fit_check_options(const struct context *context, const void *parsed, struct error *error);

/* Applies the defaults that depend on the photometry block. The result borrows from `options`,
 * which must have passed fit_check_options. */
struct fit_campaign_config fit_resolve_config(const struct context *context,
                                              const struct fit_options *options, uint64_t seed);
