#include "galmap/lightcone/snapshots.h"

#include "galmap/core/string.h"
#include "galmap/halo/catalogue_file.h"

/* Headers round their values to as few as six digits. */
constexpr double MAX_RELATIVE_DIFFERENCE = 2e-5;
constexpr double MIN_REDSHIFT_DIFFERENCE = 1e-6;
constexpr size_t MAX_CELLS_PER_SIDE = 1024;

static const char *const position_names[] = {"x", "y", "z"};
static const char *const velocity_names[] = {"vx", "vy", "vz"};

static void add_cell_blocks(struct snapshot *snapshot, size_t cell, struct range rows)
{
    const int64_t part_count = (rows.count + MAX_BLOCK_ROW_COUNT - 1) / MAX_BLOCK_ROW_COUNT;
    for (int64_t part = 0; part < part_count; part++) {
        const struct range block = range_get_part(rows.count, part, part_count);
        snapshot->blocks[snapshot->block_count++] =
            (struct snapshot_block){rows.first + block.first, (int32_t)block.count, (int32_t)cell};
    }
}

/* A file without /Cells is one cell. */
static bool read_blocks(struct hdf5_reader *reader, struct snapshot *snapshot, struct error *error)
{
    struct array_shape row_shape, grid_shape = ARRAY_SHAPE(1, 1, 1);
    const bool has_cells = hdf5_has_object(reader, "/Cells");
    if (!hdf5_read_shape(reader, "/Galaxies", "id", &row_shape, error) ||
        (has_cells && !hdf5_read_shape(reader, "/Cells", "Counts", &grid_shape, error)))
        return false;
    const int64_t row_count = (int64_t)row_shape.extents[0];
    const size_t side = MIN(grid_shape.extents[0], MAX_CELLS_PER_SIDE);
    const size_t cell_count = side * side * side;
    AUTO_FREE int64_t *counts =
        has_cells ? hdf5_read_array(reader, "/Cells", quantity_get(halo_quantities, "Counts"),
                                    ARRAY_SHAPE(side, side, side), error)
                  : memcpy(NEW(int64_t, 1), &row_count, sizeof row_count);
    if (!counts)
        return false;
    snapshot->cells_per_side = (int)side;
    snapshot->blocks = NEW(struct snapshot_block, cell_count + row_count / MAX_BLOCK_ROW_COUNT);
    int64_t first_row = 0;
    size_t cell = 0;
    for (; cell < cell_count && counts[cell] >= 0 && counts[cell] <= row_count - first_row;
         first_row += counts[cell++])
        add_cell_blocks(snapshot, cell, (struct range){first_row, counts[cell]});
    return (cell == cell_count && first_row == row_count) ||
           error_set(error,
                     "%s: /Cells/Counts does not sum to the %lld rows of /Galaxies; if you edited "
                     "the rows, delete the group /Cells",
                     snapshot->path, (long long)row_count);
}

static bool read_metadata(struct hdf5_reader *reader, struct snapshot *snapshot,
                          struct error *error)
{
    if (!lightcone_read_header(reader, &snapshot->header, error) ||
        !lightcone_read_optional_attribute(reader, "/Header", "Redshift", &snapshot->redshift,
                                           error) ||
        !lightcone_read_optional_attribute(reader, "/Header", "BoxSize", &snapshot->box_size,
                                           error) ||
        !lightcone_read_optional_attribute(reader, "/Header", "ParticleMass",
                                           &snapshot->particle_mass, error))
        return false;
    if (!(snapshot->box_size > 0 && isfinite(snapshot->box_size)))
        return error_set(error,
                         "%s: has no box size; paint it again with `box_size` in paint.halos",
                         snapshot->path);
    if (!(snapshot->redshift > -1 && isfinite(snapshot->redshift)))
        return error_set(error,
                         "%s: has no redshift; paint it again with `redshift` in paint.halos",
                         snapshot->path);
    return read_blocks(reader, snapshot, error);
}

