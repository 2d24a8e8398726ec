/* The columns of /Details: the photometry, best template and full PDFs of single galaxies. */
#pragma once

#include "galmap/core/table.h"
#include "task.h"

/* The float columns are NaN. The caller frees the table. */
struct table fit_create_posterior_table(const struct fit_model *model, size_t row_count);

/* Local. Fills row `table_row`, except for the column `row`, from the only galaxy of task->batch,
 * which must be the last that the workspace fitted. Fails if the map file is unreadable. */
bool fit_fill_posterior_row(const struct fit_task *task, struct table *table, size_t table_row,
                            struct error *error);
