/* Three fields of the hash of tree_id select a tree's rank, its spill file on that rank, and its
 * group within that file. */
#include "partition_reader.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "../source_file.h"
#include "galmap/core/hash_partition.h"
#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "galmap/core/temporary_files.h"
#include "galmap/io/table_scan.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/id_lookup.h"
#include "galmap/parallel/table_exchange.h"

constexpr int NODES_PER_SPILL_FILE = 1 << 18;
constexpr int MAX_SPILL_FILE_COUNT = 512;
constexpr int NODES_PER_GROUP = 1024; /* so that linking a group stays in cache */

struct spill_files {
    const char *directory;
    size_t count;
    FILE *streams[MAX_SPILL_FILE_COUNT]; /* nullptr if closed */
};

static const char *get_spill_directory(const struct context *context)
{
    const char *directory =
        context->temporary_files ? context->temporary_files->scratch_directory : nullptr;
    return directory && *directory ? directory : "/tmp";
}

static bool set_spill_error(const char *directory, struct error *error)
{
    return error_set_system(error,
                            "cannot sort the merger trees in %s: %s; set TMPDIR to a writable "
                            "directory with enough free space",
                            directory, strerror(errno));
}

/* The file is unlinked at once, so that it is removed however the process ends. */
static FILE *open_spill_file(const char *directory, struct error *error)
{
    AUTO_FREE char *path = string_format("%s/galmap-trees-XXXXXX", directory);
    const int descriptor = mkstemp(path);
    FILE *stream = descriptor < 0 ? nullptr : fdopen(descriptor, "w+b");
    if (!stream)
        set_spill_error(directory, error);
    if (descriptor >= 0)
        unlink(path);
    if (descriptor >= 0 && !stream)
        close(descriptor);
    return stream;
}

static void close_spill_files(struct spill_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        if (files->streams[i])
            fclose(files->streams[i]);
}

static struct keyed_records key_nodes_by_tree(const struct merger_tree_node *nodes, size_t count)
{
    return (struct keyed_records){nodes, count, sizeof *nodes,
                                  offsetof(struct merger_tree_node, tree_id)};
}

/* Returns a copy of the nodes, sorted into buckets of complete trees, and fills `offsets`. */
static struct merger_tree_node *partition_nodes(const struct merger_tree_node *nodes,
                                                size_t node_count, enum hash_field field,
                                                size_t bucket_count, size_t *offsets)
{
    return hash_partition_records(key_nodes_by_tree(nodes, node_count), field, bucket_count,
                                  offsets, 1);
}

/* Collective. Takes ownership of `nodes`, and returns the nodes of this rank's trees. */
static struct merger_tree_node *distribute_nodes(const struct context *context,
                                                 struct merger_tree_node *nodes, size_t *node_count)
{
    if (comm_get_size(context->comm) == 1)
        return nodes;
    AUTO_FREE struct merger_tree_node *sent = nodes;
    return exchange_records_by_key(context, key_nodes_by_tree(sent, *node_count), node_count);
}

static bool spill_nodes(const struct merger_tree_node *nodes, size_t node_count,
                        const struct spill_files *files, struct error *error)
{
    size_t offsets[MAX_SPILL_FILE_COUNT + 1];
    AUTO_FREE struct merger_tree_node *sorted =
        partition_nodes(nodes, node_count, HASH_FIELD_MIDDLE, files->count, offsets);
    for (size_t i = 0; i < files->count; i++) {
        const size_t count = offsets[i + 1] - offsets[i];
        if (fwrite(sorted + offsets[i], sizeof *sorted, count, files->streams[i]) != count)
            return set_spill_error(files->directory, error);
    }
    return true;
}

/* Collective. Returns the global row of each local node's descendant, or ID_ABSENT. Returns nullptr
 * on failure. */
static int64_t *find_descendant_rows(const struct merger_tree_files *files, int64_t *node_count,
                                     struct error *error)
{
    static const enum node_column columns[] = {NODE_ID, NODE_DESCENDANT};
    AUTO_CLEANUP(table_free) struct table links = {};
    struct table_scan *scan = table_scan_new_local(files->reader);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        const struct file_column column = files->columns[columns[i]];
        table_scan_add_column(scan, source_make_request(column, TYPE_INT64));
        table_add_column(&links, &(struct quantity){column.name, TYPE_INT64});
    }
    for (size_t row_count; (row_count = table_scan_read_batch(scan, error));) {
        const size_t first_row = links.row_count;
        table_resize(&links, first_row + row_count);
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            memcpy((int64_t *)links.columns[i].data + first_row, table_scan_get_values(scan, i),
                   row_count * sizeof(int64_t));
    }
    const bool is_read = table_scan_check_error(scan, error);
    table_scan_free(scan);
    if (!is_read)
        return nullptr;
    *node_count = (int64_t)links.row_count;
    return id_lookup_find_rows(files->source->context, links.columns[1].data, links.row_count,
                               links.columns[0].data, links.row_count);
}

/* Collective. Returns a tree id for each local node, for files without root ids, by pointer
 * jumping: a root gets a negative label, and every other node replaces its link by its target's
 * link until that is a label. Returns nullptr on failure. */
