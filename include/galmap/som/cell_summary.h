/* Statistics of the models in each cell of a trained map. */
#pragma once

#include "galmap/som/map.h"

/* Collective. Fills map->cells: means at every slice, and medians at the map's redshift. */
bool som_summarise_cells(const struct context *context, struct som_map *map, struct error *error);

/* Local. Returns the number of cells that contain at least one model. */
size_t som_count_occupied_cells(const struct som_map *map);

/* Local. Returns the band of the mass-to-light ratio: that nearest in wavelength to K. */
size_t som_find_mass_to_light_band(const struct som_map *map);
