/* A dual-tree traversal. Bounding boxes limit the edges that two nodes can straddle, and each pair
 * of points is compared with those edges only.
 *
 * Slot e sums the pairs from edge e - 1 to edge e, so the pairs below edge e are added to slot e
 * and subtracted from slot e + 1. The first and last slots are not bins. */
#include "galmap/kernels/spatial/pair_counts.h"

#include <float.h>
#include <math.h>

#include "galmap/kernels/spatial/pair_bounds.h"
#include "simd/simd_double.h"

constexpr int MAX_EDGES_PER_PASS = 4;

/* Rounds values in [0, 1] to multiples of PAIR_MOMENT_UNIT. */
static inline vlong convert_to_fixed_point(vdouble values)
{
    const vdouble offset = vdouble_splat(0x1p52 * PAIR_MOMENT_UNIT);
    return (vlong)(values + offset) - (vlong)offset;
}

struct slot {
    vlong moments[PAIR_MAX_MOMENT_COUNT];
};

struct traversal {
    const struct pair_binning *binning;
    const struct pair_leaf *first_leaves, *second_leaves;
    double shift[3]; /* added to the first tree's positions */
    int shift_order; /* the sign of the first non-zero shift, or 0 */
    struct slot *slots;
};

/* The pairs of two nodes lie in the slots from `first` to `last`. */
struct slot_range {
    int first, last;
    bool needs_depth_test;
};

/* Narrows `range` to the nodes. Returns false if none of their pairs can be in a bin. */
static inline bool narrow_slot_range(const struct traversal *traversal, const struct pair_node *a,
                                     const struct pair_node *b, struct slot_range *range)
{
    const struct pair_binning *binning = traversal->binning;
    struct pair_bounds bounds;
    if (!pair_compute_bounds(binning, binning->metric, a, b, traversal->shift, &bounds))
        return false;
    range->needs_depth_test = bounds.needs_depth_test;
    const double *edges = binning->squared_edges;
    while (edges[range->first] <= bounds.min_square)
        range->first++;
    while (range->last > range->first && edges[range->last - 1] > bounds.max_square)
        range->last--;
    return true;
}

/* Two leaves, of which the first is shifted. */
struct leaf_pair {
    struct pair_leaf queries;
    double min_squares[PAIR_LEAF_SIZE]; /* from each query to the candidates' bounding box */
    const struct pair_leaf *candidates;
};

INLINE void prepare_queries(const struct traversal *traversal, const struct pair_node *a,
                            const struct pair_node *b, int axis_count, struct leaf_pair *pair)
{
    const struct pair_leaf *leaf = &traversal->first_leaves[a->first_leaf];
    pair->candidates = &traversal->second_leaves[b->first_leaf];
    for (int i = 0; i < PAIR_LEAF_SIZE; i += DOUBLE_LANE_COUNT) {
        vdouble square = {};
#pragma GCC unroll 3
        for (int axis = 0; axis < 3; axis++) {
            const vdouble x = vdouble_load(&leaf->position[axis][i]) + traversal->shift[axis];
            memcpy(&pair->queries.position[axis][i], &x, sizeof x);
            const vdouble gap = vdouble_max(b->min[axis] - x, x - b->max[axis]);
            if (axis < axis_count)
                square = vdouble_add_square(vdouble_max((vdouble){}, gap), square);
        }
        square *= 1 - PAIR_BOUND_MARGIN;
        memcpy(&pair->min_squares[i], &square, sizeof square);
    }
}

/* Bit i is set if query i may have a candidate below `squared_edge`. */
static inline uint64_t find_active_queries(const struct leaf_pair *pair, double squared_edge)
{
    uint64_t mask = 0;
#pragma GCC unroll 16
    for (int i = 0; i < PAIR_LEAF_SIZE; i += DOUBLE_LANE_COUNT)
        mask |= vdouble_compare_lt(vdouble_load(&pair->min_squares[i]), vdouble_splat(squared_edge))
                << i;
    return mask;
}

