/* The operations of struct fit_method_ops for the methods that search the template index. */
#pragma once

#include "task.h"

/* A free-redshift search is assumed to evaluate one slice in `slice_step`. */
double index_search_estimate_row_rate(const struct fit_model *model, int slice_step);

void index_search_fit_rows(const struct fit_task *task, struct range sorted_range);
void index_search_fit_single_row(const struct fit_task *task, size_t row);
