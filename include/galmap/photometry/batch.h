/* A batch of observed photometry, as corrected fluxes in uJy. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/core/table.h"
#include "galmap/kernels/photometry/conversion.h"

/* Initialise with {}; a batch can be reused. Band b of row i is at index b * stride + i.
 *
 * `flux_error` encodes the state of each measurement:
 *     positive   measured; the flux may be negative
 *     negative   an upper limit, with likelihood Phi((flux - model) / -flux_error)
 *     NaN        missing; the flux is 0
 */
struct photometry_batch {
    size_t row_count, stride;
    int64_t *id;              /* keys, as from id_compute_key */
    float *redshift;          /* positive, or NaN if unknown */
    float *redshift_error;    /* positive, or NaN if unknown */
    float *flux, *flux_error; /* uJy, after all corrections, without an error floor */
    struct table carried;     /* for the output: `id` if the ids are names, then those of `carry` */
};

/* Sets `row_count`, and reallocates the arrays if they are too small. Their contents are then
 * undefined. `band_count` must be the same in every call for one batch. */
void photometry_batch_reserve_rows(struct photometry_batch *batch, size_t row_count,
                                   size_t band_count);

/* Sets the row count, redshifts, fluxes and errors of `batch`. */
void photometry_convert_rows(const struct photometry_conversion *conversion,
                             struct photometry_raw_columns raw, size_t row_count,
                             struct photometry_batch *batch);

/* Writes the keys of the column `id` of `table`, which has integers or names. */
void photometry_compute_id_keys(const struct table *table, int64_t *keys);

/* Copies the ids and the carried columns to `table`, from `first_row` on. `table` has `id`, and any
 * of the other columns of photometry_add_output_columns. */
void photometry_batch_copy_columns(const struct photometry_batch *batch, struct table *table,
                                   size_t first_row);

/* Calls free() on each array. */
void photometry_batch_free(struct photometry_batch *batch);
