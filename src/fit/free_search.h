/* The search for rows whose redshift is fitted. The BVHs of all slices are far larger than any
 * cache, so a group of rows scans them together. A row's result does not depend on its group. */
#pragma once

#include "slice_quadrature.h"
#include "task.h"

constexpr int FREE_SEARCH_MAX_ROWS = 512;

/* The part of a workspace that holds the group. */
struct free_search *free_search_new(const struct fit_model *model);

/* Accepts nullptr. */
void free_search_free(struct free_search *group);

/* The bytes to which the posterior of one row of a group can grow. */
size_t free_search_get_max_row_bytes(const struct fit_model *model);

/* Scans the allowed slices for row_count <= FREE_SEARCH_MAX_ROWS rows. */
void free_search_scan_rows(const struct fit_task *task, const uint32_t *rows, size_t row_count);

/* Completes the result of one scanned row, and returns its row index. `position` is below the
 * scan's row_count, and counts the rows in order of best slice. The row's best match, samples and
 * slice probabilities remain in the workspace. */
size_t free_search_finalise_row(const struct fit_task *task, size_t position);
