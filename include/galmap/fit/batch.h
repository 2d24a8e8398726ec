/* The rows of one call to the fit: their weighted fluxes and their results. A row's result does not
 * depend on the other rows. All functions are local. */
#pragma once

#include <stdatomic.h>

#include "galmap/fit/model.h"
#include "galmap/kernels/fit/result.h"
#include "galmap/photometry/batch.h"

/* Maps each of a map's bands to the input photometry. */
struct fit_band_mapping {
    size_t input_bands[LIBRARY_MAX_BANDS];       /* band index in a photometry_batch */
    float zero_point_factors[LIBRARY_MAX_BANDS]; /* multiplies the flux and its error */
};

/* `input_band_names` must include all of the map's bands. The factors are set to 1. */
void fit_band_mapping_init(struct fit_band_mapping *mapping, const struct som_map *map,
                           const struct string_list *input_band_names);

/* A struct fit_band_mapping for the bands of a template index. */
struct fit_index_mapping {
    size_t input_bands[LIBRARY_MAX_BANDS];
    float zero_point_factors[LIBRARY_MAX_BANDS];
};

void fit_index_mapping_init(struct fit_index_mapping *index_mapping, const struct fit_model *model,
                            const struct fit_band_mapping *band_mapping);

/* Initialise with {}. A batch can be reused, with the same model. */
struct fit_batch {
    const struct photometry_batch *photometry;
    const struct fit_band_mapping *band_mapping;

    /* Set by fit_batch_prepare. */
    struct fit_index_mapping index_mapping;
    struct fit_photometry index_photometry; /* points to index_mapping */
    size_t row_capacity;
    size_t record_size; /* floats */
    float *records;     /* as written by fit_compute_flux_weights */
    int32_t *row_slices;
    uint32_t *sorted_rows;  /* rows of fixed redshift by slice, then the FIT_SLICE_FREE rows */
    size_t *bucket_offsets; /* [slice], the first index in sorted_rows */
    size_t fixed_row_count, sorted_row_count;
    unsigned char *required_slices; /* for template_index_build_slices */

    /* Optional; set it after fit_batch_prepare. Once it is true, the results are undefined. */
    const atomic_bool *is_cancelled;

    /* Set by fit_process_batch. */
    size_t result_size; /* bytes */
    char *results;
    float *redshift_pdfs;           /* [row][slice], if the config stores or keeps them */
    int64_t *redshift_distribution; /* [slice], the sum of p(z) * FIT_UNIT_PROBABILITY */
};

/* Weights the fluxes, flags the rows that cannot be fitted and sorts the others by slice, on
 * context->thread_count threads. Borrows `photometry`, which may be empty, and `band_mapping`. */
void fit_batch_prepare(const struct context *context, struct fit_batch *batch,
                       const struct fit_model *model, const struct photometry_batch *photometry,
                       const struct fit_band_mapping *band_mapping);

void fit_batch_free(struct fit_batch *batch);

static inline bool fit_batch_is_cancelled(const struct fit_batch *batch)
{
    return batch->is_cancelled && *batch->is_cancelled;
}

static inline const float *fit_batch_get_record(const struct fit_batch *batch, size_t row)
{
    return batch->records + row * batch->record_size;
}

static inline struct fit_result *fit_batch_get_result(const struct fit_batch *batch, size_t row)
{
    return (struct fit_result *)(batch->results + row * batch->result_size);
}

static inline struct fit_measurement fit_batch_get_measurement(const struct fit_batch *batch,
                                                               size_t row, size_t map_band)
{
    const struct photometry_batch *photometry = batch->photometry;
    size_t offset = batch->band_mapping->input_bands[map_band] * photometry->stride + row;
    float factor = batch->band_mapping->zero_point_factors[map_band];
    return (struct fit_measurement){photometry->flux[offset] * factor,
                                    photometry->flux_error[offset] * factor};
}

/* The median of a property, or its only value. */
static inline float fit_result_get_value(const struct fit_model *model,
                                         const struct fit_result *result, int property)
{
    return fit_get_median(&model->parameters, result, property);
}

/* As fit_get_template_flux. */
static inline float fit_result_get_template_flux(const struct fit_model *model,
                                                 const struct fit_result *result, size_t index_band)
{
    return fit_get_template_flux(&model->parameters, result, index_band);
}
