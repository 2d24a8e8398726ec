#include "history.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "../snapshot.h"
#include "galmap/core/log.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/id_lookup.h"
#include "partition_reader.h"
#include "stream_reader.h"

constexpr int HISTORY_BUFFER_CAPACITY = 512;

#define OFFSET(field) offsetof(struct merger_tree_history, field)
static const struct {
    struct quantity quantity;
    size_t offset;
} history_fields[] = {
    {{"id", TYPE_INT64, UNIT_NONE, ""}, OFFSET(id)},
    {{"finder_id", TYPE_INT64, UNIT_NONE, ""}, OFFSET(finder_id)},
    {{"dm_mass", TYPE_FLOAT, UNIT_MSUN, ""}, OFFSET(mass)},
    {{"mergers", TYPE_FLOAT, UNIT_NONE, ""}, OFFSET(merger_count)},
    {{"major_mergers", TYPE_FLOAT, UNIT_NONE, ""}, OFFSET(major_merger_count)},
    {{"last_major_ratio", TYPE_FLOAT, UNIT_NONE, ""}, OFFSET(last_major_ratio)},
    {{"peak_mass", TYPE_FLOAT, UNIT_MSUN, ""}, OFFSET(peak_mass)},
    {{"peak_vmax", TYPE_FLOAT, UNIT_KM_PER_S, ""}, OFFSET(peak_vmax)},
    {{"formation_scale", TYPE_FLOAT, UNIT_NONE, ""}, OFFSET(formation_time)},
};
#undef OFFSET

struct node_counts {
    int64_t node_count, root_count;
    int64_t progenitor_count; /* the sum of the counts stored in the nodes */
};

/* The state of one thread. */
struct history_workspace {
    struct merger_tree tree;
    struct node_counts counts;
    size_t buffered_count;
    struct merger_tree_history buffer[HISTORY_BUFFER_CAPACITY];
};

struct history_collector {
    const struct halo_history_definition *definition;
    int workspace_count;
    struct history_workspace *workspaces;
    struct snapshot_choice snapshot;
    struct table histories;                         /* of the nodes at snapshot.selected_time */
    size_t field_offsets[COUNT_OF(history_fields)]; /* for each column of `histories` */
};

static void free_workspaces(struct history_collector *collector)
{
    for (int i = 0; i < collector->workspace_count; i++)
        merger_tree_free(&collector->workspaces[i].tree);
    free(MOVE_POINTER(collector->workspaces));
    collector->workspace_count = 0;
}

static void free_collector(struct history_collector *collector)
{
    free_workspaces(collector);
    table_free(&collector->histories);
}

static void add_history_column(struct history_collector *collector, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(history_fields); i++)
        if (strcmp(history_fields[i].quantity.name, name) == 0) {
            collector->field_offsets[collector->histories.column_count] = history_fields[i].offset;
            table_add_column(&collector->histories, &history_fields[i].quantity);
        }
}

/* Moves the buffered histories of the selected snapshot to the table. Not thread-safe. */
static void flush_histories(struct history_collector *collector,
                            struct history_workspace *workspace)
{
    struct table *table = &collector->histories;
    for (size_t i = 0; i < workspace->buffered_count; i++) {
        const struct merger_tree_history *history = &workspace->buffer[i];
        if (snapshot_update_choice(&collector->snapshot, history->time))
            table_resize(table, 0);
        if (history->time != collector->snapshot.selected_time)
            continue;
        const size_t row = table->row_count;
        table_resize(table, row + 1);
        for (size_t column = 0; column < table->column_count; column++) {
            const size_t size = column_get_row_size(&table->columns[column]);
            copy_value((char *)table->columns[column].data + row * size,
                       (const char *)history + collector->field_offsets[column], size);
        }
    }
    workspace->buffered_count = 0;
}