static bool is_different(double left, double right)
{
    return fabs(left - right) > MAX_RELATIVE_DIFFERENCE * fabs(left);
}

/* Stores the value on which the snapshots that state it agree, or NaN if none does. */
static bool merge_attribute(const struct context *context,
                            const struct snapshot_series_options *options,
                            const struct snapshot_series *series, const char *label, size_t offset,
                            double *merged, struct error *error)
{
    *merged = NAN;
    const char *first_path = nullptr;
    for (size_t i = 0; i < series->count; i++) {
        const struct snapshot *snapshot = &series->snapshots[i];
        const double value = *(const double *)((const char *)snapshot + offset);
        if (is_different(*merged, value))
            return param_set_error(context->settings, options->paths, error,
                                   "%s has %s = %.7g, but %s has %.7g; list snapshots of one "
                                   "simulation",
                                   snapshot->path, label, value, first_path, *merged);
        if (isnan(*merged)) {
            *merged = value;
            first_path = snapshot->path;
        }
    }
    return true;
}

static bool merge_metadata(const struct context *context,
                           const struct snapshot_series_options *options,
                           struct snapshot_series *series, struct error *error)
{
    struct lightcone_header *header = &series->header;
    header->dm_fraction = series->snapshots[0].header.dm_fraction;
    double particle_mass;
    const struct {
        const char *label;
        size_t offset;
        double *merged;
    } attributes[] = {
        {"box size", offsetof(struct snapshot, box_size), &series->box_size},
        {"h", offsetof(struct snapshot, header.h), &header->h},
        {"Omega_m", offsetof(struct snapshot, header.omega_m), &header->omega_m},
        {"Omega_b", offsetof(struct snapshot, header.omega_b), &header->omega_b},
        {"particle mass", offsetof(struct snapshot, particle_mass), &particle_mass},
    };
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        if (!merge_attribute(context, options, series, attributes[i].label, attributes[i].offset,
                             attributes[i].merged, error))
            return false;
    for (size_t i = 0; i < series->count; i++) {
        const struct snapshot *snapshot = &series->snapshots[i];
        header->is_synthetic |= snapshot->header.is_synthetic;
        if (i > 0 && snapshot->redshift - snapshot[-1].redshift < MIN_REDSHIFT_DIFFERENCE)
            return param_set_error(context->settings, options->paths, error,
                                   "%s and %s are both at redshift %g; list each snapshot once",
                                   snapshot[-1].path, snapshot->path, snapshot->redshift);
    }
    if (is_different(header->omega_m, *options->omega_m))
        return param_set_error(context->settings, options->omega_m, error,
                               "is %g, but the catalogues state %g; remove it", *options->omega_m,
                               header->omega_m);
    if (isnan(header->omega_m))
        header->omega_m = *options->omega_m;
    if (isnan(header->omega_m))
        return param_set_error(context->settings, options->paths, error,
                               "%s has no Omega_m, which distances need; specify lightcone.omega_m",
                               series->snapshots[0].path);
    return (header->omega_m > 0 && header->omega_m <= 1) ||
           error_set(error, "%s: Omega_m is %g, but a flat cosmology needs a value in (0, 1]",
                     series->snapshots[0].path, header->omega_m);
}

/* The datasets of /Galaxies. The reader owns the strings. */
static struct string_list list_columns(const struct snapshot *snapshot)
{
    const struct string_list *paths = table_reader_get_column_names(snapshot->reader);
    struct string_list names = {};
    for (size_t i = 0; i < paths->count; i++) {
        const char *slash = strrchr(paths->items[i], '/');
        string_list_add(&names, slash ? slash + 1 : paths->items[i]);
    }
    return names;
}

