/* Merger trees in memory: linking and validating the nodes, and traversing main branches. All
 * functions are local, and their results do not depend on the order of the nodes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/core/error.h"
#include "galmap/halo/definitions.h"

constexpr int64_t MERGER_TREE_NO_LINK = -1;

/* A halo at one snapshot, in the same terms for every format. Links are node ids. */
struct merger_tree_node {
    int64_t tree_id; /* equal for all nodes of a tree */
    int64_t id;
    int64_t descendant;
    int64_t first_progenitor, next_progenitor; /* SubLink only; else MERGER_TREE_NO_LINK */
    int64_t finder_id; /* the id in its snapshot's catalogue, or MERGER_TREE_NO_LINK */
    float time;        /* a scale factor or a snapshot number */
    float mass;        /* as dm_mass, in Msun */
    float vmax;        /* km/s */
    uint32_t is_main_progenitor : 1; /* as marked in the file */
    uint32_t progenitor_count : 31;  /* as stored in the file, or 0 */
};

/* The history of one node, from the main branch that ends in it. */
struct merger_tree_history {
    int64_t id;
    int64_t finder_id;
    float time;
    float mass;
    float merger_count;
    float major_merger_count;
    float last_major_ratio;
    float peak_mass;
    float peak_vmax;
    float formation_time; /* when the branch first reached half of peak_mass */
};

/* The links between nodes, as node indices. Initialise with {}. The arrays are reused by each
 * merger_tree_link, and grow as needed. */
struct merger_tree {
    const struct merger_tree_node *nodes; /* borrowed */
    int32_t *id_hash_table;
    size_t slot_count, slot_capacity;
    int32_t *main_progenitor;
    int32_t *first_secondary, *next_secondary; /* a linked list of the other progenitors */
    int32_t *main_branch;                      /* scratch: from late to early */
};

enum merger_tree_status {
    MERGER_TREE_VALID,
    MERGER_TREE_DANGLING_LINK, /* the target of a link is not among the nodes */
    MERGER_TREE_CORRUPT,       /* a cycle, a duplicate id, an invalid value or inconsistent links */
};

/* Links `node_count` nodes, which may form several trees. With `allow_dangling_links`, such links
 * are ignored. Sets `error` unless the result is MERGER_TREE_VALID. */
enum merger_tree_status merger_tree_link(struct merger_tree *tree,
                                         const struct merger_tree_node *nodes, size_t node_count,
                                         bool allow_dangling_links, struct error *error);

/* The history of node `node_index` of a valid tree. */
struct merger_tree_history
merger_tree_compute_history(struct merger_tree *tree, size_t node_index,
                            const struct halo_history_definition *definition);

void merger_tree_free(struct merger_tree *tree);