static int64_t *compute_tree_ids(const struct merger_tree_files *files, struct error *error)
{
    const struct context *context = files->source->context;
    int64_t node_count;
    int64_t *links = find_descendant_rows(files, &node_count, error);
    if (!links)
        return nullptr;
    const int64_t first_row = comm_exscan_sum(context->comm, node_count);
    for (int64_t i = 0; i < node_count; i++)
        links[i] = links[i] == ID_ABSENT ? -1 - (first_row + i) : links[i];

    const struct column column = {{"link", TYPE_INT64}, 1, links};
    int64_t unlabelled_count = -1, previous_count;
    do {
        id_lookup_fetch_values(context, links, links, node_count, &column, node_count);
        previous_count = unlabelled_count;
        int64_t local_count = 0;
        for (int64_t i = 0; i < node_count; i++)
            local_count += links[i] >= 0;
        unlabelled_count = comm_allreduce_sum(context->comm, local_count);
    } while (unlabelled_count != 0 && unlabelled_count != previous_count);

    /* The remaining nodes lead to cycles. They form tree 0, which merger_tree_link rejects. */
    for (int64_t i = 0; i < node_count; i++)
        links[i] = MIN(links[i], 0);
    return links;
}

/* Collective. */
static bool fill_spill_files(const struct merger_tree_files *files,
                             const struct spill_files *spill_files, struct error *error)
{
    const struct context *context = files->source->context;
    const bool has_root_ids = files->columns[NODE_ROOT_ID].name != nullptr;
    AUTO_FREE int64_t *tree_ids = has_root_ids ? nullptr : compute_tree_ids(files, error);
    if (!has_root_ids && !tree_ids)
        return false;
    struct progress progress =
        progress_begin(context, "sorting", "tree nodes", table_reader_get_row_count(files->reader));
    AUTO_RELEASE(table_scan_free) struct table_scan *scan = table_scan_new_local(files->reader);
    const struct node_scan node_scan = node_scan_attach(files, scan);
    for (;;) {
        const int64_t first_row = table_scan_get_row_count(scan);
        size_t node_count = table_scan_read_batch(scan, error);
        /* This also reports a failure of spill_nodes in the previous iteration. */
        if (!table_scan_check_error(scan, error))
            return false;
        if (comm_allreduce_sum(context->comm, (int64_t)node_count) == 0)
            return true;
        struct merger_tree_node *nodes = NEW(struct merger_tree_node, node_count);
        node_scan_build_nodes(&node_scan, node_count, nodes);
        for (size_t i = 0; tree_ids && i < node_count; i++)
            nodes[i].tree_id = tree_ids[first_row + i];

        nodes = distribute_nodes(context, nodes, &node_count);
        spill_nodes(nodes, node_count, spill_files, error);
        free(nodes);
        progress_update(&progress, first_row * comm_get_size(context->comm));
    }
}

static bool visit_spill_file(const struct merger_tree_files *files, FILE *stream,
                             const struct merger_tree_visitor *visitor, struct error *error)
{
    const struct context *context = files->source->context;
    const size_t node_count = (size_t)MAX(ftello(stream), 0) / sizeof(struct merger_tree_node);
    AUTO_FREE struct merger_tree_node *nodes = NEW(struct merger_tree_node, node_count);
    if (fseeko(stream, 0, SEEK_SET) != 0 ||
        fread(nodes, sizeof *nodes, node_count, stream) != node_count)
        return set_spill_error(get_spill_directory(context), error);

    const size_t group_count = node_count / NODES_PER_GROUP + 1;
    AUTO_FREE size_t *offsets = NEW(size_t, group_count + 1);
    AUTO_FREE struct merger_tree_node *sorted =
        partition_nodes(nodes, node_count, HASH_FIELD_LOW, group_count, offsets);
    free(MOVE_POINTER(nodes));
    struct merger_tree_validation validation = {};
    merger_tree_visit_groups(context, visitor, sorted, offsets, group_count,
                             files->source->options->partial, &validation);
    if (validation.status != MERGER_TREE_VALID)
        return error_set(error, "%s: %s", files->path, validation.error.message);
    return true;
}

bool merger_tree_visit_partitioned(const struct merger_tree_files *files,
                                   const struct merger_tree_visitor *visitor, struct error *error)
{
    const struct comm *comm = files->source->context->comm;
    const int64_t nodes_per_rank = table_reader_get_row_count(files->reader) / comm_get_size(comm);
    AUTO_CLEANUP(close_spill_files)
    struct spill_files spill_files = {
        .directory = get_spill_directory(files->source->context),
        .count = MIN(nodes_per_rank / NODES_PER_SPILL_FILE + 1, MAX_SPILL_FILE_COUNT)};
    for (size_t i = 0; i < spill_files.count; i++)
        spill_files.streams[i] = open_spill_file(spill_files.directory, error);
    if (!comm_check_error(comm, error) || !fill_spill_files(files, &spill_files, error))
        return false;

    for (size_t i = 0; i < spill_files.count && !error->status; i++) {
        visit_spill_file(files, spill_files.streams[i], visitor, error);
        fclose(MOVE_POINTER(spill_files.streams[i]));
    }
    return comm_check_error(comm, error);
}
