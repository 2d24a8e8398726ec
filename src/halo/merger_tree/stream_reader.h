/* Visits merger trees whose rows are consecutive, in memory proportional to the largest tree. */
#pragma once

#include "../halo_reader.h"
#include "tree_file.h"
#include "visitor.h"

/* Collective. Visits every tree once, on some rank. If the trees are the catalogue too,
 * `halo_reader` receives the batches that are read; otherwise it is nullptr.
 *
 * Sets *is_complete to false if it stopped at a tree that may be scattered or truncated. The caller
 * must then discard the visits so far, and use merger_tree_visit_partitioned. */
bool merger_tree_visit_streamed(const struct merger_tree_files *files,
                                const struct merger_tree_visitor *visitor,
                                struct halo_reader *halo_reader, bool *is_complete,
                                struct error *error);
