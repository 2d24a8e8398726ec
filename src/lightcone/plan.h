/* What the files of a light cone share. */
#pragma once

#include "galmap/lightcone/lightcone.h"
#include "geometry.h"

/* One for each snapshot. */
struct shell {
    struct value_range redshift; /* empty if the snapshot is unused */
    double box_repeats;          /* its volume over the box's */
    struct sky_region region;
    size_t replica_count;
    int32_t *replicas; /* those that may overlap it, as indices in lightcone.replicas */
    int64_t row_count;
};

/* A batch that starts within a segment repeats the selection of up to this many replicas. */
constexpr size_t SEGMENT_REPLICA_COUNT = 64;

/* The rows from one block in SEGMENT_REPLICA_COUNT consecutive replicas of its shell. */
struct segment {
    int32_t shell, block, first_replica;
    int32_t row_count; /* positive */
    int64_t first_row;
};

struct lightcone {
    const struct snapshot_series *series;
    enum isa isa;
    struct lightcone_header header;
    struct lightcone_config config;
    struct redshift_series redshift_series;
    struct shell *shells;
    size_t replica_count;
    struct replica *replicas;

    /* Set by lightcone_count_rows. */
    int64_t *replica_row_counts;
    size_t occupied_replica_count;
    size_t segment_count;
    struct segment *segments;
};
