/* Each vector lane handles one input. One pass over a node's rows scores the thresholds of all
 * inputs, and a second partitions the rows and computes the bounds of both children. */
#include "galmap/kernels/forest/decision_tree.h"

#include <math.h>

#include "galmap/kernels/prefetch.h"
#include "simd/simd_math.h"

constexpr int MAX_VECTORS = (DECISION_TREE_MAX_INPUTS + 1) / LANE_COUNT;
constexpr int TARGETS_PER_PASS = 8; /* their sums stay in registers */
constexpr int VECTORS_PER_PASS = 2; /* with a single target */
constexpr int MAX_STACK_DEPTH = 32; /* smaller child first, so the depth is log2(rows) */
constexpr int MAX_ATTEMPTS = 4;
constexpr int ROWS_PER_CHUNK = 4096;

struct node {
    int32_t row_count;
    float *rows;   /* the node's first row */
    int32_t *link; /* the parent's link to this node */
};

struct bounds {
    vfloat low[MAX_VECTORS], high[MAX_VECTORS];
};

struct build_state {
    struct decision_tree_data data;
    struct decision_tree_task task;
    float *rows;             /* a copy, in which each node's rows are contiguous */
    int32_t *misplaced_rows; /* one entry per row */
    uint32_t counter, salt;
};

/* One candidate split per input. Lane input_count has an infinite threshold, so its sums are the
 * node's totals. */
struct split_candidates {
    vfloat threshold[MAX_VECTORS];
    vint left_count[MAX_VECTORS];
    vfloat left_sum[DECISION_TREE_MAX_TARGETS][MAX_VECTORS];
};

struct split {
    int32_t input, left_count;
    float threshold, gain;
};

/* Returns uniform values in [0, 1) from an integer hash that Philox has keyed. Philox itself would
 * double the cost of a small node. */
static inline vfloat draw_uniform_vector(const struct build_state *state, int vector)
{
    vuint bits = (vuint)vint_iota() + (state->counter + (uint32_t)vector * LANE_COUNT);
    bits = (bits ^ bits >> 16) * 0x7feb352du;
    bits = (bits ^ bits >> 15 ^ state->salt) * 0x846ca68bu;
    bits = (bits ^ bits >> 16) * 0x7feb352du;
    return __builtin_convertvector((vint)(bits >> 8), vfloat) * 0x1p-24f;
}

/* Counts the rows left of each threshold and sums their targets, for a range of input vectors and
 * a range of targets. */
INLINE void sum_left_targets(const struct build_state *state, const struct node *node,
                             struct split_candidates *candidates, int first_vector,
                             int vector_count, int first_target, int target_count)
{
    const float *row = node->rows;
    const int target_offset = state->data.input_count + 1 + first_target;
    /* With one target, alternate between two accumulators to hide the latency of the addition. */
    const bool alternates = target_count == 1;
    vfloat sums[VECTORS_PER_PASS][TARGETS_PER_PASS] = {};
    vint count[VECTORS_PER_PASS] = {};
    for (int32_t i = 0; i < node->row_count; i++, row += state->data.stride)
        for (int v = 0, vector = first_vector; v < vector_count; v++, vector++) {
            vint left = vfloat_load(row + vector * LANE_COUNT) <= candidates->threshold[vector];
            vfloat weight = (vfloat)(left & (vint)vfloat_splat(1));
            count[v] -= left;
            for (int t = 0; t < target_count; t++)
                sums[v][t] = vfloat_fma(weight, vfloat_splat(row[target_offset + t]), sums[v][t]);
            if (alternates) {
                vfloat saved = sums[v][1];
                sums[v][1] = sums[v][0], sums[v][0] = saved;
            }
        }
    for (int v = 0, vector = first_vector; v < vector_count; v++, vector++) {
        candidates->left_count[vector] = count[v];
        for (int t = 0; t < target_count; t++)
            candidates->left_sum[first_target + t][vector] =
                alternates ? sums[v][0] + sums[v][1] : sums[v][t];
    }
}

