/* Evaluates `halos.select` on a loaded catalogue. */
#pragma once

#include "galmap/halo/catalogue.h"
#include "load_plan.h"

/* Collective. Sets catalogue->is_selected, and removes the columns that only plan->selection needs.
 * Fails if the selection rejects every row. */
bool row_selection_mark(const struct halo_source *source, const struct load_plan *plan,
                        struct halo_catalogue *catalogue, struct error *error);
