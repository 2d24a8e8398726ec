/* The YAML header that astropy writes into ECSV, Parquet and HDF5 files. */
#pragma once

#include "table_file.h"

/* Sets the units that `yaml` states, of the file's columns that are named `prefix` plus the name
 * in `yaml`. */
bool astropy_metadata_set_units(struct table_file *file, const char *yaml, const char *prefix,
                                struct error *error);
