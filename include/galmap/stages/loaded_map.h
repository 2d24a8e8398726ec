/* The `fit` stage for tables in memory, with a map whose template indices stay built between calls.
 * It runs on a single rank, and one call at a time. Only loaded_map_fit does not use HDF5. */
#pragma once

#include "galmap/core/arrays.h"
#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/core/table.h"

struct loaded_map;

/* Returns nullptr on failure. */
struct loaded_map *loaded_map_open(const struct context *context, const char *path,
                                   struct error *error);
void loaded_map_free(struct loaded_map *map);
DEFINE_AUTO_RELEASE(struct loaded_map, loaded_map_free)

const struct string_list *loaded_map_get_bands(const struct loaded_map *map);

/* The redshifts of the slices. */
const struct double_array *loaded_map_get_redshifts(const struct loaded_map *map);

/* Builds whatever context->memory_table needs. `options_yaml` maps keys of the top level, of `fit`
 * and of `fit.photometry`. */
bool loaded_map_prepare_fit(const struct context *context, struct loaded_map *map,
                            const char *options_yaml, struct error *error);

/* Must follow a successful loaded_map_prepare_fit, whose context it uses. Fills the empty table
 * `properties`, which the caller frees even on failure. */
bool loaded_map_fit(struct loaded_map *map, struct table *properties, struct error *error);