INLINE void sum_all_targets(const struct build_state *state, const struct node *node,
                            struct split_candidates *candidates, int vector_count)
{
    const int target_count = state->data.target_count;
    int target = 0;
    for (; target_count - target >= TARGETS_PER_PASS; target += TARGETS_PER_PASS)
        for (int v = 0; v < vector_count; v++)
            sum_left_targets(state, node, candidates, v, 1, target, TARGETS_PER_PASS);
    for (; target_count - target >= 4; target += 4)
        for (int v = 0; v < vector_count; v++)
            sum_left_targets(state, node, candidates, v, 1, target, 4);
    const int vectors_per_pass = vector_count == VECTORS_PER_PASS ? vector_count : 1;
    for (; target < target_count; target++)
        for (int v = 0; v < vector_count; v += vectors_per_pass)
            sum_left_targets(state, node, candidates, v, vectors_per_pass, target, 1);
}

/* Returns the candidate that most reduces the sum of squares, or input == -1 if none gives both
 * children min_leaf_size rows. */
INLINE struct split select_best_split(const struct build_state *state, const struct node *node,
                                      const struct split_candidates *candidates, int vector_count)
{
    const int input_count = state->data.input_count, min_size = state->data.min_leaf_size;
    const float count = (float)node->row_count;
    vfloat gains[MAX_VECTORS], max_gains = vfloat_splat(-1);
    for (int v = 0; v < vector_count; v++) {
        vint left = candidates->left_count[v];
        vfloat left_fraction = __builtin_convertvector(left, vfloat) / count, squares = {};
        for (int t = 0; t < state->data.target_count; t++) {
            float total =
                candidates->left_sum[t][input_count / LANE_COUNT][input_count % LANE_COUNT];
            vfloat excess = candidates->left_sum[t][v] - left_fraction * total;
            squares += excess * excess;
        }
        vint is_valid = (left >= min_size) & (left <= node->row_count - min_size);
        gains[v] = vfloat_select(is_valid, squares / (left_fraction * (1 - left_fraction) * count),
                                 vfloat_splat(-1));
        max_gains = vfloat_max(max_gains, gains[v]);
    }
    float gain = -vfloat_reduce_min(-max_gains);
    if (gain < 0)
        return (struct split){.input = -1};
    uint64_t best_mask = 0;
    for (int v = 0; v < vector_count; v++)
        best_mask |= (uint64_t)vfloat_compare_le(vfloat_splat(gain), gains[v]) << v * LANE_COUNT;
    /* Ties are common in small nodes: break them starting from a random input, to avoid bias. */
    uint64_t after_start_mask =
        best_mask & ~UINT64_C(0) << (((state->counter * 0x9e3779b1u >> 16) * input_count) >> 16);
    int input = __builtin_ctzll(after_start_mask ? after_start_mask : best_mask);
    int v = input / LANE_COUNT, lane = input % LANE_COUNT;
    return (struct split){input, candidates->left_count[v][lane], candidates->threshold[v][lane],
                          gain};
}

INLINE struct split find_split(struct build_state *state, const struct node *node,
                               const struct bounds *bounds, int vector_count)
{
    struct split_candidates candidates;
    struct split split = {.input = -1};
    for (int attempt = 0; attempt < MAX_ATTEMPTS && split.input < 0; attempt++) {
        state->counter += DECISION_TREE_MAX_INPUTS + 1;
        for (int v = 0; v < vector_count; v++) {
            vfloat start = bounds->low[v], end = bounds->high[v];
            /* Outliers can widen the bounds until no threshold has min_leaf_size rows on both
             * sides. Retries therefore draw it between the values of two rows. */
            if (attempt > 0) {
                uint32_t step = (uint32_t)node->row_count / (2 * MAX_ATTEMPTS);
                const float *row = node->rows + v * LANE_COUNT;
                size_t stride = (size_t)state->data.stride, offset = attempt * (step + 1) - 1;
                start = vfloat_load(row + offset % node->row_count * stride);
                end = vfloat_load(row + (node->row_count - 1 - offset % node->row_count) * stride);
            }
            vint is_input = vint_iota() + v * LANE_COUNT < state->data.input_count;
            candidates.threshold[v] =
                vfloat_select(is_input, start + (end - start) * draw_uniform_vector(state, v),
                              vfloat_splat(INFINITY));
        }
        sum_all_targets(state, node, &candidates, vector_count);
        split = select_best_split(state, node, &candidates, vector_count);
    }
    return split;
}

INLINE void clear_bounds(struct bounds *bounds, int vector_count)
{
    for (int v = 0; v < vector_count; v++) {
        bounds->low[v] = vfloat_splat(INFINITY);
        bounds->high[v] = vfloat_splat(-INFINITY);
    }
}

