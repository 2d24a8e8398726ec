/* Loads a catalogue: read, validate, join the history, sort in space, compute the environment. */
#include "galmap/halo/catalogue.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "environment.h"
#include "environment_columns.h"
#include "galmap/core/log.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/id_lookup.h"
#include "galmap/parallel/stop_monitor.h"
#include "halo_reader.h"
#include "hosts.h"
#include "load_plan.h"
#include "merger_tree/history.h"
#include "merger_tree/history_join.h"
#include "merger_tree/tree_file.h"
#include "row_selection.h"
#include "transforms.h"

constexpr int MAX_PLAUSIBLE_CORNER_COUNT = 100; /* of halos that are all in the first cell */
constexpr double MIN_RESOLVED_PARTICLE_COUNT = 20;
constexpr double MIN_PLAUSIBLE_MAX_MASS = 1e6; /* Msun; a smaller maximum implies a wrong unit */
static const char FILE_ROW_COLUMN[] = "<file row>";

/* Collective. Converts a column of doubles to int64_t if all its values are integers, since they
 * are probably ids. If a value may have been rounded, reads the column again as integers. */
static bool convert_integer_column(struct halo_source *source, struct column *column,
                                   size_t row_count, struct error *error)
{
    const double *values = column->data;
    int64_t fractional_count = 0, inexact_count = 0;
    for (size_t i = 0; i < row_count; i++) {
        fractional_count += !(values[i] == rint(values[i]) && fabs(values[i]) < 0x1p63);
        inexact_count += fabs(values[i]) >= 0x1p53;
    }
    if (comm_allreduce_sum(source->context->comm, fractional_count) > 0)
        return true;

    column->quantity.type = TYPE_INT64;
    if (comm_allreduce_sum(source->context->comm, inexact_count) == 0) {
        for (size_t i = 0; i < row_count; i++) {
            const int64_t integer = (int64_t)values[i];
            memcpy((int64_t *)column->data + i, &integer, sizeof integer);
        }
        return true;
    }
    AUTO_RELEASE(halo_reader_free)
    struct halo_reader *reader =
        halo_reader_new(source, &(struct table){.column_count = 1, .columns = column}, error);
    AUTO_CLEANUP(table_free) struct table integers = {};
    if (!reader || !halo_reader_finish(reader, &integers, error))
        return false;
    memcpy(column->data, table_get_int64s(&integers, column->quantity.name),
           row_count * sizeof(int64_t));
    return true;
}

/* Collective. Finishes and frees `reader`. The caller frees `halos`, even on failure. */
static bool finish_reading(struct halo_source *source, struct halo_reader *reader,
                           struct table *halos, struct error *error)
{
    const bool is_read = halo_reader_finish(reader, halos, error);
    halo_reader_free(reader);
    if (!is_read)
        return false;
    for (size_t i = 0; i < halos->column_count; i++)
        if (halos->columns[i].quantity.type == TYPE_DOUBLE &&
            !convert_integer_column(source, &halos->columns[i], halos->row_count, error))
            return false;
    return true;
}

static bool check_unique_ids(const struct halo_source *source, const struct table *halos,
                             struct error *error)
{
    int64_t duplicate_id;
    if (source_find_transform(source, "id") &&
        id_lookup_find_duplicate(source->context, table_get_int64s(halos, "id"), halos->row_count,
                                 &duplicate_id))
        return error_set(error,
                         "%s: halo id %" PRId64 " is repeated; ids must be unique, so check that "
                         "no row or file is listed twice",
                         source_get_path(source), duplicate_id);
    return true;
}

struct mass_range {
    double min, max; /* infinity and 0 if there are no masses */
};

/* Collective. */
static struct mass_range measure_mass_range(const struct context *context,
                                            const struct table *halos)
{
    const float *masses = table_get_floats(halos, "dm_mass");
    const size_t count = masses ? halos->row_count : 0;
    float min_mass = INFINITY, max_mass = 0;
#pragma omp parallel for simd reduction(min : min_mass) reduction(max : max_mass)                  \
    num_threads(context -> thread_count)
    for (size_t i = 0; i < count; i++) {
        min_mass = MIN(min_mass, masses[i]);
        max_mass = MAX(max_mass, masses[i]);
    }
    double maxima[] = {-min_mass, max_mass};
    comm_allreduce_max_array(context->comm, maxima, COUNT_OF(maxima));
    return (struct mass_range){-maxima[0], maxima[1]};
}

