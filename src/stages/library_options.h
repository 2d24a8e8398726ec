/* The parameters of the library stage, their presets and their checks. */
#pragma once

#include "galmap/core/settings.h"
#include "galmap/sed/model_table.h"
#include "galmap/sed/point_sources.h"
#include "galmap/sed/synthesis.h"

enum library_preset {
    PRESET_DEFAULT,
    PRESET_PAPER,
};

struct library_options {
    enum library_preset preset;
    struct string_list ssp_paths;
    struct block_list filters, rest_filters;
    struct string_list sfh_shapes;
    struct double_array tau, age, ebv, redshifts;
    struct block_list dust_laws; /* of names or paths */
    double birth_cloud_ratio;
    enum igm_model igm;
    bool include_nebular, include_remnants, applies_correction;
    struct string_list point_source_paths[POINT_SOURCE_KIND_COUNT];
    struct model_table_options *table;
    struct cosmology cosmology;
    const char *output_path;
};

extern const struct param_block library_block;

/* A copy of the options, in which the preset supplies the keys that the user did not specify. */
struct library_resolved_options {
    struct library_options values;
    struct settings preset_settings; /* owns the preset's lists */
};

void library_resolved_options_free(struct library_resolved_options *resolved);

struct library_resolved_options library_resolve_preset(const struct settings *settings,
                                                       const struct library_options *options);

/* Returns a double, because the product may overflow an integer. */
double library_count_models(const struct library_options *options);

bool library_check_grid_sizes(const struct settings *settings,
                              const struct library_options *options, struct error *error);

bool library_check_options(const struct context *context, const void *parsed_options,
                           struct error *error);
