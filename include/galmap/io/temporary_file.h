/* A file that is written as "PATH.XXXXXXXX.partial" and renamed to PATH when it is complete.
 *
 *     AUTO_CLEANUP(temporary_file_free) struct temporary_file file = {};
 *     return temporary_file_create(context, &file, path, error) &&
 *            temporary_file_append(&file, bytes, size, error) &&
 *            temporary_file_commit(&file, error);
 */
#pragma once

#include <stddef.h>

#include "galmap/core/context.h"
#include "galmap/core/error.h"

struct temporary_file {
    const struct context *context;
    const char *path;         /* The final path; borrowed. */
    char *temporary_path;     /* nullptr before creation and after the commit. */
    size_t size;              /* Bytes appended by all ranks. */
    bool is_persistent;       /* temporary_path is a checkpoint, which a failure does not remove. */
    double flush_seconds;     /* Of the latest flush. */
    struct output_lock *lock; /* On the root alone. */
};

/* Collective. Creates an empty file, and any missing parent directories. Removes the temporary
 * files of `path` that crashed jobs have left. */
bool temporary_file_create(const struct context *context, struct temporary_file *file,
                           const char *path, struct error *error);

/* Collective. Appends every rank's bytes, in rank order. */
bool temporary_file_append(struct temporary_file *file, const void *bytes, size_t size,
                           struct error *error);

/* Collective. Flushes every host's writes to disk. */
bool temporary_file_flush(struct temporary_file *file, struct error *error);

/* Collective. Flushes the file, renames it to file->path and flushes the directory. */
bool temporary_file_commit(struct temporary_file *file, struct error *error);

/* As temporary_file_commit, for a file that temporary_file_flush has flushed. */
bool temporary_file_publish(struct temporary_file *file, struct error *error);

/* Collective. Whether no other running job uses the checkpoint of file->path. If so, none can until
 * temporary_file_free. */
bool temporary_file_claim_checkpoint(const struct temporary_file *file);

/* Collective. As temporary_file_commit, but `checkpoint_path` becomes the temporary path. */
bool temporary_file_persist(struct temporary_file *file, const char *checkpoint_path,
                            struct error *error);

/* Collective. Removes the file, and continues with the existing one at `checkpoint_path`. */
void temporary_file_adopt(struct temporary_file *file, const char *checkpoint_path);

/* Local. The root removes the file unless it was committed or is persistent. */
void temporary_file_free(struct temporary_file *file);

/* Collective. Writes the root's bytes to `path` through a temporary file. */
bool temporary_file_write_atomically(const struct context *context, const char *path,
                                     const void *bytes, size_t size, struct error *error);
