#include "diagnostics.h"

size_t fit_diagnostics_get_accumulator_count(const struct som_map *map)
{
    return FIT_PIT_BIN_COUNT + 2 * map->cells.redshifts.count +
           som_map_count_bands(map) * FIT_RESIDUAL_BIN_COUNT;
}

struct fit_diagnostics fit_diagnostics_view_accumulators(const struct som_map *map,
                                                         int64_t *accumulators)
{
    size_t slice_count = map->cells.redshifts.count;
    int64_t *distributions = accumulators + FIT_PIT_BIN_COUNT;
    return (struct fit_diagnostics){accumulators, distributions, distributions + slice_count,
                                    distributions + 2 * slice_count};
}

void fit_diagnostics_accumulate_batch(const struct fit_model *model, const struct fit_batch *batch,
                                      int64_t first_row, const float *reference_redshifts,
                                      int64_t *accumulators)
{
    struct fit_diagnostics diagnostics =
        fit_diagnostics_view_accumulators(model->map, accumulators);
    int64_t row_count = (int64_t)batch->photometry->row_count;
    for (int64_t row = 0; row < row_count; row++)
        fit_accumulate_residuals(&model->parameters, &batch->index_photometry, first_row, row,
                                 fit_batch_get_result(batch, row), &diagnostics);
    for (int64_t row = 0; reference_redshifts && batch->redshift_pdfs && row < row_count; row++)
        fit_accumulate_redshift_test(model->parameters.grid, fit_batch_get_result(batch, row),
                                     batch->redshift_pdfs + row * model->index->slice_count,
                                     reference_redshifts[row], &diagnostics);
}
