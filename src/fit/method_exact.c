/* Method exact: percentiles of the posterior over the library's models. */
#include "free_search.h"
#include "index_search.h"
#include "method.h"

/* Tiles below this inverse fraction of the weight move a percentile by less than the tolerance. */
constexpr int RESAMPLED_TILE_COUNT = 16384;

#define EXACT_SEARCH                                                                               \
    .computes_posterior = true, .max_delta_chi2 = FIT_EXACT_MAX_DELTA_CHI2,                        \
    .percentile_tolerance = FIT_EXACT_PERCENTILE_TOLERANCE, .max_slice_step = 1

static double estimate_row_rate(const struct fit_model *model)
{
    return index_search_estimate_row_rate(model, 1);
}

const struct fit_method_ops fit_method_exact = {
    .map_load_mode = SOM_LOAD_MODELS,
    .requires_all_bands = true, /* /Details takes the model fluxes from the index */
    .uses_index = true,
    .max_free_group_size = FREE_SEARCH_MAX_ROWS,
    .search = {EXACT_SEARCH, .prunes_undetected = true,
               .resampled_tile_count = RESAMPLED_TILE_COUNT},
    .diagnostic_search = {EXACT_SEARCH},
    .estimate_row_rate = estimate_row_rate,
    .fit_rows = index_search_fit_rows,
    .fit_single_row = index_search_fit_single_row,
};