/* `field` is the parameter that needs the column. */
static bool check_column(const struct context *context, const struct snapshot_series *series,
                         const char *name, const void *field, const char *remedy,
                         struct error *error)
{
    for (size_t i = 0; i < series->count; i++) {
        AUTO_CLEANUP(string_list_free)
        struct string_list names = list_columns(&series->snapshots[i]);
        if (string_list_contains(&names, name))
            continue;
        return param_set_error(context->settings, field, error, "%s has no column '%s'; %s%s",
                               series->snapshots[i].path, name, remedy ? remedy : "the nearest is ",
                               remedy ? "" : string_find_nearest(name, names.items, names.count));
    }
    return true;
}

/* Returns nullptr if the attribute is absent or unreadable. */
static char *read_column_attribute(struct hdf5_reader *reader, const char *column, const char *name)
{
    AUTO_FREE char *object = string_format("/Galaxies/%s", column);
    return hdf5_read_string_attribute(reader, object, name, &(struct error){});
}

/* Adds the column with the type, unit and description that it has in the first snapshot. */
static bool add_column(struct hdf5_reader *reader, struct snapshot_series *series, const char *name,
                       struct error *error)
{
    if (table_find_column(&series->columns, name))
        return true;
    const struct snapshot *snapshot = &series->snapshots[0];
    AUTO_FREE char *unit = read_column_attribute(reader, name, "Units");
    AUTO_FREE char *description = read_column_attribute(reader, name, "Description");
    struct quantity quantity = {name, table_reader_describe_column(snapshot->reader, name).type,
                                .description = description};
    if (quantity.type == TYPE_TEXT)
        return error_set(error,
                         "%s: the column '%s' is not numeric; list the others in lightcone.columns",
                         snapshot->path, name);
    if (unit && !unit_find_by_symbol(unit, &quantity.unit))
        quantity.unit_text = unit;
    const struct quantity *standard = quantity_find(halo_quantities, name);
    if (standard)
        quantity.type = standard->type;
    else if (quantity.type == TYPE_UINT8)
        quantity.type = TYPE_INT64;
    table_add_column(&series->columns, &quantity);
    return true;
}

/* Appends the columns that decide which rows are in the cone. */
static bool list_filter_columns(const struct context *context,
                                const struct snapshot_series_options *options,
                                const struct snapshot_series *series, struct string_list *names,
                                struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(position_names); i++) {
        string_list_add(names, position_names[i]);
        if (!check_column(context, series, position_names[i], options->paths,
                          "paint a halo catalogue that has positions", error))
            return false;
    }
    for (size_t i = 0; i < options->selection->condition_count; i++) {
        const struct selection_condition *condition = &options->selection->conditions[i];
        for (int term = 0; term < 2 && condition->columns[term]; term++) {
            const char *name = condition->columns[term];
            string_list_add(names, name);
            if (!check_column(context, series, name, condition->range,
                              quantity_find(lightcone_quantities, name)
                                  ? "`select` takes painted columns, so limit the cone with the "
                                    "keys redshift, ra and dec"
                                  : nullptr,
                              error))
                return false;
        }
    }
    return true;
}

/* `available` has the columns of any snapshot. */
static bool list_output_columns(const struct context *context,
                                const struct snapshot_series_options *options,
                                const struct string_list *available, struct snapshot_series *series,
                                struct error *error)
{
    const bool is_listed = options->columns->count > 0;
    const struct string_list *names = is_listed ? options->columns : available;
    const void *field = is_listed ? options->columns : options->paths;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        const struct quantity *own = quantity_find(lightcone_quantities, name);
        const bool is_own = own && own < lightcone_quantities + LIGHTCONE_GALAXY_COLUMN_COUNT;
        if (!strcmp(name, "id") || (is_own && is_listed))
            continue;
        if (is_own)
            return param_set_error(context->settings, field, error,
                                   "the painted column '%s' has the name of one of the cone's; "
                                   "list the others in lightcone.columns",
                                   name);
        if (!check_column(context, series, name, field,
                          is_listed ? nullptr
                                    : "another snapshot has it, so list the columns that all have "
                                      "in lightcone.columns",
                          error))
            return false;
        string_list_add(&series->output_columns, name);
    }
    return true;
}

