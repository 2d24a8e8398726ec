/* The `halos` parameter block. */
#pragma once

#include "galmap/core/params.h"

enum halo_format {
    HALO_FORMAT_SUBFIND,
    HALO_FORMAT_ROCKSTAR,
    HALO_FORMAT_CONSISTENT_TREES,
    HALO_FORMAT_COSMOSIM,
    HALO_FORMAT_TABLE,
    HALO_FORMAT_GALMAP,
};

/* An entry of `columns`. */
struct halo_column_option {
    struct string_list name; /* one file column, or the three components of a vector */
    const char *unit;
    double factor; /* NaN if not specified */
};

struct halo_options {
    struct string_list path;
    enum halo_format format;
    const char *hdu;
    struct string_list merger_trees;
    bool partial, ignores_file_units;
    double h, box_size, redshift, particle_mass, dm_fraction; /* NaN if not specified */
    int64_t snapshot; /* 0 if not specified; stages resolve it for halo_source_open */
    struct double_array scale_factors;
    struct block_list columns; /* of struct halo_column_option */
    struct block_list select;  /* of struct value_range */
};

extern const struct param_block halo_options_block;
