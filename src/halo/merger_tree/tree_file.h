/* Merger tree files in the SubLink, Consistent Trees and CosmoSim formats. Functions are local
 * unless marked. */
#pragma once

#include "../source_internal.h"
#include "tree.h"

/* The file columns from which nodes are built. */
enum node_column {
    NODE_ID,
    NODE_DESCENDANT,
    NODE_FIRST_PROGENITOR,
    NODE_NEXT_PROGENITOR,
    NODE_ROOT_ID,
    NODE_FINDER_ID,
    NODE_TIME, /* this and the following are read as floats, the preceding as integers */
    NODE_MASS,
    NODE_VMAX,
    NODE_IS_MAIN_PROGENITOR,
    NODE_PROGENITOR_COUNT,
    NODE_IS_PHANTOM,
    NODE_COLUMN_COUNT,
};

struct merger_tree_files {
    const struct halo_source *source;
    const char *path; /* of the first file, for messages */
    struct table_reader *reader;
    bool is_sublink;
    bool is_catalogue;                             /* `reader` is that of the source */
    struct file_column columns[NODE_COLUMN_COUNT]; /* an absent column has no name */
};

/* Collective. Sets source->trees from the `merger_trees` parameter, or else from the source's files
 * if they are merger trees. Leaves it nullptr if there are none. */
bool merger_tree_open_files(struct halo_source *source, struct error *error);

/* Accepts nullptr. */
void merger_tree_close_files(struct merger_tree_files *files);

/* Whether the source's catalogue is one snapshot of its merger trees. */
static inline bool merger_tree_is_catalogue(const struct halo_source *source)
{
    return source->trees && source->trees->is_catalogue;
}

/* Returns nullptr if the history column `name` can be computed, or else the reason. */
const char *merger_tree_get_missing_reason(const struct merger_tree_files *files, const char *name);

/* Converts the batches of a table scan to nodes. */
struct node_scan {
    const struct merger_tree_files *files;
    struct table_scan *scan; /* borrowed */
    size_t scan_columns[NODE_COLUMN_COUNT];
};

/* Adds the node columns to `scan`, which is a scan of files->reader. */
struct node_scan node_scan_attach(const struct merger_tree_files *files, struct table_scan *scan);

/* Builds one node from each of the `row_count` rows of the last batch. */
void node_scan_build_nodes(const struct node_scan *scan, size_t row_count,
                           struct merger_tree_node *nodes);
