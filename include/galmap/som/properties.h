/* The physical properties that a fit estimates, and their values for a library's models. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/core/quantity.h"
#include "galmap/kernels/fit/bvh.h"
#include "galmap/kernels/fit/properties.h"
#include "galmap/sed/library.h"

/* half_width^2 / variance of the uniform distribution that approximates a Gaussian. It lies between
 * the values that match the 16th-84th percentile interval (2.16) and the variance (3). */
constexpr float SOM_UNIFORM_VARIANCE_FACTOR = 2.4f;
constexpr float SOM_MIN_HALF_WIDTH = 2e-4f;

/* The distinct values of a model parameter, ascending. `count` is 0 if there are too many for the
 * models to be a grid; `min` and `max` are valid in either case. */
struct som_axis {
    size_t count;
    double *values;
    double min, max;
};

struct som_properties {
    int count, first_rest_band;
    uint64_t scaled_mask;                      /* as in struct fit_bvh */
    struct som_axis log_age, ebv, metallicity; /* log_age is log10(age / yr) */
    double max_log_ssfr;
    char **rest_band_columns; /* [count - first_rest_band], output column names */
};

/* Local. Fails if the library has more than FIT_MAX_PROPERTIES properties. */
bool som_properties_init(const struct context *context, struct som_properties *properties,
                         const struct library *library, struct error *error);

void som_properties_free(struct som_properties *properties);

/* Describes a property's output column. The name is valid until som_properties_free. */
struct quantity som_properties_get_quantity(const struct som_properties *properties, int property);

/* Each model's properties per Msun formed, [model][property]. A model represents one step of the
 * parameter grid, which sets its half-width. */
struct som_model_values {
    float *centre, *half_width;
};

/* Local; uses the context's threads. */
struct som_model_values som_model_values_new(const struct context *context,
                                             const struct som_properties *properties,
                                             const struct library *library);

void som_model_values_free(struct som_model_values *values);
