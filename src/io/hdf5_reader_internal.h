/* The reader's state, and the steps that hdf5_reader.c shares with hdf5_dataset.c. */
#pragma once

#include <sys/types.h>

#include "galmap/io/file_versions.h"
#include "galmap/io/hdf5_reader.h"
#include "h5_internal.h"

struct hdf5_reader {
    const struct context *context;
    struct comm *comm;
    const char *path, *kind;
    hid_t file;                   /* Negative except on the root. */
    ino_t inode;                  /* On the root. */
    struct file_versions version; /* On the root. */
    int thread_count;
};

struct dataset_layout {
    struct array_shape shape;
    size_t element_count, element_size;
};

/* The caller frees the result. */
char *hdf5_format_dataset_path(const char *group, const char *name);

/* Collective. Fails unless the dataset has `expected_shape`. Closes the dataset again, because HDF5
 * ignores the cache size for one that is open. */
bool hdf5_read_layout(struct hdf5_reader *reader, const char *group, const char *name,
                      struct array_shape expected_shape, struct dataset_layout *layout,
                      struct error *error);

/* Collective. Opens the reader's file on every rank. Negative on failure. */
hid_t hdf5_open_file_on_all_ranks(const struct hdf5_reader *reader, struct error *error);
