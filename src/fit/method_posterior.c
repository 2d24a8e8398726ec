/* Method posterior: percentiles of the posterior over the map's cells. */
#include "free_search.h"
#include "index_search.h"
#include "method.h"

constexpr float PERCENTILE_TOLERANCE = 0.015f;
/* Resampling moves a percentile by about the tolerance. The histograms of the diagnostics need
 * more samples. */
constexpr int RESAMPLED_TILE_COUNT = 256;
constexpr int DIAGNOSTIC_TILE_COUNT = 1024;

#define POSTERIOR_SEARCH(tile_count)                                                               \
    .computes_posterior = true, .max_delta_chi2 = 15,                                              \
    .percentile_tolerance = PERCENTILE_TOLERANCE, .max_slice_step = FIT_MAX_SLICE_STEP,            \
    .resampling_threshold = (tile_count) / 4, .resampled_tile_count = (tile_count)

/* A cell's template represents its models only to within their scatter. Smaller flux errors would
 * select a single cell, and give intervals that are too narrow. */
static bool raise_error_floor(struct fit_model *model, struct error *)
{
    model->error_floor = MAX(model->error_floor, (float)model->map->cells.resolution);
    return true;
}

static double estimate_row_rate(const struct fit_model *model)
{
    return index_search_estimate_row_rate(model, model->search.max_slice_step);
}

const struct fit_method_ops fit_method_posterior = {
    .map_load_mode = SOM_LOAD_CELLS,
    .uses_index = true,
    .max_free_group_size = FREE_SEARCH_MAX_ROWS,
    .search = {POSTERIOR_SEARCH(RESAMPLED_TILE_COUNT), .prunes_undetected = true},
    .diagnostic_search = {POSTERIOR_SEARCH(DIAGNOSTIC_TILE_COUNT)},
    .init_model = raise_error_floor,
    .estimate_row_rate = estimate_row_rate,
    .fit_rows = index_search_fit_rows,
    .fit_single_row = index_search_fit_single_row,
};
