/* The search for rows whose redshift is the catalogue's. */
#pragma once

#include "task.h"

/* Fits batch->sorted_rows[first .. end), with end <= batch->fixed_row_count. */
void fixed_search_fit_rows(const struct fit_task *task, size_t first, size_t end);

/* Fits one row, and leaves its best match and samples in the workspace. */
void fixed_search_fit_single_row(const struct fit_task *task, size_t row);
