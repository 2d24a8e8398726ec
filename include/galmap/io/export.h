/* Copies one group of an HDF5 output to the format of another program. */
#pragma once

#include <stdint.h>

#include "galmap/core/arrays.h"
#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/core/selection.h"

enum export_format {
    EXPORT_FORMAT_CSV,
    EXPORT_FORMAT_FITS,
    EXPORT_FORMAT_PARQUET,
    EXPORT_FORMAT_QP,
};

/* The column that qp's distributions come from. */
constexpr char EXPORT_PDF_COLUMN[] = "redshift_probability";

/* False for Parquet in a build without Apache Arrow. */
bool export_is_format_available(enum export_format format);

struct export_config {
    const char *input_path;
    const char *group;               /* nullptr for the file's main table. */
    struct string_list column_names; /* Empty for all columns. */
    int64_t slice;                   /* An index into a leading axis such as redshift, or -1. */
    /* A row is kept if each of these columns is within its interval. */
    struct string_list region_names;
    const struct value_range *region_intervals;
    double fraction; /* The probability of keeping a row. */
    uint64_t seed;
    const char *output_path;
    enum export_format format;
};

/* Collective. The root's threads do all the work. */
bool export_write_table(const struct context *context, const struct export_config *config,
                        struct error *error);