/* `reader` is that of the first snapshot. */
static bool select_columns(const struct context *context,
                           const struct snapshot_series_options *options,
                           struct hdf5_reader *reader, struct snapshot_series *series,
                           struct error *error)
{
    AUTO_CLEANUP(string_list_free) struct string_list available = {}, names = {};
    for (size_t i = 0; i < series->count; i++) {
        AUTO_CLEANUP(string_list_free) struct string_list own = list_columns(&series->snapshots[i]);
        string_list_add_all(&available, &own);
    }
    if (!list_filter_columns(context, options, series, &names, error))
        return false;
    series->filter_column_count = names.count;
    series->has_velocities = string_list_contains(&available, velocity_names[0]);
    for (size_t i = 0; series->has_velocities && i < COUNT_OF(velocity_names); i++) {
        string_list_add(&names, velocity_names[i]);
        if (!check_column(context, series, velocity_names[i], options->paths,
                          "paint every snapshot with velocities, or none", error))
            return false;
    }
    if (!list_output_columns(context, options, &available, series, error))
        return false;
    string_list_add(&names, "id");
    string_list_add_all(&names, &series->output_columns);
    for (size_t i = 0; i < names.count; i++)
        if (!add_column(reader, series, names.items[i], error))
            return false;
    return true;
}

static int compare_redshifts(const void *left, const void *right)
{
    const double difference =
        ((const struct snapshot *)left)->redshift - ((const struct snapshot *)right)->redshift;
    return (difference > 0) - (difference < 0);
}

bool snapshot_series_open(const struct context *context,
                          const struct snapshot_series_options *options,
                          struct snapshot_series *series, struct error *error)
{
    series->selection = options->selection;
    series->count = options->paths->count;
    series->snapshots = NEW_ZEROED(struct snapshot, series->count);
    /* Opening a file verifies all its metadata, serially, so that of the lowest redshift stays
     * open. */
    AUTO_RELEASE(hdf5_reader_close) struct hdf5_reader *first_reader = nullptr;
    double min_redshift = INFINITY;
    for (size_t i = 0; i < series->count; i++) {
        struct snapshot *snapshot = &series->snapshots[i];
        snapshot->path = options->paths->items[i];
        AUTO_RELEASE(hdf5_reader_close)
        struct hdf5_reader *reader = hdf5_reader_open(
            context, snapshot->path, GALAXY_CATALOGUE_KIND, GALAXY_CATALOGUE_VERSION, error);
        if (!reader || !read_metadata(reader, snapshot, error))
            return false;
        if (snapshot->redshift < min_redshift) {
            min_redshift = snapshot->redshift;
            hdf5_reader_close(first_reader);
            first_reader = MOVE_POINTER(reader);
        }
    }
    qsort(series->snapshots, series->count, sizeof *series->snapshots, compare_redshifts);
    if (!merge_metadata(context, options, series, error))
        return false;
    static const char *const expected_names[] = {"id"};
    for (size_t i = 0; i < series->count; i++) {
        struct snapshot *snapshot = &series->snapshots[i];
        snapshot->paths = (struct string_list){1, &snapshot->path};
        snapshot->reader =
            table_reader_open(context, &snapshot->paths,
                              &(struct table_reader_options){expected_names, 1, "Galaxies"}, error);
        if (!snapshot->reader)
            return false;
    }
    return select_columns(context, options, first_reader, series, error);
}

void snapshot_series_free(struct snapshot_series *series)
{
    for (size_t i = 0; i < series->count; i++) {
        table_reader_close(series->snapshots[i].reader);
        free(series->snapshots[i].blocks);
    }
    free(series->snapshots);
    table_free(&series->columns);
    string_list_free(&series->output_columns);
}
