/* The interface of the CUDA search kernels: weighted fluxes in; the best template, the posterior
 * weight of each slice and the properties' percentiles out. Pointers are to device memory. */
#pragma once

#include "galmap/kernels/fit/search.h"

/* A template index, and the accuracy of its search. */
struct gpu_fit_index {
    const struct fit_bvh *bvhs;        /* [slice] */
    const float *log_distance_factors; /* [slice], as in struct fit_bvh_set */
    int band_count, slice_count, max_template_count;
    int property_count;       /* properties that get percentiles; 0 finds only the best match */
    float max_delta_chi2;     /* of a sample */
    float max_box_delta_chi2; /* as for fit_find_candidate_tiles */
    float tolerance;          /* as for fit_compute_percentiles */
    float variance_factor;    /* as for fit_compute_amplitude_width_squared */
};

/* What a search needs of a row besides its record. */
struct gpu_fit_row {
    int32_t first_slice, slice_count; /* that its redshift prior allows */
    float mass_scale;                 /* as in struct fit_galaxy */
    /* As in struct fit_weighting. A free redshift also needs its slice's log_distance_factors. */
    float log_flux_unit;
};

struct gpu_fit_match {
    int32_t slice;
    struct fit_match match; /* {INFINITY, 0, -1, 0} if there is none */
};

/* Arrays are indexed by the row of the batch. Only the listed rows are read and written. */
struct gpu_fit_rows {
    size_t capacity;         /* the rows of the batch, and so an upper bound on *count */
    const uint32_t *count;   /* known only on the device */
    const uint32_t *indices; /* [*count], in an order that varies from run to run */

    const float *records; /* [row][FIT_RECORD_FLUX + 2 * band_count] */
    const struct gpu_fit_row *rows;
    int hinge_capacity;
    const struct fit_hinge *hinges; /* [row][hinge_capacity] */
    /* [row][slice], for free redshifts only: added to chi2. Infinite outside the row's slices and
     * for a slice without templates. */
    const float *penalties;

    struct gpu_fit_match *matches;
    /* The next two are written if property_count > 0 and the match's amplitude is positive. */
    float *percentiles;   /* [row][property][3] */
    float *slice_weights; /* [row][slice], of any scale, for all slices; free redshifts only */
};

/* The input of fit_apply_model_errors. */
ELEMENTWISE struct fit_galaxy gpu_fit_get_galaxy(const struct gpu_fit_index *index,
                                                 const struct gpu_fit_rows *rows, size_t row)
{
    const float *record = rows->records + row * (FIT_RECORD_FLUX + 2 * index->band_count);
    struct fit_galaxy galaxy = {record + FIT_RECORD_FLUX,
                                record + FIT_RECORD_FLUX + index->band_count,
                                record[FIT_RECORD_SQUARED_NORM],
                                (int)record[FIT_RECORD_LIMIT_COUNT] * FIT_HINGES_PER_LIMIT,
                                rows->hinges + row * rows->hinge_capacity,
                                rows->rows[row].mass_scale};
    return galaxy;
}