/* The visitor: computes the histories of the nodes at the best snapshot among `nodes`. */
static enum merger_tree_status collect_histories(void *data, int thread,
                                                 const struct merger_tree_node *nodes,
                                                 size_t node_count, bool allow_dangling_links,
                                                 struct error *error)
{
    struct history_collector *collector = data;
    struct history_workspace *workspace = &collector->workspaces[thread];
    const enum merger_tree_status status =
        merger_tree_link(&workspace->tree, nodes, node_count, allow_dangling_links, error);
    if (status != MERGER_TREE_VALID)
        return status;

    struct snapshot_choice snapshot = {collector->snapshot.requested_time, NAN};
    snapshot_update_choice_strided(&snapshot, &nodes->time, node_count, sizeof *nodes);
    workspace->counts.node_count += (int64_t)node_count;
    for (size_t i = 0; i < node_count; i++) {
        workspace->counts.root_count += nodes[i].descendant == MERGER_TREE_NO_LINK;
        workspace->counts.progenitor_count += nodes[i].progenitor_count;
    }
    for (size_t i = 0; i < node_count; i++) {
        if (nodes[i].time != snapshot.selected_time)
            continue;
        workspace->buffer[workspace->buffered_count++] =
            merger_tree_compute_history(&workspace->tree, i, collector->definition);
        if (workspace->buffered_count == HISTORY_BUFFER_CAPACITY) {
#pragma omp critical(flush_histories)
            flush_histories(collector, workspace);
        }
    }
    return MERGER_TREE_VALID;
}

static void reset_collector(struct history_collector *collector)
{
    for (int i = 0; i < collector->workspace_count; i++) {
        collector->workspaces[i].buffered_count = 0;
        collector->workspaces[i].counts = (struct node_counts){};
    }
    collector->snapshot.selected_time = NAN;
    table_resize(&collector->histories, 0);
}

/* Collective. Streams the trees if the rows of each are consecutive, and else partitions them. */
static bool visit_all_trees(const struct merger_tree_files *files,
                            struct history_collector *collector, struct halo_reader *halo_reader,
                            struct error *error)
{
    const struct merger_tree_visitor visitor = {collect_histories, collector};
    bool is_complete;
    if (!merger_tree_visit_streamed(files, &visitor, halo_reader, &is_complete, error))
        return false;
    if (is_complete)
        return true;
    log_info(files->source->context, "some trees are incomplete or not in consecutive rows, so the "
                                     "nodes are sorted by tree first");
    reset_collector(collector);
    return merger_tree_visit_partitioned(files, &visitor, error);
}

/* Collective. Flushes and frees the workspaces, and returns the counts of all ranks. */
static struct node_counts finish_collection(const struct context *context,
                                            struct history_collector *collector)
{
    int64_t totals[3] = {};
    for (int i = 0; i < collector->workspace_count; i++) {
        struct history_workspace *workspace = &collector->workspaces[i];
        totals[0] += workspace->counts.node_count;
        totals[1] += workspace->counts.root_count;
        totals[2] += workspace->counts.progenitor_count;
        flush_histories(collector, workspace);
    }
    free_workspaces(collector);
    comm_allreduce_sum_array(context->comm, totals, COUNT_OF(totals));
    return (struct node_counts){totals[0], totals[1], totals[2]};
}

/* Detects a file that is truncated between two lines, whose remaining links are valid. */
static bool check_node_counts(const struct halo_source *source, struct node_counts counts,
                              struct error *error)
{
    if (counts.root_count < source->header_tree_count && !source->options->partial)
        return error_set(error,
                         "%s: the header counts %" PRId64 " trees, but there are only %" PRId64
                         "; download the files again, or set `partial: true` to accept a subset",
                         source->trees->path, source->header_tree_count, counts.root_count);
    const int64_t missing_count = counts.progenitor_count - (counts.node_count - counts.root_count);
    if (missing_count > 0)
        log_warning(source->context,
                    "%s: the nodes count %" PRId64 " more progenitors than the files contain; "
                    "mergers are missing, unless a mass cut below `history.min_mass` removed them",
                    source->trees->path, missing_count);
    return true;
}

