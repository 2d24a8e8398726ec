#include "redshift_prior.h"

struct range fit_get_slice_range(const struct fit_model *model, const struct fit_batch *batch,
                                 size_t row)
{
    struct fit_slice_range slices =
        fit_find_allowed_slices(&model->parameters, batch->photometry->redshift[row],
                                fit_get_redshift_error(model, batch, row));
    return (struct range){(int64_t)slices.first, (int64_t)(slices.end - slices.first)};
}

void fit_compute_row_penalties(const struct fit_model *model, const struct fit_batch *batch,
                               size_t row, double *penalties)
{
    fit_compute_penalties(&model->parameters, fit_batch_get_record(batch, row),
                          batch->photometry->redshift[row],
                          fit_get_redshift_error(model, batch, row), penalties);
}
