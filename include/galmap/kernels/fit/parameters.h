/* The part of a fit's model that its per-row arithmetic needs, as plain data. Each device has its
 * own instance, with pointers to its own memory. */
#pragma once

#include "galmap/kernels/fit/bvh.h"
#include "galmap/kernels/fit/distance_table.h"
#include "galmap/kernels/fit/redshift_grid.h"

constexpr int FIT_POINT_SOURCE_KIND_COUNT = 2; /* stars, then quasars */

/* As in struct template_index_slice. */
struct fit_slice_parameters {
    size_t template_count;
    double total_weight, distance_factor;
    /* -2 ln of the highest prior per unit redshift, in a built slice that has fit_bvh.prior. */
    const float *prior_penalty;
};

/* The range of a model parameter. A value beyond a threshold is nearest to an end of the grid. */
struct fit_axis {
    double min, max;
    double low_threshold, high_threshold;
};

struct fit_point_sources {
    size_t count;
    const float *flux; /* [template][map band] */
};

struct fit_parameters {
    int band_count, map_band_count;
    const uint16_t *map_bands; /* [band] */
    int property_count, first_rest_band;
    int percentile_count; /* 3 for a posterior, or 1 */
    size_t result_size;   /* bytes */

    struct redshift_grid grid;
    const struct fit_bvh *bvhs;                /* [slice] */
    const struct fit_slice_parameters *slices; /* [slice] */
    const double *flat_penalties; /* [slice]; nullptr unless a row can have a free redshift */
    const struct distance_table *distances;

    bool uses_index, has_population_prior;
    bool uses_catalogue_redshifts, has_redshift_errors;
    bool fits_redshifts;               /* of the rows that use no catalogue redshift */
    double min_redshift, max_redshift; /* the catalogue redshifts that can be fitted */
    double min_redshift_error;         /* per unit of 1 + z; a smaller error is ignored */
    float min_band_count, poor_fit_chi2;

    struct fit_axis log_age, ebv, metallicity;
    float max_log_ssfr;
    struct fit_point_sources point_sources[FIT_POINT_SOURCE_KIND_COUNT];
};
