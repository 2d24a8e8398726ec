/* The checksums of a dataset's stored values, in its attribute CRC32. A dataset of three or more
 * dimensions has one for each index of its first axis, so that a slice can be verified alone; any
 * other has one in all. HDF5 has its own checksums for groups and attributes. */
#pragma once

#include "galmap/io/array_shape.h"
#include "galmap/parallel/comm.h"
#include "h5_internal.h"

/* The checksums of consecutive blocks of equal size. Initialise with {}, which verifies nothing. */
struct checksums {
    uint32_t *values;
    size_t count;
};

/* Collective over `comm`, which may be nullptr. The checksums of all ranks' arrays, concatenated
 * along the first axis. */
struct checksums checksums_compute(const struct comm *comm, const void *data, size_t element_size,
                                   struct array_shape local_shape, int thread_count);

/* The rest are local. */

/* `path` is relative to `location`. Returns HDF5's status. */
herr_t checksums_write_attribute(hid_t location, const char *path,
                                 const struct checksums *checksums);

/* Gives no checksums if the dataset has no attribute. Returns false if it is unreadable, or has the
 * wrong size. */
bool checksums_read_attribute(hid_t dataset, struct array_shape shape, struct checksums *checksums);

/* Whether `data` are the `blocks` that were written. */
bool checksums_verify_blocks(const struct checksums *checksums, struct range blocks,
                             const void *data, size_t block_size, int thread_count);

/* Whether the dataset is unchanged, or has no checksums. Reads it in its stored type. */
bool checksums_verify_dataset(hid_t dataset, int thread_count);

/* Sets the error for a dataset whose verification failed. Returns false. */
bool checksums_set_mismatch_error(const char *file_path, const char *dataset_path,
                                  struct error *error);

void checksums_free(struct checksums *checksums);
