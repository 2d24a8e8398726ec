/* The painted snapshots of one periodic box. Their rows stay in the files. */
#pragma once

#include "galmap/io/table_reader.h"
#include "galmap/lightcone/header.h"

/* Consecutive rows within one cell of a snapshot's spatial index. */
struct snapshot_block {
    int64_t first_row;
    int32_t row_count, cell;
};

constexpr int32_t MAX_BLOCK_ROW_COUNT = 1 << 15;

struct snapshot {
    const char *path;
    double redshift, box_size, particle_mass;
    struct lightcone_header header;
    struct table_reader *reader;
    struct string_list paths; /* of `reader` */
    int cells_per_side;
    size_t block_count;
    struct snapshot_block *blocks;
};

/* The cone adds this many columns, which are the first of lightcone_quantities. */
constexpr size_t LIGHTCONE_GALAXY_COLUMN_COUNT = 8;

struct snapshot_series {
    size_t count;
    struct snapshot *snapshots;     /* by ascending redshift */
    double box_size;                /* comoving Mpc/h */
    struct lightcone_header header; /* the cosmology, and whether any snapshot is synthetic */

    /* Every column that is read: x, y and z, those of the selection, then the others. No rows. */
    struct table columns;
    size_t filter_column_count;        /* the positions and those of the selection */
    struct string_list output_columns; /* those that are copied, other than `id` */
    bool has_velocities;
    const struct selection *selection;
};

/* All are borrowed. The pointers are to parsed fields, which messages name. */
struct snapshot_series_options {
    const struct string_list *paths;
    const struct string_list *columns; /* to copy; empty for all */
    const double *omega_m;             /* NaN if the files must state it */
    const struct selection *selection;
};

/* Collective. Reads the headers, and rejects snapshots of different simulations. The caller frees
 * the zeroed `series`, even on failure. */
bool snapshot_series_open(const struct context *context,
                          const struct snapshot_series_options *options,
                          struct snapshot_series *series, struct error *error);

/* Local. */
void snapshot_series_free(struct snapshot_series *series);
