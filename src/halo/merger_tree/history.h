/* Computes the history inputs from merger trees. */
#pragma once

#include "../halo_reader.h"

/* Collective. Fills `histories` with one row for each tree node at the catalogue's snapshot, on an
 * arbitrary rank. The columns are `id`, `dm_mass`, `finder_id` if the trees have it, and `names`.
 * If the trees are the catalogue too, `halo_reader` receives the batches that are read; otherwise
 * it is nullptr. The caller frees `histories`. */
bool history_compute(const struct halo_source *source, const struct string_list *names,
                     const struct halo_history_definition *definition,
                     struct halo_reader *halo_reader, struct table *histories, struct error *error);