/* Adds the pairs of one query to below[e], for each of the `edge_count` edges. */
INLINE void compare_query(const struct leaf_pair *pair, int query, enum pair_metric metric,
                          bool needs_depth_test, double max_depth, const vdouble *edges,
                          int edge_count, struct slot *below)
{
    const struct pair_leaf *queries = &pair->queries, *candidates = pair->candidates;
    const double x = queries->position[0][query], y = queries->position[1][query];
    const double z = queries->position[2][query];
#pragma GCC unroll 8
    for (int i = 0; i < PAIR_LEAF_SIZE; i += DOUBLE_LANE_COUNT) {
        const vdouble dx = x - vdouble_load(&candidates->position[0][i]);
        const vdouble dy = y - vdouble_load(&candidates->position[1][i]);
        const vdouble dz = z - vdouble_load(&candidates->position[2][i]);
        vdouble square = vdouble_add_square(dy, dx * dx);
        if (metric != PAIR_METRIC_PROJECTED)
            square = vdouble_add_square(dz, square);
        else if (needs_depth_test) /* all bits set is a NaN, which is below no edge */
            square = (vdouble)((vlong)square | ((vdouble)((vlong)dz & INT64_MAX) >= max_depth));
        vlong mu2 = {}, mu4 = {};
        if (metric == PAIR_METRIC_MOMENTS) {
            const vdouble ratio = dz * dz / vdouble_max(square, vdouble_splat(DBL_MIN));
            mu2 = convert_to_fixed_point(ratio);
            mu4 = convert_to_fixed_point(ratio * ratio);
        }
#pragma GCC unroll 8
        for (int e = 0; e < edge_count; e++) {
            const vlong is_below = square < edges[e];
            below[e].moments[0] -= is_below;
            if (metric == PAIR_METRIC_MOMENTS) {
                below[e].moments[1] += is_below & mu2;
                below[e].moments[2] += is_below & mu4;
            }
        }
    }
}

/* Compares the pairs with the `edge_count` edges that end before `end_edge`. */
INLINE void compare_edges(const struct traversal *traversal, const struct leaf_pair *pair,
                          enum pair_metric metric, struct slot_range range, int end_edge,
                          int edge_count)
{
    const struct pair_binning *binning = traversal->binning;
    const int first_edge = end_edge - edge_count;
    vdouble edges[MAX_EDGES_PER_PASS];
    struct slot below[MAX_EDGES_PER_PASS] = {};
#pragma GCC unroll 8
    for (int e = 0; e < edge_count; e++)
        edges[e] = vdouble_splat(binning->squared_edges[first_edge + e]);
    for (uint64_t mask = find_active_queries(pair, binning->squared_edges[end_edge - 1]); mask;
         mask &= mask - 1)
        compare_query(pair, __builtin_ctzll(mask), metric, range.needs_depth_test,
                      binning->max_depth, edges, edge_count, below);
#pragma GCC unroll 8
    for (int e = 0; e < edge_count; e++)
#pragma GCC unroll 3
        for (int m = 0; m < pair_metric_get_moment_count(metric); m++) {
            traversal->slots[first_edge + e].moments[m] += below[e].moments[m];
            if (first_edge + e < range.last)
                traversal->slots[first_edge + e + 1].moments[m] -= below[e].moments[m];
        }
}

INLINE void count_leaves_with_metric(const struct traversal *traversal, const struct pair_node *a,
                                     const struct pair_node *b, struct slot_range range,
                                     enum pair_metric metric)
{
    struct leaf_pair pair;
    prepare_queries(traversal, a, b, metric == PAIR_METRIC_PROJECTED ? 2 : 3, &pair);
    int end_edge = range.last;
    if (metric != PAIR_METRIC_MOMENTS && !range.needs_depth_test)
        traversal->slots[range.last].moments[0][0] += a->point_count * b->point_count;
    else if (range.last <= traversal->binning->bin_count)
        end_edge++;
    const int max_edge_count = metric == PAIR_METRIC_MOMENTS ? 3 : MAX_EDGES_PER_PASS;
    for (; end_edge - range.first >= max_edge_count; end_edge -= max_edge_count)
        compare_edges(traversal, &pair, metric, range, end_edge, max_edge_count);
#pragma GCC unroll 8
    for (int edge_count = 1; edge_count < max_edge_count; edge_count++)
        if (end_edge - range.first == edge_count)
            compare_edges(traversal, &pair, metric, range, end_edge, edge_count);
}

