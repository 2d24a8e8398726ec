/* The writer's state, and the steps that its source files, checkpoints and journals share. */
#pragma once

#include <stdatomic.h>

#include "galmap/io/hdf5_writer.h"
#include "galmap/io/temporary_file.h"
#include "h5_internal.h"

struct declared_column {
    char *path;
    const char *name;    /* Points into `path`. */
    struct range extent; /* The dataset's bytes in the file. */
};

/* Values on a page that another rank may also write. */
struct deferred_write {
    struct deferred_write *next;
    size_t column_index; /* In declared_columns. */
    struct range extent; /* Bytes, relative to the dataset. */
    char bytes[];
};

struct hdf5_writer {
    const struct context *context;
    char *path, *kind;
    struct temporary_file temporary_file;
    hid_t file;         /* Negative if it is not open on this rank. */
    bool is_parallel;   /* Open on every rank through MPI-IO, not on the root alone. */
    struct error error; /* The first failure on this rank, or the one that the ranks exchanged. */

    struct declared_column *declared_columns; /* Of all tables so far. */
    size_t declared_column_count;
    int descriptor;    /* For rows; negative until a table is declared. */
    int64_t page_size; /* The largest of any host. */
    bool keeps_page_cache;
    _Atomic(struct deferred_write *) deferred_writes;
    atomic_size_t deferred_size, written_size;
};

/* These two are local. */

void deferred_writes_free(struct deferred_write *list);

/* Records a failure if the result of an HDF5 call is negative. Returns the result. */
hid_t hdf5_writer_check_result(struct hdf5_writer *writer, hid_t result);

/* The rest are collective. */

/* Creates an empty HDF5 file under a temporary name. Returns nullptr on failure. */
struct hdf5_writer *hdf5_writer_new(const struct context *context, const char *path,
                                    const char *kind, struct error *error);

/* Reports the sticky error of any rank. Returns true if there is none. */
bool hdf5_writer_check_error(struct hdf5_writer *writer, struct error *error);

/* Opens the file on the root, if it is closed. Returns whether this rank should access it. */
bool hdf5_writer_begin_root_access(struct hdf5_writer *writer);

/* Both then report the sticky error of any rank. */
bool hdf5_writer_open_in_parallel(struct hdf5_writer *writer, struct error *error);
bool hdf5_writer_close_file(struct hdf5_writer *writer, struct error *error);

/* Creates a dataset of `row_count` rows for each column, and fills it if `has_data`. */
void hdf5_writer_create_columns(struct hdf5_writer *writer, const char *group,
                                const struct table *table, size_t row_count, bool has_data);

/* As hdf5_writer_declare_table, for datasets that exist. Leaves the file closed. */
bool hdf5_writer_open_table(struct hdf5_writer *writer, const char *group,
                            const struct table *schema, int64_t row_count, struct error *error);

/* Deletes a group or dataset, if it exists. */
void hdf5_writer_delete_object(struct hdf5_writer *writer, const char *path);

/* Writes this job's date, /Code and /Parameters. */
void hdf5_writer_write_provenance(struct hdf5_writer *writer);
