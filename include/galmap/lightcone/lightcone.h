/* A light cone: copies of a periodic box around an observer, with each snapshot in its own shell.
 *
 * Its rows are ordered by snapshot, block of the snapshot's file, replica and row. A block is thus
 * read once for all of its copies, and neither the snapshots nor the cone need fit in memory.
 * lightcone_count_rows finds where the rows of each block start, so that lightcone_batch_source can
 * produce any range of rows. */
#pragma once

#include "galmap/core/batch.h"
#include "galmap/lightcone/snapshots.h"

struct lightcone_config {
    struct value_range redshift, ra, dec; /* as in struct lightcone_header */
    double observer[3];                   /* comoving Mpc/h */
    bool randomises_replicas;
    uint64_t seed;
};

constexpr size_t LIGHTCONE_MAX_REPLICA_COUNT = 10'000'000;

struct lightcone;

/* Local. Finds the shells and the replicas. Borrows `series`. Returns nullptr if the cone has more
 * than LIGHTCONE_MAX_REPLICA_COUNT replicas. */
struct lightcone *lightcone_new(const struct context *context, const struct snapshot_series *series,
                                const struct lightcone_config *config);

/* Local. */
void lightcone_free(struct lightcone *cone);
DEFINE_AUTO_RELEASE(struct lightcone, lightcone_free);

struct lightcone_estimate {
    double row_count; /* for uniform snapshots, without `select` */
    double plan_bytes;
};

/* Local. Reads no rows. */
struct lightcone_estimate lightcone_estimate_size(const struct lightcone *cone);

/* Collective. Reads the positions in the cells that overlap the cone, and stores its row count.
 * Everything below needs this first. */
bool lightcone_count_rows(const struct context *context, struct lightcone *cone, int64_t *row_count,
                          struct error *error);

/* Local. Logs the shells, and how often the box repeats. */
void lightcone_log_summary(const struct context *context, const struct lightcone *cone);

/* Collective. Writes the header, /Shells and /Replicas. */
void lightcone_write_metadata(const struct lightcone *cone, struct hdf5_writer *writer);

/* The executor's schemas. `source_columns` borrows its names from `outputs`. */
struct lightcone_schemas {
    struct table inputs, outputs;
    struct string_list source_columns;
};

/* Local. */
struct lightcone_schemas lightcone_schemas_create(const struct snapshot_series *series);
void lightcone_schemas_free(struct lightcone_schemas *schemas);

/* The source and the model are both a struct lightcone. */
extern const struct batch_source lightcone_batch_source;
extern const struct batch_operator lightcone_batch_operator;
