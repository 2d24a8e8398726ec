/* The columns of /Galaxies. All functions are local. */
#pragma once

#include "galmap/fit/campaign.h"
#include "galmap/kernels/fit/gpu.h"

/* Returns the columns, without rows. `cell_selection` may be nullptr. */
struct table fit_create_catalogue_table(const struct fit_model *model,
                                        const uint8_t *cell_selection);

/* `table` starts with the columns of fit_create_catalogue_table, on either device. */
void fit_find_catalogue_columns(const struct map_fit *map_fit, const struct table *table,
                                struct fit_catalogue_columns *columns);

/* Fills those columns, apart from the ids, from a processed batch. */
void fit_fill_catalogue_table(const struct map_fit *map_fit, const struct fit_batch *batch,
                              const struct table *table);