/* Rejects masses that are too small to be in Msun, if a renamed column has no unit conversion. */
static bool check_mass_unit(const struct halo_source *source, double max_mass, struct error *error)
{
    if (!(max_mass > 0 && max_mass < MIN_PLAUSIBLE_MAX_MASS))
        return true;
    const struct column_transform *transform = source_find_transform(source, "dm_mass");
    const char *name = transform->inputs[0].name;
    if (transform->factor != 1 || strcmp(name, "dm_mass") == 0)
        return true;
    return error_set(error,
                     "%s: the maximum halo mass is %g Msun; specify the unit of %s under "
                     "`columns`, as in `dm_mass: {name: %s, unit: 1e10 Msun/h}`",
                     source_get_path(source), max_mass, name, name);
}

static double compute_resolution(const struct halo_info *info, double min_mass)
{
    const double resolution =
        MIN_RESOLVED_PARTICLE_COUNT * info->particle_mass / info->h * info->dm_fraction;
    return !isnan(resolution) ? resolution : isinf(min_mass) ? NAN : min_mass;
}

/* Collective. Validates the rows that were read, and sets the catalogue's info and row count. */
static bool summarise_rows(struct halo_source *source, struct halo_catalogue *catalogue,
                           struct error *error)
{
    const struct context *context = source->context;
    const struct table *halos = &catalogue->halos;
    if (!check_unique_ids(source, halos, error))
        return false;
    const struct mass_range masses = measure_mass_range(context, halos);
    if (!check_mass_unit(source, masses.max, error))
        return false;
    source->info.resolution = compute_resolution(&source->info, masses.min);
    catalogue->info = source->info;
    catalogue->total_row_count = comm_allreduce_sum(context->comm, (int64_t)halos->row_count);

    const struct halo_info *info = &catalogue->info;
    log_info(context, "%" PRId64 " %shalos; redshift %.4g, box %g Mpc/h, h %g, dm_fraction %.4g",
             catalogue->total_row_count, info->is_synthetic ? "synthetic " : "", info->redshift,
             info->box_size, info->h, info->dm_fraction);
    if (catalogue->total_row_count == 0)
        log_warning(context, "%s has no halos", source_get_path(source));
    return true;
}

/* Collective. Reads the rows in file order, and adds the history columns. Merger trees that are
 * also the catalogue are parsed once, for both. */
static bool read_rows_with_history(struct halo_source *source, const struct load_plan *plan,
                                   struct halo_catalogue *catalogue, struct error *error)
{
    const struct string_list *names = &plan->history_columns;
    const struct halo_history_definition *definition = &catalogue->definitions.history;
    const bool is_single_pass = names->count > 0 && merger_tree_is_catalogue(source);
    AUTO_CLEANUP(table_free) struct table histories = {};
    AUTO_RELEASE(halo_reader_free)
    struct halo_reader *reader = halo_reader_new(source, &plan->read_columns, error);
    if (!reader ||
        (is_single_pass && !history_compute(source, names, definition, reader, &histories, error)))
        return false;
    if (!finish_reading(source, MOVE_POINTER(reader), &catalogue->halos, error) ||
        !summarise_rows(source, catalogue, error))
        return false;
    if (names->count == 0)
        return true;
    if (!is_single_pass && !history_compute(source, names, definition, nullptr, &histories, error))
        return false;
    return history_join_columns(source, names, &histories, &catalogue->halos, error);
}

/* Collective. Moves every column except `id`, which migration_plan has moved. */
static void migrate_columns(const struct context *context, struct migration *migration,
                            struct table *halos)
{
    for (size_t i = 0; i < halos->column_count; i++) {
        struct column *column = &halos->columns[i];
        if (strcmp(column->quantity.name, "id") != 0)
            column->data = migration_move_values(context, migration, column->data,
                                                 column_get_row_size(column));
    }
    halos->row_count = migration->destination_count;
    halos->capacity = 0;
    migration_release_scratch(migration);
}

/* In comoving Mpc/h; 0 if there are no environment columns. */
static double get_max_search_radius(const struct halo_catalogue *catalogue,
                                    const struct string_list *environment_columns)
{
    double radius = 0;
    for (size_t i = 0; i < environment_columns->count; i++) {
        const double side = environment_get_side(environment_columns->items[i],
                                                 catalogue->definitions.environment.side);
        radius = fmax(radius, environment_get_search_radius(side, catalogue->info.h));
    }
    return radius;
}

