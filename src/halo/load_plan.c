#include "load_plan.h"

#include <math.h>
#include <string.h>

#include "environment_columns.h"
#include "galmap/core/log.h"
#include "merger_tree/tree_file.h"
#include "transforms.h"

constexpr int SCRATCH_ROW_BYTES = 24;   /* per halo, during a join or a migration */
constexpr int MAX_GROUP_ROW_BYTES = 72; /* of the columns loaded together, if some are deferred */

/* `default_type` applies to a user-defined column. */
static void add_read_column(struct load_plan *plan, const char *name, enum value_type default_type)
{
    const struct quantity quantity = halo_get_column_quantity(name, default_type);
    if (!table_find_column(&plan->read_columns, name))
        table_add_column(&plan->read_columns, &quantity);
}

/* Checks that the column `name` can be computed from the other halos. */
static bool check_neighbours(const struct halo_source *source, const char *name,
                             struct error *error)
{
    if (!source_find_transform(source, "x") || isnan(source->info.box_size / source->info.h))
        return error_set(error,
                         "%s: the stored %s has another definition, and there are no positions to "
                         "recompute it from",
                         source_get_path(source), name);
    if (source->info.is_subset)
        return error_set(error,
                         "%s: has only the rows of a `select` block, so %s cannot be computed "
                         "with a new definition; rerun `features` with that definition",
                         source_get_path(source), name);
    return true;
}

static bool add_environment_column(struct load_plan *plan, const struct halo_source *source,
                                   const char *name,
                                   const struct halo_environment_definition *definition,
                                   struct error *error)
{
    const double side = environment_get_side(name, definition->side);
    const double box_size = source->info.box_size / source->info.h;
    if (side >= box_size)
        return error_set(error,
                         "%s: a cube of side %g Mpc does not fit in the box of %g Mpc; choose a "
                         "smaller side for %s",
                         source_get_path(source), side, box_size, name);
    if (source->is_incomplete && plan->environment_columns.count == 0)
        log_warning(source->context, "the catalogue is partial, so the environment inputs omit the "
                                     "neighbours in the missing chunks");
    string_list_add(&plan->environment_columns, name);
    return true;
}

static bool add_history_column(struct load_plan *plan, const struct halo_source *source,
                               const char *name, const struct halo_history_definition *definition,
                               struct error *error)
{
    const struct halo_history_definition *stored = &source->stored_definitions.history;
    if (!source->trees)
        return error_set(error,
                         "%s: the stored history has major_ratio %g, min_mass %g and dm_fraction "
                         "%g, but %g, %g and %g are required; specify `merger_trees`, or rerun "
                         "`features` with these values",
                         source_get_path(source), stored->major_ratio, stored->min_mass,
                         source->applied_dm_fraction, definition->major_ratio, definition->min_mass,
                         source->info.dm_fraction);
    string_list_add(&plan->history_columns, name);
    return true;
}

/* `copied_type` applies to a user-defined column that is copied from the files. */
static bool add_column(struct load_plan *plan, struct halo_source *source, const char *name,
                       const struct halo_definitions *definitions, enum value_type copied_type,
                       struct error *error)
{
    const char *reason = halo_source_get_missing_reason(source, name);
    if (reason)
        return error_set(error, "%s: cannot supply %s: %s", source_get_path(source), name, reason);
    const enum halo_column_kind kind = halo_get_column_kind(name);
    if (source_is_column_stored(source, name, definitions)) {
        const bool is_copied = kind == HALO_COLUMN_INTRINSIC &&
                               source_find_transform(source, name)->kind == TRANSFORM_SCALE;
        add_read_column(plan, name, is_copied ? copied_type : TYPE_FLOAT);
        return true;
    }
    if ((kind == HALO_COLUMN_ENVIRONMENT || kind == HALO_COLUMN_HOST) &&
        !check_neighbours(source, name, error))
        return false;
    if (kind == HALO_COLUMN_HOST) {
        string_list_add(&plan->host_columns, name);
        return true;
    }
    if (kind == HALO_COLUMN_ENVIRONMENT)
        return add_environment_column(plan, source, name, &definitions->environment, error);
    return kind == HALO_COLUMN_INTRINSIC ||
           add_history_column(plan, source, name, &definitions->history, error);
}

static bool has_history_column(const struct table *schema)
{
    for (size_t i = 0; i < schema->column_count; i++) {
        const enum halo_column_kind kind = halo_get_column_kind(schema->columns[i].quantity.name);
        if (kind == HALO_COLUMN_MERGERS || kind == HALO_COLUMN_MAIN_BRANCH)
            return true;
    }
    return false;
}

static size_t get_row_bytes(const struct table *schema)
{
    size_t byte_count = 0;
    for (size_t i = 0; i < schema->column_count; i++)
        byte_count += column_get_row_size(&schema->columns[i]);
    return byte_count;
}

static size_t get_host_row_bytes(const struct load_plan *plan)
{
    return sizeof(float) *
           (plan->host_columns.count + string_list_contains(&plan->host_columns, "host_id"));
}

/* The row size of the columns that are not deferred, including `flags`. */
static size_t get_initial_row_bytes(const struct load_plan *plan)
{
    return get_row_bytes(&plan->read_columns) +
           (table_find_column(&plan->read_columns, "flags") ? 0 : sizeof(uint32_t)) +
           sizeof(float) * (plan->history_columns.count + plan->environment_columns.count) +
           (plan->defers_hosts ? 0 : get_host_row_bytes(plan));
}

