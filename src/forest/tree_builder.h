/* Builds complete trees on one thread, as subtrees that fit its cache. */
#pragma once

#include "galmap/kernels/forest/decision_tree.h"

struct tree_builder;

/* Borrows `data`. */
struct tree_builder *tree_builder_new(enum isa isa, const struct decision_tree_data *data,
                                      uint64_t seed);
void tree_builder_free(struct tree_builder *builder);

/* Builds tree tree_index of a forest on all rows. `tree` and `gains` are as for
 * decision_tree_build. */
void tree_builder_build_tree(struct tree_builder *builder, size_t tree_index,
                             struct decision_tree *tree, double *gains);
