#include "point_tree.h"

#include <math.h>

#include "galmap/core/counting_sort.h"
#include "galmap/core/range.h"

constexpr size_t MIN_POINTS_PER_TASK = 1 << 14;

size_t point_partition(struct clustering_point *points, size_t count, int axis, double pivot)
{
    size_t below_count = 0;
    for (size_t i = 0; i < count; i++) {
        const bool is_below = points[i].position[axis] < pivot;
        const struct clustering_point point = points[i];
        points[i] = points[below_count];
        points[below_count] = point;
        below_count += is_below;
    }
    return below_count;
}

/* The median of three pseudo-random points, so that no input order is a slow case. */
static double choose_pivot(const struct clustering_point *points, size_t count, int axis)
{
    double values[3];
    uint64_t state = count;
    for (int i = 0; i < 3; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        values[i] = points[(state >> 32) * count >> 32].position[axis];
    }
    const double low = MIN(values[0], values[1]), high = MAX(values[0], values[1]);
    return MAX(low, MIN(high, values[2]));
}

void point_select_nth(struct clustering_point *points, size_t count, size_t index, int axis)
{
    while (count > 1) {
        const double pivot = choose_pivot(points, count, axis);
        size_t below_count = point_partition(points, count, axis, pivot);
        if (below_count == 0) { /* the pivot is the minimum: separate the points equal to it */
            below_count = point_partition(points, count, axis, nextafter(pivot, INFINITY));
            if (index < below_count)
                return;
        }
        if (index < below_count) {
            count = below_count;
        } else {
            points += below_count;
            count -= below_count;
            index -= below_count;
        }
    }
}

int point_compute_bounds(const struct clustering_point *points, size_t count, double depth_scale,
                         struct pair_node *node)
{
    double min[3] = {INFINITY, INFINITY, INFINITY}, max[3] = {-INFINITY, -INFINITY, -INFINITY};
    for (size_t i = 0; i < count; i++)
        for (int axis = 0; axis < 3; axis++) {
            min[axis] = MIN(min[axis], points[i].position[axis]);
            max[axis] = MAX(max[axis], points[i].position[axis]);
        }
    for (int axis = 0; axis < 3; axis++) {
        node->min[axis] = min[axis];
        node->max[axis] = max[axis];
    }
    const int axis = max[1] - min[1] > max[0] - min[0];
    return depth_scale * (max[2] - min[2]) > max[axis] - min[axis] ? 2 : axis;
}

static int32_t get_leaf_count(size_t point_count)
{
    return (int32_t)((point_count + PAIR_LEAF_SIZE - 1) / PAIR_LEAF_SIZE);
}

/* Every leaf but the last is full. */
static void build_node(struct pair_node *node, struct pair_leaf *leaves, int32_t first_leaf,
                       struct clustering_point *points, size_t count, double depth_scale)
{
    *node = (struct pair_node){.first_leaf = first_leaf,
                               .leaf_count = get_leaf_count(count),
                               .point_count = (int64_t)count};
    const int split_axis = point_compute_bounds(points, count, depth_scale, node);
    if (node->leaf_count == 1) {
        for (int axis = 0; axis < 3; axis++)
            for (size_t i = 0; i < PAIR_LEAF_SIZE; i++)
                leaves[first_leaf].position[axis][i] = i < count ? points[i].position[axis] : NAN;
        return;
    }
    const int32_t left_leaf_count = node->leaf_count / 2;
    const size_t left_count = (size_t)left_leaf_count * PAIR_LEAF_SIZE;
    point_select_nth(points, count, left_count, split_axis);
    if (left_count < MIN_POINTS_PER_TASK) {
        build_node(node + 1, leaves, first_leaf, points, left_count, depth_scale);
    } else {
#pragma omp task
        build_node(node + 1, leaves, first_leaf, points, left_count, depth_scale);
    }
    build_node(node + 2 * (size_t)left_leaf_count, leaves, first_leaf + left_leaf_count,
               points + left_count, count - left_count, depth_scale);
}

/* Frees `set`, and returns its points sorted by region. */
static struct clustering_point *sort_by_region(struct point_set *set, int region_count,
                                               size_t *region_offsets, int part_count)
{
    AUTO_FREE size_t *cursors = NEW_ZEROED(size_t, (size_t)part_count * region_count);
#pragma omp parallel for num_threads(part_count)
    for (int part = 0; part < part_count; part++) {
        const struct range range = range_get_part((int64_t)set->count, part, part_count);
        for (int64_t i = range.first; i < range.first + range.count; i++)
            cursors[part * region_count + set->points[i].region]++;
    }
    compute_bucket_offsets(cursors, part_count, region_count, region_offsets);
    struct clustering_point *sorted = NEW(struct clustering_point, set->count);
#pragma omp parallel for num_threads(part_count)
    for (int part = 0; part < part_count; part++) {
        const struct range range = range_get_part((int64_t)set->count, part, part_count);
        for (int64_t i = range.first; i < range.first + range.count; i++)
            sorted[cursors[part * region_count + set->points[i].region]++] = set->points[i];
    }
    point_set_free(set);
    return sorted;
}

struct point_tree point_tree_build(const struct context *context, struct point_set *set,
                                   int region_count, double depth_scale)
{
    AUTO_FREE size_t *offsets = NEW(size_t, region_count + 1);
    AUTO_FREE struct clustering_point *points =
        sort_by_region(set, region_count, offsets, context->thread_count);
    size_t leaf_count = 0;
    for (int region = 0; region < region_count; region++)
        leaf_count += (size_t)get_leaf_count(offsets[region + 1] - offsets[region]);
    const struct point_tree tree = {
        .region_count = region_count,
        .roots = NEW_ZEROED(const struct pair_node *, region_count),
        .leaf_count = leaf_count,
        .nodes = NEW(struct pair_node, 2 * leaf_count),
        .leaves = NEW(struct pair_leaf, leaf_count),
    };
#pragma omp parallel num_threads(context->thread_count)
#pragma omp single
    for (int32_t region = 0, first_leaf = 0; region < region_count; region++) {
        const size_t count = offsets[region + 1] - offsets[region];
        if (count == 0)
            continue;
        struct pair_node *root = &tree.nodes[2 * (size_t)first_leaf];
        tree.roots[region] = root;
#pragma omp task
        build_node(root, tree.leaves, first_leaf, points + offsets[region], count, depth_scale);
        first_leaf += get_leaf_count(count);
    }
    return tree;
}

void point_tree_free(struct point_tree *tree)
{
    free(tree->roots);
    free(tree->nodes);
    free(tree->leaves);
    *tree = (struct point_tree){};
}