/* Converts `formation_scale`, if present, from SubLink snapshot numbers to scale factors. */
static bool convert_formation_times(const struct halo_source *source, double last_snapshot,
                                    struct table *histories, struct error *error)
{
    const struct double_array *scale_factors = &source->options->scale_factors;
    float *times = table_get_floats(histories, "formation_scale");
    if (!times)
        return true;
    if (last_snapshot >= (double)scale_factors->count)
        return param_set_error(source->context->settings, scale_factors, error,
                               "has %zu values, but the trees reach snapshot %g; specify %g "
                               "values, starting at snapshot 0",
                               scale_factors->count, last_snapshot, last_snapshot + 1);
    for (size_t i = 0; i < histories->row_count; i++)
        times[i] = (float)scale_factors->items[(size_t)fmaxf(times[i], 0)];
    return true;
}

/* Collective. Keeps the histories of the best snapshot of all ranks, and validates that choice. */
static bool resolve_snapshot(const struct halo_source *source, struct history_collector *collector,
                             struct error *error)
{
    struct snapshot_choice *snapshot = &collector->snapshot;
    if (!snapshot_reduce_choice(source->context, snapshot))
        table_resize(&collector->histories, 0);
    if (!source->trees->is_sublink)
        return snapshot_check_scale_factor(snapshot, source->trees->path, error);
    if (fabs(snapshot->selected_time - snapshot->requested_time) > 0)
        return error_set(error,
                         "%s: the trees have no halos at the catalogue's snapshot, number %g; the "
                         "nearest is %g; set `snapshot` to use it",
                         source->trees->path, snapshot->requested_time, snapshot->selected_time);
    return convert_formation_times(source, snapshot->selected_time, &collector->histories, error);
}

/* The catalogue's time coordinate in the trees; NaN if it is unknown. */
static double get_catalogue_time(const struct halo_source *source)
{
    if (!source->trees->is_sublink)
        return 1 / (1 + source->info.redshift);
    return source->snapshot >= 0 ? (double)source->snapshot : NAN;
}

bool history_compute(const struct halo_source *source, const struct string_list *names,
                     const struct halo_history_definition *definition,
                     struct halo_reader *halo_reader, struct table *histories, struct error *error)
{
    const struct context *context = source->context;
    const struct merger_tree_files *files = source->trees;
    if (isnan(source->info.h))
        return error_set(
            error, "%s: the masses in the trees are in Msun/h; specify `h` in the `halos` block",
            files->path);
    const double start_time = clock_get_seconds();
    AUTO_CLEANUP(free_collector)
    struct history_collector collector = {
        .definition = definition,
        .workspace_count = context->thread_count,
        .workspaces = NEW_ZEROED(struct history_workspace, context->thread_count),
        .snapshot = {get_catalogue_time(source), NAN},
    };
    add_history_column(&collector, "id");
    add_history_column(&collector, "dm_mass");
    if (files->columns[NODE_FINDER_ID].name)
        add_history_column(&collector, "finder_id");
    for (size_t i = 0; i < names->count; i++)
        add_history_column(&collector, names->items[i]);

    if (!visit_all_trees(files, &collector, halo_reader, error))
        return false;
    const struct node_counts counts = finish_collection(context, &collector);
    if (!check_node_counts(source, counts, error) || !resolve_snapshot(source, &collector, error))
        return false;
    int64_t duplicate_id;
    if (id_lookup_find_duplicate(context, table_get_int64s(&collector.histories, "id"),
                                 collector.histories.row_count, &duplicate_id))
        return error_set(error,
                         "%s: node id %" PRId64
                         " is repeated; check that no tree or file is listed twice",
                         files->path, duplicate_id);

    *histories = collector.histories;
    collector.histories = (struct table){};
    memory_trim_heap();
    log_info(context, "walked %" PRId64 " tree nodes in %.2f s", counts.node_count,
             clock_get_seconds() - start_time);
    return true;
}
