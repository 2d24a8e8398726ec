/* Method best: the properties of the cell of minimum chi2. */
#include "free_search.h"
#include "index_search.h"
#include "method.h"

#define BEST_SEARCH .percentile_tolerance = FIT_EXACT_PERCENTILE_TOLERANCE, .max_slice_step = 1

/* The bound from the greedy pass prunes most slices at the root. */
static double estimate_row_rate(const struct fit_model *model)
{
    return index_search_estimate_row_rate(model, FIT_MAX_SLICE_STEP);
}

const struct fit_method_ops fit_method_best = {
    .map_load_mode = SOM_LOAD_CELLS,
    .uses_index = true,
    .max_free_group_size = FREE_SEARCH_MAX_ROWS,
    .search = {BEST_SEARCH, .prunes_undetected = true},
    .diagnostic_search = {BEST_SEARCH},
    .estimate_row_rate = estimate_row_rate,
    .fit_rows = index_search_fit_rows,
    .fit_single_row = index_search_fit_single_row,
};
