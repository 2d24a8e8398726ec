/* The redshift priors of the rows of a batch. */
#pragma once

#include "galmap/core/range.h"
#include "galmap/fit/batch.h"
#include "galmap/fit/redshift_pdf.h"
#include "galmap/kernels/fit/redshift_penalty.h"

static inline double fit_get_slice_redshift(const struct double_array *redshifts, size_t slice)
{
    return redshift_grid_get_redshift(fit_view_redshift_grid(redshifts), slice);
}

static inline bool fit_has_catalogue_redshift(const struct fit_model *model,
                                              const struct fit_batch *batch, size_t row)
{
    return fit_uses_redshift(&model->parameters, batch->photometry->redshift[row]);
}

static inline float fit_get_redshift_error(const struct fit_model *model,
                                           const struct fit_batch *batch, size_t row)
{
    return model->parameters.has_redshift_errors ? batch->photometry->redshift_error[row] : NAN;
}

/* As fit_find_allowed_slices. */
struct range fit_get_slice_range(const struct fit_model *model, const struct fit_batch *batch,
                                 size_t row);

/* As fit_compute_penalties. */
void fit_compute_row_penalties(const struct fit_model *model, const struct fit_batch *batch,
                               size_t row, double *penalties);