/* Collective. Decomposes the box, and moves the halos into the order of the domain. */
static bool sort_spatially(const struct context *context, struct halo_catalogue *catalogue,
                           double search_radius, struct error *error)
{
    const double start_time = clock_get_seconds();
    struct table *halos = &catalogue->halos;
    const struct domain_points points = halo_get_points(halos);
    AUTO_FREE uint32_t *cell_indices = NEW(uint32_t, points.count);
    if (!domain_decompose(context, &points, catalogue->info.box_size, search_radius, cell_indices,
                          &catalogue->domain, error))
        return false;
    int64_t *ids = table_get_int64s(halos, "id");
    catalogue->migration =
        migration_plan(context, &catalogue->domain, MOVE_POINTER(cell_indices), &ids, points.count);
    table_find_column(halos, "id")->data = ids;
    migrate_columns(context, &catalogue->migration, halos);
    if (!halo_catalogue_has_deferred_columns(catalogue))
        migration_free(&catalogue->migration);

    if (catalogue->total_row_count > MAX_PLAUSIBLE_CORNER_COUNT &&
        catalogue->domain.cell_offsets[1] == catalogue->total_row_count)
        log_warning(context,
                    "all halos lie in one corner of the box of %g Mpc/h; check `box_size` and the "
                    "unit of the positions",
                    catalogue->info.box_size);
    log_info(context, "ordered the halos on a grid of %d^3 cells in %.2f s",
             catalogue->domain.cells_per_side, clock_get_seconds() - start_time);
    return true;
}

static void update_local_rows(const struct context *context, struct halo_catalogue *catalogue)
{
    const int64_t row_count = (int64_t)catalogue->halos.row_count;
    catalogue->local_rows = (struct range){comm_exscan_sum(context->comm, row_count), row_count};
}

bool halo_catalogue_sort_rows(const struct context *context, struct halo_catalogue *catalogue,
                              struct error *error)
{
    catalogue->total_row_count =
        comm_allreduce_sum(context->comm, (int64_t)catalogue->halos.row_count);
    domain_free(&catalogue->domain);
    if (!sort_spatially(context, catalogue, 0, error))
        return false;
    update_local_rows(context, catalogue);
    return true;
}

static void record_file_order(struct table *halos)
{
    int32_t *file_rows = table_add_column(halos, &(struct quantity){FILE_ROW_COLUMN, TYPE_INT32});
    for (size_t row = 0; row < halos->row_count; row++)
        file_rows[row] = (int32_t)row;
}

void halo_catalogue_restore_file_order(const struct context *context,
                                       struct halo_catalogue *catalogue)
{
    struct table *halos = &catalogue->halos;
    const struct column *column = table_find_column(halos, FILE_ROW_COLUMN);
    if (!column)
        return;
    const int32_t *file_rows = column->data;
    size_t file_row_count = 0, count = 0;
    for (size_t row = 0; row < halos->row_count; row++)
        if (file_rows[row] >= 0)
            file_row_count = MAX(file_row_count, (size_t)file_rows[row] + 1);
    /* A file row that `select` removed keeps SIZE_MAX. */
    AUTO_FREE size_t *rows = NEW(size_t, MAX(file_row_count, halos->row_count));
    memset(rows, 0xff, file_row_count * sizeof *rows);
    for (size_t row = 0; row < halos->row_count; row++)
        if (file_rows[row] >= 0)
            rows[file_rows[row]] = row;
    for (size_t i = 0; i < file_row_count; i++)
        if (rows[i] != SIZE_MAX)
            rows[count++] = rows[i];
    for (size_t row = 0; row < halos->row_count; row++)
        if (file_rows[row] < 0)
            rows[count++] = row;
    table_remove_column(halos, FILE_ROW_COLUMN);
    table_select_rows(halos, rows, count, context->thread_count);
    domain_free(&catalogue->domain);
    catalogue->domain = (struct domain){};
}

