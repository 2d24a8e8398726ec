/* The HDF5 wrappers that only this module uses. All are local. */
#pragma once

#include "galmap/core/quantity.h"
#include "galmap/core/range.h"
#include "galmap/io/array_shape.h"
#include "galmap/io/h5.h"

/* Sets `cause` to the library's description of a failure. Call it before any other HDF5 function,
 * which would clear the error stack. Returns false. */
bool h5_get_failure_cause(struct error *cause);

/* Reads an attribute of exactly `value_count` numbers, as `type`. */
bool h5_read_numeric_attribute(hid_t file, const char *object, const char *name, hid_t type,
                               void *values, size_t value_count);

/* Returns false unless the dataset has 1 to ARRAY_MAX_DIMENSION_COUNT dimensions. */
bool h5_read_shape(hid_t dataset, struct array_shape *shape);

/* Reads every group and attribute, which makes HDF5 verify their checksums. A corrupt object would
 * otherwise appear to be absent. */
bool h5_verify_metadata(hid_t file);

/* Reads whole rows of a dataset with any number of dimensions. A `memory_type` of
 * H5I_INVALID_HID selects the dataset's type. */
bool h5_read_rows(hid_t dataset, hid_t memory_type, struct range rows, void *data,
                  struct error *cause);

/* What a thread needs to read a dataset's rows as they are stored. */
struct h5_raw_dataset {
    hid_t handle; /* Borrowed. */
    int64_t
        file_offset; /* Of the first row; negative unless the rows are contiguous in the file. */
    size_t row_size; /* Bytes. */
};

struct h5_raw_dataset h5_describe_raw_dataset(hid_t dataset);

/* Thread-safe. Reads contiguous rows from `descriptor`, which is the dataset's file, and other rows
 * through the library under h5_lock. The type must have no variable-length part. */
bool h5_read_raw_rows(const struct h5_raw_dataset *dataset, int descriptor, struct range rows,
                      void *bytes, struct error *cause);

/* Thread-safe. As h5_read_rows. Contiguous values that need no conversion are read without the
 * library's lock and, outside an OpenMP team, on up to `thread_count` threads. */
bool h5_read_rows_concurrently(hid_t dataset, hid_t memory_type, struct range rows, void *data,
                               int thread_count, struct error *cause);

/* Writes all values of a dataset, likewise. Not thread-safe. */
bool h5_write_concurrently(hid_t dataset, hid_t memory_type, const void *data, int thread_count,
                           struct error *cause);

/* H5I_INVALID_HID for TYPE_TEXT, whose HDF5 type depends on the column's width. */
hid_t h5_get_native_type(enum value_type type);
