/* A library's models, interpolated to any redshift within its grid. All functions are local. */
#pragma once

#include "galmap/som/properties.h"

/* The maximum spacing of slices in ln(1 + z). A galaxy is fitted with the colours of the nearest
 * slice and the distance of its exact redshift. */
constexpr double SOM_MAX_SLICE_STEP = 0.008;

/* Returns `redshifts`, subdivided to at most SOM_MAX_SLICE_STEP. The caller frees `items`. */
struct double_array som_refine_redshifts(const struct double_array *redshifts);

/* Returns the index of the element of `redshifts` (ascending) that is nearest to `redshift`. */
size_t som_find_nearest_redshift(const struct double_array *redshifts, double redshift);

/* The models at one redshift. Magnitude minus distance modulus is interpolated in ln(1 + z). */
struct som_slice {
    enum isa isa;
    const struct library *library;
    const struct som_properties *properties;
    const struct som_model_values *values;
    const float *lower_magnitudes, *upper_magnitudes; /* at the bracketing library redshifts */
    double upper_weight;                              /* interpolation weight, 0 to 1 */
    double distance_modulus;
    double universe_age; /* years */
};

/* The result borrows `library`, `properties` and `values`, and needs no freeing. */
struct som_slice som_make_slice(const struct context *context, const struct library *library,
                                const struct som_properties *properties,
                                const struct som_model_values *values, double redshift);

/* Whether the model is no older than the Universe at the slice's redshift. */
static inline bool som_slice_contains_model(const struct som_slice *slice, size_t model)
{
    return slice->library->models.age[model] <= slice->universe_age;
}

/* For the listed models, writes flux[model][band], normalised to a mean of 1, and
 * centre[model][property] for a mean flux of 1 uJy at distance modulus 0. Both arrays need the
 * padding of NEW. `centre` may be nullptr. */
void som_slice_interpolate_models(const struct som_slice *slice, const int32_t *models,
                                  size_t model_count, float *flux, float *centre);

/* Writes the same fluxes in the layout of fit_bvh.flux, and the fit_bvh.log_mean_flux that goes
 * with properties per Msun formed. */
void som_slice_interpolate_tiles(const struct som_slice *slice, const int32_t *models,
                                 size_t model_count, float *flux, float *log_mean_flux);