static void move_schema_column(struct table *destination, struct table *source, size_t index)
{
    table_add_column(destination, &source->columns[index].quantity);
    table_remove_column(source, source->columns[index].quantity.name);
}

/* Defers the columns that neither the history nor the environment nor `select` needs. */
static void defer_columns(struct load_plan *plan)
{
    const char *names[] = {"id", "flags", "x", "y", "z", "dm_mass", "vmax"};
    const struct string_list required = {COUNT_OF(names), names};
    for (size_t i = plan->read_columns.column_count; i-- > 0;)
        if (!string_list_contains(&required, plan->read_columns.columns[i].quantity.name) &&
            !string_list_contains(&plan->selection.column_names,
                                  plan->read_columns.columns[i].quantity.name))
            move_schema_column(&plan->deferred_columns, &plan->read_columns, i);
}

/* Adds the conditions of `select`, and the columns that they test, after the requested ones. */
static bool add_selection_columns(struct load_plan *plan, struct halo_source *source,
                                  const struct halo_request *request,
                                  const struct block_list *select, struct error *error)
{
    const struct settings *settings = source->context->settings;
    if (!selection_add_conditions(&plan->selection, settings, select, error))
        return false;
    for (size_t i = 0; i < plan->selection.column_names.count; i++) {
        const char *name = plan->selection.column_names.items[i];
        const char *reason = halo_source_get_missing_reason(source, name);
        if (reason)
            return param_set_error(settings, select, error, "%s cannot provide %s: %s",
                                   source_get_path(source), name, reason);
        if (table_find_column(&plan->read_columns, name) ||
            string_list_contains(&request->columns, name) ||
            string_list_contains(&request->carried_columns, name))
            continue;
        if (strcmp(name, "flags") != 0)
            string_list_add(&plan->selection_only_columns, name);
        if (!add_column(plan, source, name, &request->definitions, TYPE_DOUBLE, error))
            return false;
    }
    return true;
}

bool load_plan_has_computed_columns(const struct load_plan *plan)
{
    return plan->history_columns.count + plan->environment_columns.count +
               plan->host_columns.count >
           0;
}

bool load_plan_build(struct halo_source *source, const struct halo_request *request,
                     struct load_plan *plan, struct error *error)
{
    static const char *const basic_columns[] = {"x", "y", "z", "dm_mass"};
    add_read_column(plan, "id", TYPE_INT64);
    for (size_t i = 0; i < COUNT_OF(basic_columns); i++)
        if (source_find_transform(source, basic_columns[i]))
            add_read_column(plan, basic_columns[i], TYPE_FLOAT);

    const struct string_list *columns = &request->columns, *carried = &request->carried_columns;
    for (size_t i = 0; i < carried->count; i++)
        if (strchr(carried->items[i], '/'))
            return error_set(error,
                             "the column '%s' cannot be stored under a name with a slash; rename "
                             "it under `columns`",
                             carried->items[i]);
    for (size_t i = 0; i < columns->count; i++)
        if (!add_column(plan, source, columns->items[i], &request->definitions, TYPE_FLOAT, error))
            return false;
    for (size_t i = 0; i < carried->count; i++)
        if (!add_column(plan, source, carried->items[i], &request->definitions, TYPE_DOUBLE, error))
            return false;
    if (!add_selection_columns(plan, source, request, &source->options->select, error) ||
        (request->further_select &&
         !add_selection_columns(plan, source, request, request->further_select, error)))
        return false;

    /* The stored flags mark the halos whose stored history is a placeholder. */
    if (has_history_column(&plan->read_columns) && source_find_transform(source, "flags"))
        add_read_column(plan, "flags", TYPE_UINT32);
    /* Hosts need the rows that `select` removes. */
    plan->defers_hosts = request->allow_deferred_columns && plan->selection.condition_count == 0;
    if (request->allow_deferred_columns && get_initial_row_bytes(plan) > MAX_GROUP_ROW_BYTES &&
        !merger_tree_is_catalogue(source))
        defer_columns(plan);
    return true;
}

void load_plan_free(struct load_plan *plan)
{
    table_free(&plan->read_columns);
    table_free(&plan->deferred_columns);
    selection_free(&plan->selection);
    string_list_free(&plan->selection_only_columns);
    string_list_free(&plan->history_columns);
    string_list_free(&plan->host_columns);
    string_list_free(&plan->environment_columns);
}

struct halo_size_estimate load_plan_estimate_size(const struct load_plan *plan, double row_count)
{
    const double initial_bytes = (double)get_initial_row_bytes(plan);
    const double deferred_bytes = (double)(get_row_bytes(&plan->deferred_columns) +
                                           (plan->defers_hosts ? get_host_row_bytes(plan) : 0));
    const double group_bytes = fmax(initial_bytes, fmin(deferred_bytes, MAX_GROUP_ROW_BYTES));
    return (struct halo_size_estimate){
        .column_bytes = row_count * (initial_bytes + deferred_bytes),
        .peak_bytes = row_count * (group_bytes + SCRATCH_ROW_BYTES),
    };
}

struct table load_plan_pop_deferred_group(struct table *deferred_columns)
{
    struct table schema = {};
    while (deferred_columns->column_count > 0 &&
           get_row_bytes(&schema) + sizeof(double) < MAX_GROUP_ROW_BYTES)
        move_schema_column(&schema, deferred_columns, deferred_columns->column_count - 1);
    return schema;
}
