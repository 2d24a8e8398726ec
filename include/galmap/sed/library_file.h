/* The HDF5 layout of a library, which doc/library.md describes. All functions are collective. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/sed/library.h"

struct hdf5_reader;
struct hdf5_writer;

constexpr int LIBRARY_FORMAT_VERSION = 2;

/* Reads and validates a library file. Call library_free even after a failure. */
bool library_read_file(const struct context *context, const char *path, struct library *library,
                       struct error *error);

/* As library_read_file, from any open file that library_write_groups wrote to, such as a map.
 * Unless `include_magnitudes` is set, library->magnitude is nullptr. */
bool library_read_groups(const struct context *context, struct hdf5_reader *reader,
                         bool include_magnitudes, struct library *library, struct error *error);

/* After library_read_groups without magnitudes: reads those of the slices that bracket an interval
 * of redshift, and removes the other slices from library->redshifts. */
bool library_read_slices(const struct context *context, struct hdf5_reader *reader,
                         double min_redshift, double max_redshift, struct library *library,
                         struct error *error);

/* The functions below record failures in `writer`. */

/* Writes the metadata, /Redshifts, /Names, /RestBands, /SpectrumInputs and /Models. */
void library_write_groups(const struct context *context, struct hdf5_writer *writer,
                          const struct library *library);

/* As library_write_groups, if library->magnitude holds only the redshifts in this rank's
 * comm_get_local_range. */
void library_write_distributed_groups(const struct context *context, struct hdf5_writer *writer,
                                      const struct library *library);

/* Writes /Bands, /Cosmology, and IMF, MassConvention and SyntheticModels in /Header. */
void library_write_metadata(struct hdf5_writer *writer, const struct library *library);
