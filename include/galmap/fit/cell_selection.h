/* The `select` block: the cells whose galaxies are marked in the `selected` column. */
#pragma once

#include "galmap/core/params.h"
#include "galmap/som/map.h"

/* Declare the block as PARAM_OPTIONAL_BLOCK. */
struct fit_selection_options;
extern const struct param_block fit_selection_block;

/* Local. Returns 1 for each selected cell and 0 for the others; the caller frees the array. Returns
 * nullptr if an index is outside the map. */
uint8_t *fit_compute_cell_selection(const struct context *context,
                                    const struct fit_selection_options *options,
                                    const struct som_map *map, struct error *error);
