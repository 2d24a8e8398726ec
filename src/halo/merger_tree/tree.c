#include "tree.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "galmap/core/hash_partition.h"
#include "galmap/core/memory.h"

constexpr int NO_NODE = -1;
constexpr int MAX_NODE_COUNT = 1 << 30;

void merger_tree_free(struct merger_tree *tree)
{
    free(tree->id_hash_table);
    free(tree->main_progenitor);
    free(tree->first_secondary);
    free(tree->next_secondary);
    free(tree->main_branch);
    *tree = (struct merger_tree){};
}

static void reset_tree(struct merger_tree *tree, const struct merger_tree_node *nodes,
                       size_t node_count)
{
    const size_t slot_count = hash_get_table_size(node_count);
    if (slot_count > tree->slot_capacity) {
        merger_tree_free(tree);
        tree->slot_capacity = slot_count;
        tree->id_hash_table = NEW(int32_t, slot_count);
        tree->main_progenitor = NEW(int32_t, slot_count / 2);
        tree->first_secondary = NEW(int32_t, slot_count / 2);
        tree->next_secondary = NEW(int32_t, slot_count / 2);
        tree->main_branch = NEW(int32_t, slot_count / 2);
    }
    tree->nodes = nodes;
    tree->slot_count = slot_count;
    memset(tree->id_hash_table, NO_NODE, slot_count * sizeof(int32_t));
    memset(tree->main_progenitor, NO_NODE, node_count * sizeof(int32_t));
    memset(tree->first_secondary, NO_NODE, node_count * sizeof(int32_t));
}

/* The slot with the node index of `id`, or the empty slot in which to insert it. */
static int32_t *find_slot(const struct merger_tree *tree, int64_t id)
{
    const size_t mask = tree->slot_count - 1;
    size_t slot = hash_id(id) & mask;
    while (tree->id_hash_table[slot] != NO_NODE && tree->nodes[tree->id_hash_table[slot]].id != id)
        slot = (slot + 1) & mask;
    return &tree->id_hash_table[slot];
}

/* The index of the node `target_id` if it has the tree_id of `node`, and else NO_NODE. */
static int32_t resolve_link(const struct merger_tree *tree, const struct merger_tree_node *node,
                            int64_t target_id)
{
    const int32_t index = target_id == MERGER_TREE_NO_LINK ? NO_NODE : *find_slot(tree, target_id);
    return index != NO_NODE && tree->nodes[index].tree_id == node->tree_id ? index : NO_NODE;
}

static bool index_nodes(struct merger_tree *tree, size_t node_count, struct error *error)
{
    for (size_t index = 0; index < node_count; index++) {
        const struct merger_tree_node *node = &tree->nodes[index];
        int32_t *slot = find_slot(tree, node->id);
        if (*slot != NO_NODE)
            return error_set(error, "node id %" PRId64 " is repeated", node->id);
        if (!(node->mass >= 0 && isfinite(node->mass) && isfinite(node->time)))
            return error_set(error,
                             "node %" PRId64 " has a mass of %g at time %g; both must be finite, "
                             "and the mass non-negative",
                             node->id, node->mass, node->time);
        *slot = (int32_t)index;
    }
    return true;
}

/* Whether `a` precedes `b` as the main progenitor of `descendant`: the one marked in the file, else
 * the more massive, else the one with the smaller id. */
static bool has_priority(const struct merger_tree_node *a, const struct merger_tree_node *b,
                         const struct merger_tree_node *descendant)
{
    const bool is_a_marked = a->is_main_progenitor || a->id == descendant->first_progenitor;
    const bool is_b_marked = b->is_main_progenitor || b->id == descendant->first_progenitor;
    if (is_a_marked != is_b_marked)
        return is_a_marked;
    return a->mass != b->mass ? a->mass > b->mass : a->id < b->id;
}

static void add_progenitor(struct merger_tree *tree, int32_t progenitor, int32_t descendant)
{
    const struct merger_tree_node *nodes = tree->nodes;
    const int32_t current_main = tree->main_progenitor[descendant];
    int32_t secondary = progenitor;
    if (current_main == NO_NODE ||
        has_priority(&nodes[progenitor], &nodes[current_main], &nodes[descendant])) {
        tree->main_progenitor[descendant] = progenitor;
        secondary = current_main;
    }
    if (secondary != NO_NODE) {
        tree->next_secondary[secondary] = tree->first_secondary[descendant];
        tree->first_secondary[descendant] = secondary;
    }
}

