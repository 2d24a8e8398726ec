/* Writes a measured correlation function. */
#pragma once

#include "galmap/clustering/correlation.h"
#include "galmap/io/hdf5_writer.h"

/* Collective. Writes the datasets and attributes of `group`. */
void clustering_write_result(struct hdf5_writer *writer, const char *group,
                             const struct clustering_config *config,
                             const struct clustering_result *result);
