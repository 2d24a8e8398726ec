/* Joins the histories of merger tree nodes to the halos of a catalogue. */
#pragma once

#include "../source_internal.h"
#include "galmap/core/table.h"

/* Collective. Moves the columns `names` from `histories`, the result of history_compute, to
 * `halos`, joining by id. A halo without a tree gets HALO_FLAG_NO_TREE, and the history of a halo
 * with no progenitors. The caller frees the rest of `histories`. */
bool history_join_columns(const struct halo_source *source, const struct string_list *names,
                          struct table *histories, struct table *halos, struct error *error);
