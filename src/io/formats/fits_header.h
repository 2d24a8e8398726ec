/* Selects the tables of a FITS file, and describes how their rows are stored. */
#pragma once

#include "stored_type.h"
#include "table_file.h"

struct fits_column {
    struct stored_type type;
    size_t offset; /* Bytes from the start of a row. */
};

/* One table extension. */
struct fits_extension {
    struct range rows; /* Among those of all selected extensions. */
    int64_t data_offset, row_size;
    struct fits_column *columns; /* In the order of the file's columns. */
};

struct fits_layout {
    struct fits_extension *extensions;
    size_t extension_count;
};

/* Sets the file's columns and row count. `layout` must be zeroed, and freed even on failure. */
bool fits_header_read_layout(struct table_file *file, const struct table_reader_options *options,
                             struct fits_layout *layout, struct error *error);
void fits_layout_free(struct fits_layout *layout);

/* Returns false. */
bool fits_header_set_corruption_error(const struct table_file *file, const char *cause,
                                      struct error *error);
