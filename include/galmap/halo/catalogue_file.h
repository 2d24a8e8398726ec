/* galmap's halo catalogue file, which `features` and `mock` write and `format: galmap` reads. */
#pragma once

#include "galmap/halo/catalogue.h"
#include "galmap/io/hdf5_writer.h"

/* The file that `paint` writes, which `format: galmap` also reads. */
#define GALAXY_CATALOGUE_KIND "galaxy catalogue"
constexpr int GALAXY_CATALOGUE_VERSION = 1;

/* The file that `lightcone` writes; likewise. */
#define LIGHTCONE_KIND "light cone"
constexpr int LIGHTCONE_VERSION = 1;

/* Collective. Creates the file and writes the metadata and definitions of `catalogue`; returns
 * nullptr on failure. The caller writes the rows to /Halos, and commits and frees the writer. */
struct hdf5_writer *halo_catalogue_create_file(const struct context *context, const char *path,
                                               const struct halo_catalogue *catalogue,
                                               struct error *error);

/* Collective. Writes the attributes of /Header and /Cosmology, and the spatial index /Cells. */
void halo_catalogue_write_metadata(const struct halo_catalogue *catalogue,
                                   struct hdf5_writer *writer);
