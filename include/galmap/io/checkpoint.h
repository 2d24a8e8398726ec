/* A checkpoint is an incomplete output, "PATH.checkpoint", with its completed row ranges and its
 * accumulators in /Checkpoint. A job keeps writing to that file, and finally renames it. A journal
 * covers each change of its metadata, so that it survives a crash at any time. Every function is
 * collective. */
#pragma once

#include "galmap/core/range.h"
#include "galmap/io/hdf5_writer.h"

struct checkpoint {
    struct range *completed_ranges; /* Ascending and disjoint. */
    size_t completed_range_count;
    int64_t *accumulators; /* Borrowed. */
    size_t accumulator_count;
};

/* Output i has a table with the columns of schemas[i], in `group`. */
struct checkpoint_tables {
    struct hdf5_writer *const *writers;
    const struct table *schemas;
    size_t output_count;
    const char *group;
    int64_t row_count;
};

/* Declares the tables. If the job is resuming and the outputs have checkpoints, the writers instead
 * continue in those files, and it reads the completed ranges on every rank and the accumulators on
 * the root alone. After success, the caller frees checkpoint->completed_ranges. */
bool checkpoint_open_tables(const struct checkpoint_tables *tables, struct checkpoint *checkpoint,
                            struct error *error);

/* Makes the completed rows and the accumulators durable, while other threads may be in
 * hdf5_write_batch. If another running job owns an output's checkpoint, it returns false, and sets
 * `error` only if `is_required`. */
bool checkpoint_save(struct hdf5_writer *const *writers, size_t writer_count,
                     const struct checkpoint *checkpoint, bool is_required, struct error *error);

/* Call it when all rows are written, before any other function of the writer. */
bool checkpoint_finish(struct hdf5_writer *writer, struct error *error);

/* Whether a crash interrupted a change of the metadata of the checkpoint at `checkpoint_path`. It
 * may then be unreadable until checkpoint_open_tables restores it. */
bool checkpoint_needs_recovery(const struct context *context, const char *checkpoint_path);

/* For a complete output: removes its checkpoint and any temporary files that no job is using. */
void checkpoint_remove_stale_files(const struct context *context, const char *output_path);

/* Renames a checkpoint that hdf5_writer_commit_all has completed and flushed to `output_path`. */
bool checkpoint_commit(const struct context *context, const char *output_path, struct error *error);
