/* The parameters of a fit. */
#pragma once

#include <stdint.h>

#include "galmap/core/arrays.h"

enum fit_method {
    FIT_METHOD_POSTERIOR,
    FIT_METHOD_BEST,
    FIT_METHOD_EXACT,
    FIT_METHOD_PAPER,
};

/* Indexed by enum fit_method; ends with nullptr. */
extern const char *const fit_method_names[];

/* The rows whose redshift is fitted instead of taken from the catalogue. */
enum fit_free_redshift {
    FIT_FREE_REDSHIFT_NONE,
    FIT_FREE_REDSHIFT_MISSING,
    FIT_FREE_REDSHIFT_ALL,
};

enum fit_population_prior {
    FIT_POPULATION_PRIOR_DEFAULT, /* used if the library has weights, except by method paper */
    FIT_POPULATION_PRIOR_OFF,
    FIT_POPULATION_PRIOR_ON,
};

/* The user's choices, with all defaults resolved. */
struct fit_config {
    enum fit_method method;
    enum fit_free_redshift free_redshift;
    enum fit_population_prior population_prior;
    double error_floor;     /* fraction of the flux added to each error in quadrature; NaN for the
                               default */
    int64_t min_band_count; /* measured bands, excluding upper limits */
    double poor_fit_chi2;   /* per degree of freedom; a larger value sets FIT_FLAG_POOR_FIT */
    int64_t realisation_count;
    bool stores_redshift_pdfs; /* in the output */
    bool keeps_redshift_pdfs;  /* in the batch only */
    bool has_redshift_errors;
    struct string_list observed_band_names; /* the bands in the catalogue; borrowed */
    uint64_t seed;
};

static inline int64_t fit_get_default_min_band_count(const struct fit_config *config)
{
    return config->observed_band_names.count > 2 ? 3 : 2;
}

/* The accuracy of a search of the template index. Each approximation is one field, and each method
 * supplies its values. */
struct fit_search_config {
    bool computes_posterior;  /* otherwise only the best match */
    float max_delta_chi2;     /* templates further above the minimum chi2 have zero weight */
    float max_box_delta_chi2; /* likewise for a box's bound, which lacks the prior; set by the model
                               */
    float percentile_tolerance; /* in cumulative probability */

    /* Fixed redshift. */
    bool prunes_undetected; /* finds no best match for a row without a detection */

    /* Free redshift. */
    bool skips_refinement;    /* ignores fit_model.redshift_refiner */
    int max_slice_step;       /* 1 evaluates every slice */
    int resampling_threshold; /* a posterior with more tiles than this is resampled */
    int resampled_tile_count; /* the maximum after resampling; 0 disables resampling */
};
