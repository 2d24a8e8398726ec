/* Finds the columns of an HDF5 file: datasets, and the members of compound datasets. The caller
 * holds h5_lock. */
#pragma once

#include "../h5_internal.h"
#include "stored_type.h"
#include "table_file.h"

struct hdf5_dataset {
    char *path;
    int64_t row_count;
    size_t element_count; /* Per row. */
    /* Whole rows are read as they are stored. Otherwise the library converts each column. */
    bool is_raw;
    struct h5_raw_dataset raw; /* Its handle is 0 until the library first reads the dataset. */
};

struct hdf5_column {
    size_t dataset_index;
    int member_index; /* -1 unless the dataset is compound. */
    size_t offset;    /* Bytes from the start of a raw row. */
    /* Of the raw bytes, or else after conversion. A variable-length string has a size of 0. */
    struct stored_type type;
};

struct hdf5_layout {
    hid_t file, group;
    struct hdf5_dataset *datasets;
    size_t dataset_count;
    struct hdf5_column *columns;       /* One per column of the table file. */
    struct file_versions linked_files; /* Behind the open datasets that are links or virtual. */
};

/* Sets the file's columns and row count. `layout` must be zeroed, and freed even on failure. */
bool hdf5_layout_read(struct table_file *file, const struct table_reader_options *options,
                      struct hdf5_layout *layout, struct error *error);
void hdf5_layout_free(struct hdf5_layout *layout);
