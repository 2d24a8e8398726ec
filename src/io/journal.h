/* The undo journal of a checkpoint, "PATH.checkpoint.journal": a copy of all of the file's bytes
 * outside its table. HDF5 changes metadata in place, so a crash meanwhile could corrupt the file.
 */
#pragma once

#include "galmap/io/hdf5_writer.h"
#include "galmap/io/temporary_file.h"

/* Local. The caller frees the result. */
char *journal_get_path(const char *checkpoint_path);

/* The rest are collective, and durable when they return. */

/* The writer's file is a checkpoint, and is closed. */
bool journal_write(const struct hdf5_writer *writer, struct error *error);

/* Both succeed if there is no journal. journal_roll_back also removes it. */
bool journal_remove(const struct context *context, const char *checkpoint_path,
                    struct error *error);
bool journal_roll_back(const struct context *context, const char *checkpoint_path,
                       struct error *error);

/* Call it when file->path is complete and durable. Removes its checkpoint and that one's journal,
 * unless they are of a running job or have another fingerprint. */
bool journal_remove_obsolete_checkpoint(const struct temporary_file *file, struct error *error);
