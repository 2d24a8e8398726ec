/* One thread's copy of the selected rows of one block of a snapshot. All functions are local. */
#pragma once

#include "galmap/lightcone/snapshots.h"
#include "geometry.h"

struct block_reader {
    const struct snapshot_series *series;
    enum isa isa;
    const struct snapshot *snapshot;
    const struct snapshot_block *block;

    struct table rows; /* leading columns of series->columns */
    const float *positions[3];
    struct bounding_box bounds; /* of the rows */

    int32_t *indices; /* set by block_reader_select_rows */
    struct table_cursor *cursor;
    void *buffer;
};

/* Reads the first `column_count` columns of series->columns. */
struct block_reader block_reader_create(const struct snapshot_series *series, enum isa isa,
                                        size_t column_count);
void block_reader_free(struct block_reader *reader);

/* The bounds of the block's cell, which are known without reading it. */
struct bounding_box block_get_cell_bounds(const struct snapshot *snapshot,
                                          const struct snapshot_block *block);

/* Does nothing if the block is already loaded. */
bool block_reader_load_block(struct block_reader *reader, const struct snapshot *snapshot,
                             const struct snapshot_block *block, struct error *error);

/* Returns the count of the loaded rows whose copy in `replica` is in `region`. Sets *indices to
 * their indices, which are valid until the next call, or to nullptr if they are all the rows. */
size_t block_reader_select_rows(struct block_reader *reader, const struct replica *replica,
                                const struct sky_region *region, const int32_t **indices);