/* The caller frees `catalogue`, even on failure. */
static bool load_columns(struct halo_source *source, const struct halo_request *request,
                         struct halo_catalogue *catalogue, struct error *error)
{
    const struct context *context = source->context;
    AUTO_CLEANUP(load_plan_free) struct load_plan plan = {};
    if (!load_plan_build(source, request, &plan, error))
        return false;
    catalogue->deferred_columns = plan.deferred_columns;
    plan.deferred_columns = (struct table){};
    if (!read_rows_with_history(source, &plan, catalogue, error) ||
        !stop_monitor_check_loading(context, 0, error))
        return false;
    if (!request->is_point_set && catalogue->total_row_count > 0 &&
        !table_find_column(&catalogue->halos, "dm_mass"))
        log_warning(context, "%s has no dm_mass; map it under `columns`", source_get_path(source));
    const bool is_sorted = (!request->is_point_set || load_plan_has_computed_columns(&plan)) &&
                           table_find_column(&catalogue->halos, "x") &&
                           !isnan(catalogue->info.box_size);
    if (is_sorted && request->records_file_order)
        record_file_order(&catalogue->halos);
    if (is_sorted &&
        !sort_spatially(context, catalogue,
                        get_max_search_radius(catalogue, &plan.environment_columns), error))
        return false;
    if (!environment_add_columns(context, catalogue, &plan.environment_columns, error))
        return false;
    if (plan.defers_hosts)
        string_list_add_all(&catalogue->deferred_host_columns, &plan.host_columns);
    else
        hosts_add_columns(context, catalogue, &plan.host_columns);
    if (!stop_monitor_check_loading(context, 0, error))
        return false;
    halo_ensure_flags(context, &catalogue->halos);
    update_local_rows(context, catalogue);
    if (!row_selection_mark(source, &plan, catalogue, error))
        return false;
    if (!request->keep_unselected_rows)
        halo_catalogue_apply_selection(context, catalogue);
    return true;
}

bool halo_catalogue_load(struct halo_source *source, const struct halo_request *request,
                         struct halo_catalogue *catalogue, struct error *error)
{
    *catalogue = (struct halo_catalogue){.definitions = request->definitions};
    if (load_columns(source, request, catalogue, error))
        return true;
    halo_catalogue_free(catalogue);
    *catalogue = (struct halo_catalogue){};
    return false;
}

static void keep_columns(struct table *halos, const struct string_list *names)
{
    for (size_t i = halos->column_count; i-- > 0;)
        if (!string_list_contains(names, halos->columns[i].quantity.name))
            table_remove_column(halos, halos->columns[i].quantity.name);
    memory_trim_heap();
}

/* Collective. Replaces the columns by the deferred host columns. */
static void load_deferred_hosts(const struct context *context, struct halo_catalogue *catalogue)
{
    const char *point_columns[] = {"id", "x", "y", "z", "dm_mass"};
    keep_columns(&catalogue->halos, &(struct string_list){COUNT_OF(point_columns), point_columns});
    hosts_add_columns(context, catalogue, &catalogue->deferred_host_columns);
    keep_columns(&catalogue->halos, &catalogue->deferred_host_columns);
    catalogue->deferred_host_columns.count = 0;
}

bool halo_catalogue_load_deferred(struct halo_source *source, struct halo_catalogue *catalogue,
                                  struct error *error)
{
    if (catalogue->deferred_host_columns.count > 0) {
        load_deferred_hosts(source->context, catalogue);
        return true;
    }
    AUTO_CLEANUP(table_free)
    struct table schema = load_plan_pop_deferred_group(&catalogue->deferred_columns);
    table_free(&catalogue->halos);
    memory_trim_heap();
    struct halo_reader *reader = halo_reader_new(source, &schema, error);
    if (!reader || !finish_reading(source, reader, &catalogue->halos, error))
        return false;
    if (catalogue->domain.cell_count > 0)
        migrate_columns(source->context, &catalogue->migration, &catalogue->halos);
    if (catalogue->is_selected)
        selection_filter_rows(&catalogue->halos, catalogue->is_selected,
                              source->context->thread_count);
    return true;
}

bool halo_catalogue_estimate_size(struct halo_source *source, const struct halo_request *request,
                                  struct halo_size_estimate *estimate, struct error *error)
{
    AUTO_CLEANUP(load_plan_free) struct load_plan plan = {};
    if (!load_plan_build(source, request, &plan, error))
        return false;
    *estimate = load_plan_estimate_size(&plan, (double)halo_source_get_row_count(source));
    return true;
}

void halo_catalogue_free(struct halo_catalogue *catalogue)
{
    table_free(&catalogue->deferred_columns);
    string_list_free(&catalogue->deferred_host_columns);
    migration_free(&catalogue->migration);
    table_free(&catalogue->halos);
    domain_free(&catalogue->domain);
    free(MOVE_POINTER(catalogue->is_selected));
}
