/* Visits merger trees whose rows are in any order, by hash partitioning into spill files. */
#pragma once

#include "tree_file.h"
#include "visitor.h"

/* Collective. Visits every tree once, on some rank, and rejects invalid links. The spill files are
 * created in $TMPDIR. */
bool merger_tree_visit_partitioned(const struct merger_tree_files *files,
                                   const struct merger_tree_visitor *visitor, struct error *error);
