/* The `paint` stage for tables in memory, with a forest that stays loaded between calls. It runs on
 * a single rank, and one call at a time. */
#pragma once

#include "galmap/core/arrays.h"
#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/core/table.h"

struct loaded_forest;

/* Returns nullptr on failure. No other function here uses HDF5. */
struct loaded_forest *loaded_forest_open(const struct context *context, const char *path,
                                         struct error *error);
void loaded_forest_free(struct loaded_forest *forest);
DEFINE_AUTO_RELEASE(struct loaded_forest, loaded_forest_free)

/* The names of the halo columns that it needs. */
const struct string_list *loaded_forest_get_inputs(const struct loaded_forest *forest);

/* Paints context->memory_table into the empty table `galaxies`, which the caller frees even on
 * failure. `options_yaml` maps keys of the top level, of `paint` and of `paint.halos`. */
bool loaded_forest_paint(const struct context *context, struct loaded_forest *forest,
                         const char *options_yaml, struct table *galaxies, struct error *error);
