/* The forest file; see doc/forest-file.md. All functions are collective. */
#pragma once

#include "galmap/io/hdf5_writer.h"
#include "galmap/paint/model.h"

/* Creates the file and writes `metadata`; returns nullptr on failure. The caller writes the model
 * and any further groups, and commits and frees the writer. */
struct hdf5_writer *paint_model_create_file(const struct context *context, const char *path,
                                            const struct paint_training_metadata *metadata,
                                            struct error *error);

/* The forests may be distributed. */
void paint_model_write_file(const struct context *context, const struct paint_model *model,
                            struct hdf5_writer *writer);

/* Reads and validates a model, which the caller frees. Returns nullptr on failure. */
struct paint_model *paint_model_read_file(const struct context *context, const char *path,
                                          struct paint_training_metadata *metadata,
                                          struct error *error);