static enum merger_tree_status report_dangling_link(const struct merger_tree_node *node,
                                                    const char *link_name, int64_t target_id,
                                                    struct error *error)
{
    error_set(error,
              "node %" PRId64 " has a dangling link: its %s %" PRId64 " is not in its tree; "
              "set `partial: true` to accept incomplete trees",
              node->id, link_name, target_id);
    return MERGER_TREE_DANGLING_LINK;
}

/* Checks that the target of a progenitor link has the descendant `expected_descendant`. */
static enum merger_tree_status check_progenitor_link(const struct merger_tree *tree,
                                                     const struct merger_tree_node *node,
                                                     const char *link_name, int64_t target_id,
                                                     int64_t expected_descendant,
                                                     bool allow_dangling_links, struct error *error)
{
    if (target_id == MERGER_TREE_NO_LINK)
        return MERGER_TREE_VALID;
    const int32_t target = resolve_link(tree, node, target_id);
    if (target == NO_NODE)
        return allow_dangling_links ? MERGER_TREE_VALID
                                    : report_dangling_link(node, link_name, target_id, error);
    if (tree->nodes[target].descendant == expected_descendant)
        return MERGER_TREE_VALID;
    error_set(error,
              "the links disagree or form a cycle: the %s of node %" PRId64 " is %" PRId64
              ", whose descendant is %" PRId64 " instead of %" PRId64,
              link_name, node->id, target_id, tree->nodes[target].descendant, expected_descendant);
    return MERGER_TREE_CORRUPT;
}

/* Checks that SubLink's progenitor list of node `index` terminates and has every progenitor. */
static bool check_progenitor_list(const struct merger_tree *tree, int32_t index,
                                  bool allow_dangling_links, struct error *error)
{
    const struct merger_tree_node *node = &tree->nodes[index];
    size_t progenitor_count = tree->main_progenitor[index] != NO_NODE;
    for (int32_t i = tree->first_secondary[index]; i != NO_NODE; i = tree->next_secondary[i])
        progenitor_count++;

    size_t list_length = 0;
    int32_t progenitor = resolve_link(tree, node, node->first_progenitor);
    for (; progenitor != NO_NODE && list_length <= progenitor_count; list_length++)
        progenitor =
            resolve_link(tree, &tree->nodes[progenitor], tree->nodes[progenitor].next_progenitor);
    if (list_length > progenitor_count)
        return error_set(error, "the progenitors of node %" PRId64 " form a cycle", node->id);
    if (list_length < progenitor_count && !allow_dangling_links)
        return error_set(error,
                         "the links disagree: %zu nodes have the descendant %" PRId64
                         ", but its progenitor list has %zu",
                         progenitor_count, node->id, list_length);
    return true;
}

static enum merger_tree_status link_node(struct merger_tree *tree, int32_t index,
                                         bool allow_dangling_links, struct error *error)
{
    const struct merger_tree_node *node = &tree->nodes[index];
    enum merger_tree_status status =
        check_progenitor_link(tree, node, "first progenitor", node->first_progenitor, node->id,
                              allow_dangling_links, error);
    if (status == MERGER_TREE_VALID)
        status = check_progenitor_link(tree, node, "next progenitor", node->next_progenitor,
                                       node->descendant, allow_dangling_links, error);
    if (status != MERGER_TREE_VALID || node->descendant == MERGER_TREE_NO_LINK)
        return status;

    const int32_t descendant = resolve_link(tree, node, node->descendant);
    if (descendant == NO_NODE)
        return allow_dangling_links
                   ? MERGER_TREE_VALID
                   : report_dangling_link(node, "descendant", node->descendant, error);

    /* Every cycle has a link along which the time does not increase. */
    if (tree->nodes[descendant].time <= node->time) {
        error_set(error,
                  "the links form a cycle or go back in time: node %" PRId64
                  " at time %g has the descendant %" PRId64 " at time %g",
                  node->id, node->time, node->descendant, tree->nodes[descendant].time);
        return MERGER_TREE_CORRUPT;
    }
    add_progenitor(tree, index, descendant);
    return MERGER_TREE_VALID;
}

