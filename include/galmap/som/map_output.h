/* Writing of a map to an HDF5 file. */
#pragma once

#include "galmap/som/map.h"

struct hdf5_writer;

/* Collective. Writes everything that som_map_load reads. */
void som_map_write(struct hdf5_writer *writer, const struct som_map *map);

/* Collective. Writes to /Map the median and spread of the models' properties in each cell. */
void som_map_write_cell_statistics(struct hdf5_writer *writer, const struct som_map *map);
