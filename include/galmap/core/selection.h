/* The `select` block, which keeps the rows of a table that are within every range:
 *
 *     select: {stellar_mass: {min: 1e9}, "mag_g - mag_r": [0.6, 1]}
 *
 * All functions are local.
 */
#pragma once

#include <math.h>

#include "galmap/core/params.h"
#include "galmap/core/table.h"

/* The values in [min, max). A bound of NaN is no bound. */
struct value_range {
    double min, max;
};

/* NaN is in no range. */
static inline bool value_range_contains(struct value_range range, double value)
{
    return !isnan(value) && !(value < range.min) && !(value >= range.max);
}

/* The schema of a struct value_range. A `select` key is PARAM_NAMED_BLOCKS of it. */
extern const struct param_block value_range_block;

/* Rejects an empty range. `range` is the parsed field, not a copy. */
bool value_range_check(const struct settings *settings, const struct value_range *range,
                       struct error *error);

struct selection_condition {
    char *columns[2];                /* the second is subtracted from the first, or is nullptr */
    const struct value_range *range; /* the parsed field, for param_set_error */
};

/* Initialise with {}, which selects every row. */
struct selection {
    size_t condition_count;
    struct selection_condition *conditions;
    struct string_list column_names; /* of all conditions */
};

/* Appends the conditions of a parsed `select` block, which must outlive `selection`. */
bool selection_add_conditions(struct selection *selection, const struct settings *settings,
                              const struct block_list *select, struct error *error);

void selection_free(struct selection *selection);

/* Sets is_selected[row] for each row. `table` has every name in selection->column_names as a
 * numeric scalar column. */
void selection_mark_rows(const struct selection *selection, const struct table *table,
                         bool *is_selected);

/* Removes the rows with a false is_selected[row], in place. */
void selection_filter_rows(struct table *table, const bool *is_selected, int thread_count);

/* Converts `row_count` values of a numeric scalar column, from `first_row` on. */
void column_copy_as_doubles(const struct column *column, size_t first_row, size_t row_count,
                            double *values);