static void count_leaves(const struct traversal *traversal, const struct pair_node *a,
                         const struct pair_node *b, struct slot_range range)
{
    if (traversal->binning->metric == PAIR_METRIC_DISTANCE)
        count_leaves_with_metric(traversal, a, b, (struct slot_range){range.first, range.last},
                                 PAIR_METRIC_DISTANCE);
    else if (traversal->binning->metric == PAIR_METRIC_PROJECTED)
        count_leaves_with_metric(traversal, a, b, range, PAIR_METRIC_PROJECTED);
    else
        count_leaves_with_metric(traversal, a, b, range, PAIR_METRIC_MOMENTS);
}

static int64_t sum_lanes(vlong values)
{
    int64_t sum = 0;
    for (int lane = 0; lane < DOUBLE_LANE_COUNT; lane++)
        sum += values[lane];
    return sum;
}

/* Counts the ordered pairs of one leaf, then removes each point's pair with itself and halves. */
[[gnu::noinline]] static void count_within_leaf(const struct traversal *traversal,
                                                const struct pair_node *leaf,
                                                struct slot_range range)
{
    struct slot ordered[PAIR_MAX_BIN_COUNT + 2];
    memset(ordered + range.first, 0, (size_t)(range.last + 1 - range.first) * sizeof *ordered);
    struct traversal leaf_traversal = *traversal;
    leaf_traversal.slots = ordered;
    count_leaves(&leaf_traversal, leaf, leaf, range);
    ordered[range.first].moments[0][0] -= leaf->point_count;
    for (int slot = range.first; slot <= range.last; slot++)
        for (int m = 0; m < pair_metric_get_moment_count(traversal->binning->metric); m++)
            traversal->slots[slot].moments[m][0] += sum_lanes(ordered[slot].moments[m]) / 2;
}

static void count_nodes(const struct traversal *traversal, const struct pair_node *a,
                        const struct pair_node *b, struct slot_range range)
{
    const bool is_same_tree = traversal->first_leaves == traversal->second_leaves;
    if ((is_same_tree && b->first_leaf + b->leaf_count <= a->first_leaf) ||
        !narrow_slot_range(traversal, a, b, &range))
        return;
    const bool is_overlapping = is_same_tree && b->first_leaf < a->first_leaf + a->leaf_count;
    if (range.first == range.last && !is_overlapping && !range.needs_depth_test &&
        traversal->binning->metric != PAIR_METRIC_MOMENTS) {
        traversal->slots[range.last].moments[0][0] += a->point_count * b->point_count;
    } else if (a->leaf_count > b->leaf_count) {
        count_nodes(traversal, pair_node_get_child(a, 0), b, range);
        count_nodes(traversal, pair_node_get_child(a, 1), b, range);
    } else if (b->leaf_count > 1) {
        count_nodes(traversal, a, pair_node_get_child(b, 0), range);
        count_nodes(traversal, a, pair_node_get_child(b, 1), range);
    } else if (!is_overlapping || traversal->shift_order > 0) {
        count_leaves(traversal, a, b, range);
    } else if (traversal->shift_order == 0) {
        count_within_leaf(traversal, a, range);
    }
}

bool KERNEL(pair_count_subtrees)(const struct pair_binning *binning, struct pair_subtree first,
                                 struct pair_subtree second, int64_t *sums)
{
    struct pair_images images;
    const int image_count = pair_find_images(binning, first.root, second.root, &images);
    if (image_count == 0)
        return false;
    const int bin_count = binning->bin_count;
    struct slot slots[PAIR_MAX_BIN_COUNT + 2];
    memset(slots, 0, (size_t)(bin_count + 2) * sizeof *slots);
    struct traversal traversal = {binning, first.leaves, second.leaves, .slots = slots};
    for (int image = 0; image < image_count; image++) {
        traversal.shift_order =
            pair_get_image_shift(&images, image, binning->period, traversal.shift);
        count_nodes(&traversal, first.root, second.root, (struct slot_range){0, bin_count + 1});
    }
    for (int m = 0; m < pair_metric_get_moment_count(binning->metric); m++)
        for (int bin = 0; bin < bin_count; bin++)
            sums[m * bin_count + bin] = sum_lanes(slots[bin + 1].moments[m]);
    return true;
}
