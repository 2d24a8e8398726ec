/* Lookup of rows by id, where both are distributed. Global row indices run through the ranks in
 * order. Every call is collective, and works in rounds to bound its memory. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/table.h"

constexpr int64_t ID_ABSENT = -1;

/* Whether any id occurs twice. If so, every rank gets the smallest such id in *duplicate_id. */
bool id_lookup_find_duplicate(const struct context *context, const int64_t *ids, size_t count,
                              int64_t *duplicate_id);

/* For each requested id, the first global row that stores it, or ID_ABSENT. The caller frees the
 * result. */
int64_t *id_lookup_find_rows(const struct context *context, const int64_t *requested_ids,
                             size_t requested_count, const int64_t *stored_ids,
                             size_t stored_count);

/* Sets values[i] to the value of `column` in global row rows[i], unless that is negative. `column`
 * has `stored_count` rows on this rank, of at most 8 bytes each. `values`, `rows` and the column's
 * data may be the same array. */
void id_lookup_fetch_values(const struct context *context, void *values, const int64_t *rows,
                            size_t count, const struct column *column, size_t stored_count);
