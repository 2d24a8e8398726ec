/* Checks that the library can reach the data of a dataset. The caller holds h5_lock. */
#pragma once

#include "../h5_internal.h"
#include "galmap/io/file_versions.h"

/* Rejects a filter that is not installed, and a missing source of a virtual dataset, for which
 * the library would silently return fill values. `path` is the file's, `name` the dataset's.
 * Adds the other files that hold its data to `linked_files`. */
bool hdf5_storage_check_dataset(hid_t dataset, const char *path, const char *name,
                                struct file_versions *linked_files, struct error *error);