/* Lanes where `ignored` is -1 become NaN, which vfloat_min and vfloat_max skip. */
INLINE void extend_bounds(struct bounds *bounds, const float *row, vint ignored, int vector_count)
{
    for (int v = 0; v < vector_count; v++) {
        const vfloat x = (vfloat)((vint)vfloat_load(row + v * LANE_COUNT) | ignored);
        bounds->low[v] = vfloat_min(x, bounds->low[v]);
        bounds->high[v] = vfloat_max(x, bounds->high[v]);
    }
}

INLINE struct bounds compute_bounds(const struct node *node, int vector_count, size_t stride)
{
    struct bounds bounds = {};
    clear_bounds(&bounds, vector_count);
    for (int32_t i = 0; i < node->row_count; i++)
        extend_bounds(&bounds, node->rows + i * stride, (vint){}, vector_count);
    return bounds;
}

/* A child's range in its parent's rows, and the rows in it that belong to the other child. */
struct child_range {
    int32_t next, end;
    int32_t *misplaced_rows, misplaced_count;
};

/* Scans up to max_row_count more rows, and extends `bounds` by those that are correctly placed. */
INLINE void find_misplaced_rows(struct child_range *side, const float *rows, int32_t max_row_count,
                                struct split split, bool is_left, struct bounds *bounds,
                                int vector_count, ptrdiff_t stride)
{
    const int32_t end =
        side->end - side->next < max_row_count ? side->end : side->next + max_row_count;
    /* Without the hint GCC assumes a short loop, and spills its registers. */
    for (const float *row = rows + side->next * stride;
         __builtin_expect_with_probability(side->next < end, true, 0.97); row += stride) {
        const float x = row[split.input];
        const vint goes_right = vfloat_splat(x) > split.threshold;
        extend_bounds(bounds, row, is_left ? goes_right : ~goes_right, vector_count);
        side->misplaced_rows[side->misplaced_count] = side->next++;
        side->misplaced_count += is_left ? x > split.threshold : x <= split.threshold;
    }
}

INLINE void swap_rows(float *row_a, float *row_b, ptrdiff_t stride)
{
    for (ptrdiff_t offset = 0; offset < stride; offset += LANE_COUNT) {
        const vfloat saved = vfloat_load(row_a + offset);
        vfloat_store(row_a + offset, vfloat_load(row_b + offset));
        vfloat_store(row_b + offset, saved);
    }
}

/* Most splits are unbalanced, so few rows need swapping. A large node is processed in chunks, so
 * that those rows are swapped while still in the cache. */
INLINE void partition_rows(const struct node *node, struct split split, int32_t *misplaced_rows,
                           struct bounds bounds[2], int vector_count, ptrdiff_t stride)
{
    const int32_t middle = split.left_count;
    const int log2_chunk_count = 31 - __builtin_clz((unsigned)node->row_count / ROWS_PER_CHUNK | 1);
    struct child_range left = {0, middle, misplaced_rows};
    struct child_range right = {middle, node->row_count, misplaced_rows + middle};
    clear_bounds(&bounds[0], vector_count);
    clear_bounds(&bounds[1], vector_count);
    for (int32_t chunk = 0, swap_count = 0; chunk < 1 << log2_chunk_count; chunk++) {
        find_misplaced_rows(&left, node->rows, (middle >> log2_chunk_count) + 1, split, true,
                            &bounds[0], vector_count, stride);
        find_misplaced_rows(&right, node->rows,
                            ((node->row_count - middle) >> log2_chunk_count) + 1, split, false,
                            &bounds[1], vector_count, stride);
        for (const int32_t pair_count = left.misplaced_count < right.misplaced_count
                                            ? left.misplaced_count
                                            : right.misplaced_count;
             swap_count < pair_count; swap_count++) {
            float *row_a = node->rows + left.misplaced_rows[swap_count] * stride;
            float *row_b = node->rows + right.misplaced_rows[swap_count] * stride;
            extend_bounds(&bounds[0], row_b, (vint){}, vector_count);
            extend_bounds(&bounds[1], row_a, (vint){}, vector_count);
            swap_rows(row_a, row_b, stride);
        }
    }
}

static inline bool has_distinct_targets(const struct decision_tree_data *data,
                                        const struct node *node)
{
    const float *first = node->rows + data->input_count + 1, *row = first;
    for (int32_t i = 1; i < node->row_count; i++) {
        row += data->stride;
        for (int t = 0; t < data->target_count; t++)
            if (row[t] != first[t])
                return true;
    }
    return false;
}

