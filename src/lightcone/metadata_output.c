#include "plan.h"

static void *add_column(struct table *table, const char *name, size_t width)
{
    return table_add_vector_column(table, quantity_get(lightcone_quantities, name), width);
}

static void write_shells(const struct lightcone *cone, struct hdf5_writer *writer)
{
    const struct snapshot_series *series = cone->series;
    AUTO_CLEANUP(table_free) struct table table = {.row_count = series->count};
    double *redshifts = add_column(&table, "snapshot_redshift", 1);
    double *min_redshifts = add_column(&table, "min_redshift", 1);
    double *max_redshifts = add_column(&table, "max_redshift", 1);
    double *masses = add_column(&table, "complete_stellar_mass", 1);
    int64_t *counts = add_column(&table, "galaxy_count", 1);
    for (size_t i = 0; i < series->count; i++) {
        redshifts[i] = series->snapshots[i].redshift;
        min_redshifts[i] = cone->shells[i].redshift.min;
        max_redshifts[i] = cone->shells[i].redshift.max;
        masses[i] = series->snapshots[i].header.complete_stellar_mass;
        counts[i] = cone->shells[i].row_count;
    }
    hdf5_write_table(writer, "/Shells", &table);
}

static void write_replicas(const struct lightcone *cone, struct hdf5_writer *writer)
{
    AUTO_CLEANUP(table_free) struct table table = {.row_count = cone->occupied_replica_count};
    int64_t *indices = add_column(&table, "replica", 1);
    int64_t *counts = add_column(&table, "galaxy_count", 1);
    double *origins = add_column(&table, "origin", 3), *shifts = add_column(&table, "shift", 3);
    int32_t *axes = add_column(&table, "axis", 3), *signs = add_column(&table, "sign", 3);
    for (size_t i = 0; i < cone->replica_count; i++) {
        if (cone->replica_row_counts[i] == 0)
            continue;
        const struct replica *replica = &cone->replicas[i];
        *indices++ = replica->index;
        *counts++ = cone->replica_row_counts[i];
        for (const struct replica_axis *axis = replica->axes; axis < replica->axes + 3; axis++) {
            *origins++ = axis->origin;
            *shifts++ = axis->shift;
            *axes++ = axis->box_axis;
            *signs++ = axis->sign;
        }
    }
    hdf5_write_table(writer, "/Replicas", &table);
    hdf5_write_double_attribute(writer, "/Replicas", "BoxSize", cone->series->box_size);
}

void lightcone_write_metadata(const struct lightcone *cone, struct hdf5_writer *writer)
{
    lightcone_write_header(writer, &cone->header);
    hdf5_write_int64_attribute(writer, "/Header", "ReplicaCount",
                               (int64_t)cone->occupied_replica_count);
    hdf5_write_int64_attribute(writer, "/Header", "PeculiarVelocities",
                               cone->series->has_velocities);
    write_shells(cone, writer);
    write_replicas(cone, writer);
}
