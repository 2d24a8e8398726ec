/* The origin of each column of a halo request. All functions are local. */
#pragma once

#include "galmap/core/selection.h"
#include "galmap/halo/catalogue.h"

struct load_plan {
    struct table read_columns, deferred_columns; /* schemas, with no rows */
    /* Computed; the names are borrowed. */
    struct string_list history_columns, environment_columns, host_columns;
    bool defers_hosts;
    struct selection selection;
    struct string_list selection_only_columns; /* loaded, but not requested */
};

/* Fills the zeroed `plan`, which the caller frees, even on failure. Fails identically on all ranks.
 */
bool load_plan_build(struct halo_source *source, const struct halo_request *request,
                     struct load_plan *plan, struct error *error);

void load_plan_free(struct load_plan *plan);

bool load_plan_has_computed_columns(const struct load_plan *plan);

/* The estimate for a catalogue of `row_count` rows. */
struct halo_size_estimate load_plan_estimate_size(const struct load_plan *plan, double row_count);

/* Removes the next group of columns from `deferred_columns`. The caller frees the result. */
struct table load_plan_pop_deferred_group(struct table *deferred_columns);
