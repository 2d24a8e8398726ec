/* The export formats, and the output file that they share. Every function is local. */
#pragma once

#include "galmap/io/temporary_file.h"
#include "metadata.h"
#include "row_selection.h"

struct export_job {
    const struct context *context; /* Serial. */
    const char *path;
    struct table schema; /* The exported columns; borrowed. */
    int64_t row_count;
    const struct export_metadata *metadata;
    const struct row_selection *selection;
};

bool csv_write_export(const struct export_job *job, struct error *error);
bool fits_write_export(const struct export_job *job, struct error *error);
bool parquet_write_export(const struct export_job *job, struct error *error);
bool qp_write_export(const struct export_job *job, struct error *error);

/* A temporary file that many threads write. Initialise with {}. */
struct export_file {
    struct temporary_file temporary_file;
    int descriptor;
    bool is_open;
};

bool export_file_create(const struct export_job *job, struct export_file *file,
                        struct error *error);

/* Thread-safe. */
bool export_file_write_bytes(const struct export_file *file, const void *bytes, size_t size,
                             size_t offset, struct error *error);

bool export_file_commit(struct export_file *file, struct error *error);

/* Removes the file unless it was committed. */
void export_file_free(struct export_file *file);
