/* The inputs of a library: stellar populations, parameter grids, dust laws and filters.
 * All functions are local. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/sed/correction.h"
#include "galmap/sed/dust.h"
#include "galmap/sed/filter.h"
#include "galmap/sed/ssp.h"

/* Each combination of parameters is a model. From the slowest to the fastest varying, they are:
 * SSP, SFH shape, tau, age, dust law, E(B-V). The lists of numbers and names are borrowed. */
struct library_config {
    struct ssp *ssps; /* all with the same IMF and mass convention */
    size_t ssp_count;
    struct string_list sfh_shapes; /* from sfh_shape_names */
    struct double_array tau, age;  /* years, ascending */
    struct dust_law *dust_laws;    /* one for each of `dust_names` */
    struct string_list dust_names;
    struct double_array ebv;
    double birth_cloud_ratio; /* the extra E(B-V) of young stars, over that of the screen */
    bool include_remnants;    /* in the stellar mass, if the SSP's `mass` excludes them */
    bool has_weights;
    const struct template_correction *correction; /* may be nullptr */

    struct filter_set filters, rest_filters;
    struct double_array redshifts; /* ascending */
    struct cosmology cosmology;
    enum igm_model igm;
};

/* Checks that `ssp` covers the ages and the filters of `config`. `path` is used in messages. */
bool library_config_check_ssp(const struct library_config *config, const struct ssp *ssp,
                              const char *path, struct error *error);

/* Logs a warning for each filter or dust law that is valid but probably has the wrong unit. */
void library_config_warn_about_units(const struct context *context,
                                     const struct library_config *config);

/* Frees the SSPs, dust laws and filters. */
void library_config_free(struct library_config *config);
