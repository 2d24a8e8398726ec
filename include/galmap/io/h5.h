/* Thin wrappers of the HDF5 library, for files that galmap did not write. All are local. */
#pragma once

#include <stdint.h>

#include <hdf5.h>

#include "galmap/core/error.h"

/* Call once, before MPI is initialised. */
void h5_initialise_library();

/* The library is not thread-safe. While other threads may use it, as table cursors do, every call
 * must hold this process-wide, recursive lock. */
void h5_lock();
void h5_unlock();

/* Opens a file read-only on this rank; close it with H5Fclose. Negative on failure. */
hid_t h5_open_file(const char *path, struct error *error);

/* Whether a group or dataset exists. */
bool h5_has_object(hid_t file, const char *object);

/* Each reads a scalar attribute of a group or dataset. Returns false, and leaves *value unchanged,
 * if there is none. */
bool h5_read_double_attribute(hid_t file, const char *object, const char *name, double *value);
bool h5_read_int64_attribute(hid_t file, const char *object, const char *name, int64_t *value);

/* Reads an attribute of exactly `value_count` numbers. */
bool h5_read_double_array_attribute(hid_t file, const char *object, const char *name,
                                    double *values, size_t value_count);

/* The caller frees the result. Returns nullptr if there is no such string attribute. */
char *h5_read_string_attribute(hid_t file, const char *object, const char *name);