static inline void add_leaf(struct decision_tree *tree, int32_t *member_count,
                            const struct decision_tree_data *data, const struct node *node)
{
    const float *index_field = node->rows + data->input_count;
    for (int32_t i = 0; i < node->row_count; i++, index_field += data->stride) {
        int32_t tagged;
        memcpy(&tagged, index_field, sizeof tagged);
        tree->members[*member_count + i] = tagged ^ DECISION_TREE_ROW_TAG;
    }
    *member_count += node->row_count;
    *node->link = ~tree->leaf_count;
    tree->leaf_sizes[tree->leaf_count++] = node->row_count;
}

struct stack_entry {
    struct node node;
    struct bounds bounds;
};

INLINE void build_tree(struct build_state *state, struct decision_tree *tree, double *gains,
                       int vector_count)
{
    const struct decision_tree_data *data = &state->data;
    const size_t stride = (size_t)data->stride;
    struct stack_entry stack[MAX_STACK_DEPTH];
    int32_t root, split_count = 0, member_count = 0;

    stack[0].node = (struct node){state->task.row_count, state->rows, &root};
    stack[0].bounds = compute_bounds(&stack[0].node, vector_count, stride);

    tree->leaf_count = 0;
    for (int depth = 0; depth >= 0;) {
        const struct node node = stack[depth].node;
        struct split split = {.input = -1};
        if (node.row_count >= state->task.min_split_size && has_distinct_targets(data, &node))
            split = find_split(state, &node, &stack[depth].bounds, vector_count);
        if (split.input < 0) {
            add_leaf(tree, &member_count, data, &node);
            depth--;
            continue;
        }
        int32_t *children = tree->children[split_count];
        tree->inputs[split_count] = (uint8_t)split.input;
        tree->thresholds[split_count] = split.threshold;
        *node.link = split_count++;
        gains[split.input] += split.gain;

        struct bounds bounds[2];
        if (stride == 16)
            partition_rows(&node, split, state->misplaced_rows, bounds, vector_count, 16);
        else
            partition_rows(&node, split, state->misplaced_rows, bounds, vector_count,
                           (ptrdiff_t)stride);

        int left_is_smaller = 2 * split.left_count <= node.row_count;
        for (int side = 0; side < 2; side++) {
            struct stack_entry *child = &stack[depth + (side ^ left_is_smaller)];
            int32_t offset = side * split.left_count;
            child->node = (struct node){side ? node.row_count - offset : split.left_count,
                                        node.rows + offset * stride, &children[side]};
            memcpy(child->bounds.low, bounds[side].low, vector_count * sizeof(vfloat));
            memcpy(child->bounds.high, bounds[side].high, vector_count * sizeof(vfloat));
        }
        depth++;
    }
}

static void gather_rows(const struct decision_tree_data *data, const int32_t *indices, size_t count,
                        float *destination)
{
    const size_t stride = (size_t)data->stride;
    for (size_t i = 0; i < count; i++)
        for (size_t offset = 0; offset < stride; offset += LANE_COUNT) {
            prefetch_row_ahead(data->values + offset, stride, indices, i, count);
            vfloat_store(destination + i * stride + offset,
                         vfloat_load(data->values + indices[i] * stride + offset));
        }
}

void KERNEL(decision_tree_build)(const struct decision_tree_data *data,
                                 struct decision_tree_task task, float *scratch,
                                 struct decision_tree *tree, double *gains)
{
#if LANE_COUNT == 16
    if (data->input_count < 8) { /* half of the lanes would be unused */
        decision_tree_build_avx2(data, task, scratch, tree, gains);
        return;
    }
#endif
    gather_rows(data, tree->members, (size_t)task.row_count, scratch);
    struct build_state state = {*data,
                                task,
                                scratch,
                                (int32_t *)scratch + (size_t)task.row_count * data->stride,
                                (uint32_t)task.random_key,
                                (uint32_t)(task.random_key >> 32)};
    /* A constant vector_count keeps the bounds in registers. */
    int vector_count = data->input_count / LANE_COUNT + 1;
    if (vector_count == 1)
        build_tree(&state, tree, gains, 1);
    else if (vector_count == 2)
        build_tree(&state, tree, gains, 2);
    else
        build_tree(&state, tree, gains, vector_count);
}
