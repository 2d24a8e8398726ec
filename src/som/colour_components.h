/* The training points of a map: the principal components of the models' adjacent-band colours. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/sed/library.h"

struct colour_components {
    size_t model_count, stride;
    int dimension_count;
    float *values;    /* [dimension][stride], by model; node-shared */
    double sigmas[2]; /* the standard deviations of the first two dimensions, mag */
};

/* Points are the models in a fixed pseudo-random order, so that any prefix of them is a
 * representative sample. */
size_t som_get_point_model(size_t point, size_t model_count);

/* Collective. Concatenates the colours at up to `slice_count` library redshifts, evenly spaced
 * from index `first_slice` to `last_slice`. Distances are the rms colour distance over those.
 * The result has no values on failure. */
struct colour_components colour_components_new(const struct context *context,
                                               const struct library *library, size_t first_slice,
                                               size_t last_slice, size_t slice_count,
                                               struct error *error);

/* Collective. */
void colour_components_free(const struct context *context, struct colour_components *components);