enum merger_tree_status merger_tree_link(struct merger_tree *tree,
                                         const struct merger_tree_node *nodes, size_t node_count,
                                         bool allow_dangling_links, struct error *error)
{
    if (node_count > MAX_NODE_COUNT) {
        error_set(error, "a tree has %zu nodes; the limit is %d", node_count, MAX_NODE_COUNT);
        return MERGER_TREE_CORRUPT;
    }
    reset_tree(tree, nodes, node_count);
    if (!index_nodes(tree, node_count, error))
        return MERGER_TREE_CORRUPT;
    for (int32_t index = 0; index < (int32_t)node_count; index++) {
        const enum merger_tree_status status = link_node(tree, index, allow_dangling_links, error);
        if (status != MERGER_TREE_VALID)
            return status;
    }
    for (int32_t index = 0; index < (int32_t)node_count; index++)
        if (nodes[index].first_progenitor != MERGER_TREE_NO_LINK &&
            !check_progenitor_list(tree, index, allow_dangling_links, error))
            return MERGER_TREE_CORRUPT;
    return MERGER_TREE_VALID;
}

/* The most massive node on the main branch that ends in node `index`; the latest one in a tie. */
static const struct merger_tree_node *find_peak_node(const struct merger_tree *tree, int32_t index)
{
    const struct merger_tree_node *peak = &tree->nodes[index];
    for (; index != NO_NODE; index = tree->main_progenitor[index])
        if (tree->nodes[index].mass > peak->mass)
            peak = &tree->nodes[index];
    return peak;
}

/* The mass of the node on tree->main_branch that is nearest to `time`; the later one in a tie. */
static double find_main_branch_mass(const struct merger_tree *tree, size_t branch_length,
                                    float time)
{
    size_t low = 0, high = branch_length - 1;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        if (tree->nodes[tree->main_branch[middle]].time > time)
            low = middle;
        else
            high = middle;
    }
    const struct merger_tree_node *later = &tree->nodes[tree->main_branch[low]];
    const struct merger_tree_node *earlier = &tree->nodes[tree->main_branch[high]];
    return later->time - time <= time - earlier->time ? later->mass : earlier->mass;
}

/* A merger's mass ratio is evaluated at the time of the secondary branch's peak mass. */
static void count_mergers(const struct merger_tree *tree, size_t branch_length,
                          const struct halo_history_definition *definition,
                          struct merger_tree_history *history)
{
    float last_major_time = -INFINITY;
    for (size_t step = 0; step < branch_length; step++) {
        for (int32_t index = tree->first_secondary[tree->main_branch[step]]; index != NO_NODE;
             index = tree->next_secondary[index]) {
            const struct merger_tree_node *peak = find_peak_node(tree, index);
            if (peak->mass < (float)definition->min_mass)
                continue;
            history->merger_count++;

            const double primary_mass = find_main_branch_mass(tree, branch_length, peak->time);
            const double ratio = fmin(peak->mass, primary_mass) / fmax(peak->mass, primary_mass);
            if (!(ratio > definition->major_ratio))
                continue;
            history->major_merger_count++;
            if (peak->time > last_major_time ||
                (peak->time == last_major_time && ratio > history->last_major_ratio)) {
                last_major_time = peak->time;
                history->last_major_ratio = (float)ratio;
            }
        }
    }
}

struct merger_tree_history
merger_tree_compute_history(struct merger_tree *tree, size_t node_index,
                            const struct halo_history_definition *definition)
{
    const struct merger_tree_node *node = &tree->nodes[node_index];
    struct merger_tree_history history = {
        .id = node->id, .finder_id = node->finder_id, .time = node->time, .mass = node->mass};

    size_t branch_length = 0;
    for (int32_t i = (int32_t)node_index; i != NO_NODE; i = tree->main_progenitor[i]) {
        tree->main_branch[branch_length++] = i;
        if (tree->nodes[i].mass > history.peak_mass)
            history.peak_mass = tree->nodes[i].mass;
        if (tree->nodes[i].vmax > history.peak_vmax)
            history.peak_vmax = tree->nodes[i].vmax;
    }

    size_t formation_step = branch_length - 1;
    while (tree->nodes[tree->main_branch[formation_step]].mass < 0.5f * history.peak_mass)
        formation_step--;
    history.formation_time = tree->nodes[tree->main_branch[formation_step]].time;

    count_mergers(tree, branch_length, definition, &history);
    return history;
}
