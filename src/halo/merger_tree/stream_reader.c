/* A rank visits the trees that start after the first row of its part, up to and including the row
 * that follows the part; the root also visits the first tree. A rank therefore never reads
 * backwards, and reads past its part only to complete its last tree. */
#include "stream_reader.h"

#include <string.h>

#include "galmap/core/log.h"
#include "galmap/io/table_scan.h"
#include "galmap/parallel/comm.h"

/* Without root ids, a longer run of nodes with no root is treated as scattered trees. */
constexpr int MAX_UNLABELLED_NODE_COUNT = 1 << 20;

struct tree_stream {
    const struct context *context;
    struct node_scan scan;
    const struct merger_tree_visitor *visitor;
    bool has_root_ids;
    struct merger_tree_node *nodes; /* from the start of the incomplete tree */
    size_t node_count, node_capacity;
    int64_t first_row;    /* the scan row of nodes[0] */
    bool is_tree_local;   /* whether this rank visits the incomplete tree */
    size_t *tree_offsets; /* into `nodes` */
    struct merger_tree_validation validation;
};

static bool is_tree_start(const struct tree_stream *stream, size_t index)
{
    if (stream->has_root_ids)
        return stream->nodes[index].tree_id != stream->nodes[index - 1].tree_id;
    return stream->nodes[index].descendant == MERGER_TREE_NO_LINK;
}

static void append_nodes(struct tree_stream *stream, size_t row_count)
{
    const size_t node_count = stream->node_count + row_count;
    if (node_count > stream->node_capacity) {
        stream->node_capacity = 2 * node_count;
        RESIZE(stream->nodes, stream->node_capacity);
    }
    node_scan_build_nodes(&stream->scan, row_count, stream->nodes + stream->node_count);
    stream->node_count = node_count;
}

/* Fills stream->tree_offsets from the last `row_count` nodes, and returns their count. Stops, and
 * sets *is_finished, at a tree that starts after `last_row` or if `row_count` is 0. */
static size_t find_tree_offsets(struct tree_stream *stream, size_t row_count, int64_t last_row,
                                bool *is_finished)
{
    const size_t first_new = stream->node_count - row_count;
    AUTO_FREE bool *is_start = NEW(bool, row_count);
#pragma omp parallel for num_threads(stream->context->thread_count)
    for (size_t row = 0; row < row_count; row++)
        is_start[row] = first_new + row > 0 && is_tree_start(stream, first_new + row);

    RESIZE(stream->tree_offsets, row_count + 2);
    size_t offset_count = 0;
    if (stream->is_tree_local)
        stream->tree_offsets[offset_count++] = 0;
    *is_finished = row_count == 0;
    for (const bool *cursor = is_start;
         !*is_finished && (cursor = memchr(cursor, true, is_start + row_count - cursor));
         cursor++) {
        const size_t offset = first_new + (size_t)(cursor - is_start);
        stream->tree_offsets[offset_count++] = offset;
        *is_finished = stream->first_row + (int64_t)offset > last_row;
    }
    if (row_count == 0 && first_new > 0)
        stream->tree_offsets[offset_count++] = first_new;
    return offset_count;
}

static void discard_leading_nodes(struct tree_stream *stream, size_t count)
{
    stream->node_count -= count;
    stream->first_row += (int64_t)count;
    if (count > 0)
        memmove(stream->nodes, stream->nodes + count, stream->node_count * sizeof *stream->nodes);
}

/* Appends the last batch and visits the complete trees; `row_count` 0 completes the last tree.
 * Returns whether to continue: false after an invalid tree, or one that starts after `last_row`. */
static bool process_batch(struct tree_stream *stream, size_t row_count, int64_t last_row)
{
    append_nodes(stream, row_count);
    bool is_finished;
    const size_t offset_count = find_tree_offsets(stream, row_count, last_row, &is_finished);
    stream->is_tree_local = offset_count > 0;
    if (stream->is_tree_local)
        merger_tree_visit_groups(stream->context, stream->visitor, stream->nodes,
                                 stream->tree_offsets, offset_count - 1, false,
                                 &stream->validation);
    if (is_finished || stream->validation.status != MERGER_TREE_VALID)
        return false;

    /* Of another rank's tree, only the last node is needed, to detect the next start. */
    discard_leading_nodes(stream, stream->is_tree_local ? stream->tree_offsets[offset_count - 1]
                                                        : stream->node_count - 1);
    if (stream->node_count > MAX_UNLABELLED_NODE_COUNT && !stream->has_root_ids) {
        stream->validation.status = MERGER_TREE_DANGLING_LINK;
        return false;
    }
    return stream->is_tree_local || stream->first_row < last_row;
}

static void stream_local_trees(struct tree_stream *stream, struct halo_reader *halo_reader,
                               struct error *error)
{
    const struct context *context = stream->context;
    struct table_scan *scan = stream->scan.scan;
    struct progress progress = progress_begin(
        context, "history", "tree nodes", table_reader_get_row_count(stream->scan.files->reader));
    for (size_t row_count; (row_count = table_scan_read_batch(scan, error));) {
        if ((halo_reader && !halo_reader_append_batch(halo_reader, row_count, error)) ||
            !process_batch(stream, row_count, INT64_MAX))
            return;
        progress_update(&progress, table_scan_get_row_count(scan) * comm_get_size(context->comm));
    }
    const int64_t last_row = table_scan_get_row_count(scan);
    for (bool should_continue = last_row > 0 || stream->is_tree_local; should_continue;) {
        const size_t row_count = table_scan_read_past_end(scan, error);
        should_continue = !error->status && process_batch(stream, row_count, last_row);
    }
}

bool merger_tree_visit_streamed(const struct merger_tree_files *files,
                                const struct merger_tree_visitor *visitor,
                                struct halo_reader *halo_reader, bool *is_complete,
                                struct error *error)
{
    const struct context *context = files->source->context;
    AUTO_RELEASE(table_scan_free)
    struct table_scan *separate_scan = halo_reader ? nullptr : table_scan_new_local(files->reader);
    struct table_scan *scan = halo_reader ? halo_reader_get_scan(halo_reader) : separate_scan;
    struct tree_stream stream = {
        .context = context,
        .scan = node_scan_attach(files, scan),
        .visitor = visitor,
        .has_root_ids = files->columns[NODE_ROOT_ID].name != nullptr,
        .is_tree_local = comm_is_root(context->comm),
    };
    stream_local_trees(&stream, halo_reader, error);
    free(stream.nodes);
    free(stream.tree_offsets);

    const struct merger_tree_validation *validation = &stream.validation;
    if (validation->status == MERGER_TREE_CORRUPT && !files->source->options->partial &&
        !error->status) {
        error_set(error, "in the tree that starts here, %s", validation->error.message);
        table_scan_add_error_location(scan, stream.first_row + (int64_t)validation->first_node,
                                      error);
    }
    if (!table_scan_check_error(scan, error))
        return false;
    *is_complete = comm_allreduce_sum(context->comm, validation->status != MERGER_TREE_VALID) == 0;
    return true;
}
