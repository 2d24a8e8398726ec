#include "train_series.h"

#include "galmap/core/range.h"
#include "galmap/paint/epoch.h"
#include "galmap/parallel/id_lookup.h"

constexpr double RUN_TOLERANCE = 1e-3;           /* relative; text headers are rounded */
constexpr double MIN_REDSHIFT_SPACING = 1e-4;    /* in ln(1 + z) */
constexpr int64_t MIN_ID_STRIDE = 1000000000000; /* as in IllustrisTNG's SubhaloIDRaw */

static const char *get_path(const struct training_source *source, size_t index)
{
    return source->snapshots[index].options->path.items[0];
}

/* Compares the values that both headers state. */
static bool compare_headers(const struct training_source *source, size_t first_index, size_t index,
                            struct error *error)
{
    const struct halo_info *first = halo_source_get_info(source->snapshots[first_index].galaxies);
    const struct halo_info *info = halo_source_get_info(source->snapshots[index].galaxies);
    const struct {
        const char *name;
        double first_value, value;
    } fields[] = {
        {"box_size", first->box_size, info->box_size},
        {"h", first->h, info->h},
        {"particle_mass", first->particle_mass, info->particle_mass},
        {"Omega_m", first->omega_m, info->omega_m},
        {"Omega_b", first->omega_b, info->omega_b},
        {"dm_fraction", first->dm_fraction, info->dm_fraction},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fabs(fields[i].value / fields[i].first_value - 1) > RUN_TOLERANCE)
            return error_set(error,
                             "%s: has %s %g, but %s has %g; list only snapshots of one run in "
                             "train.halos",
                             get_path(source, index), fields[i].name, fields[i].value,
                             get_path(source, first_index), fields[i].first_value);
    return true;
}

bool training_series_check_run(const struct training_source *source, struct error *error)
{
    for (size_t index = 1; index < source->snapshot_count; index++)
        for (size_t first_index = 0; first_index < index; first_index++)
            if (!compare_headers(source, first_index, index, error))
                return false;
    return true;
}

static bool check_redshift(const struct context *context, const struct training_source *source,
                           double redshift, struct error *error)
{
    const struct paint_snapshots *earlier = &source->config.snapshots;
    const double *field = &source->snapshots[earlier->count].options->redshift;
    const char *path = get_path(source, earlier->count);
    if (isnan(redshift))
        return param_set_error(context->settings, field, error,
                               "%s states no redshift, which several snapshots need; specify it",
                               path);
    for (size_t s = 0; s < earlier->count; s++)
        if (fabs(log1p(redshift) - log1p(earlier->redshifts[s])) < MIN_REDSHIFT_SPACING)
            return param_set_error(context->settings, field, error,
                                   "%s and %s are both at redshift %g; list the files of one "
                                   "snapshot in one `path`",
                                   get_path(source, s), path, fmax(redshift, 0));
    return true;
}

static void append_shared_columns(struct table *halos, const struct table *rows)
{
    for (size_t c = halos->column_count; c-- > 0;)
        if (!table_find_column(rows, halos->columns[c].quantity.name))
            table_remove_column(halos, halos->columns[c].quantity.name);
    const size_t first_row = halos->row_count;
    table_resize(halos, first_row + rows->row_count);
    for (size_t c = 0; c < halos->column_count; c++) {
        const struct column *column = &halos->columns[c];
        const size_t size = column_get_row_size(column);
        memcpy((char *)column->data + first_row * size,
               table_find_column(rows, column->quantity.name)->data, rows->row_count * size);
    }
}

static void merge_metadata(struct paint_training_metadata *metadata,
                           const struct paint_training_metadata *other)
{
    double *min_mass = &metadata->definitions.environment.min_mass;
    *min_mass = fmax(*min_mass, other->definitions.environment.min_mass);
    metadata->redshift = fmin(metadata->redshift, other->redshift);
    metadata->resolution = fmax(metadata->resolution, other->resolution);
    metadata->is_synthetic |= other->is_synthetic;
}

bool training_series_append(const struct context *context, struct training_source *source,
                            struct table *rows, const struct paint_training_metadata *rows_metadata,
                            struct table *halos, struct paint_training_metadata *metadata,
                            struct error *error)
{
    struct paint_snapshots *snapshots = &source->config.snapshots;
    if (!check_redshift(context, source, rows_metadata->redshift, error))
        return false;
    if (halos->row_count + rows->row_count > FOREST_MAX_ROWS)
        return error_set(error,
                         "%s: brings the training halos to %zu, above the limit of %d; list fewer "
                         "snapshots, or use `select`",
                         get_path(source, snapshots->count), halos->row_count + rows->row_count,
                         FOREST_MAX_ROWS);
    paint_add_scale_factors(rows, rows_metadata->redshift);
    if (snapshots->count == 0) {
        *halos = *rows;
        *rows = (struct table){};
        *metadata = *rows_metadata;
    } else {
        append_shared_columns(halos, rows);
        merge_metadata(metadata, rows_metadata);
    }
    snapshots->redshifts[snapshots->count++] = rows_metadata->redshift;
    return true;
}

bool training_series_assign_source_ids(const struct context *context,
                                       struct training_source *source, struct table *halos,
                                       struct error *error)
{
    struct paint_snapshots *snapshots = &source->config.snapshots;
    int64_t *ids = table_get_int64s(halos, "source_id"), duplicate_id;
    if (!ids)
        ids = memcpy(table_add_column(halos, quantity_get(galaxy_quantities, "source_id")),
                     table_get_int64s(halos, "id"), halos->row_count * sizeof *ids);
    const struct context serial_context = {.thread_count = context->thread_count,
                                           .isa = context->isa};
    if (!id_lookup_find_duplicate(&serial_context, ids, halos->row_count, &duplicate_id))
        return true;
    uint64_t max_id = 0;
    for (size_t row = 0; row < halos->row_count; row++)
        max_id = MAX(max_id, (uint64_t)ids[row]);
    int64_t stride = MIN_ID_STRIDE;
    while ((uint64_t)stride <= max_id) {
        if (stride > INT64_MAX / 10 / (int64_t)snapshots->count)
            return error_set(error,
                             "%s: ids repeat between the snapshots, and are negative or too large "
                             "to combine with a snapshot index; map `id` to another column",
                             get_path(source, 0));
        stride *= 10;
    }
    snapshots->source_id_stride = stride;
    for (size_t s = 1; s < snapshots->count; s++) {
        AUTO_FREE bool *is_selected = paint_mark_snapshot_rows(halos, snapshots->redshifts[s]);
        for (size_t row = 0; row < halos->row_count; row++)
            ids[row] += is_selected[row] * (int64_t)s * stride;
    }
    return true;
}
