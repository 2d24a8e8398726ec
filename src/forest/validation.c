#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "tree_view.h"

/* The leaves of a subtree: first, ..., end - 1. */
struct leaf_range {
    int32_t first, end;
};

/* The links form a tree if each points to a later split or a leaf, and no two are equal. */
static bool validate_splits(const struct decision_tree *tree, size_t input_count, bool *is_linked,
                            struct error *error)
{
    const int32_t split_count = tree->leaf_count - 1;
    memset(is_linked, 0, 2 * (size_t)tree->leaf_count);
    for (int32_t split = 0; split < split_count; split++) {
        if (tree->inputs[split] >= input_count)
            return error_set(error, "split %d uses input %d, but the forest has %zu inputs", split,
                             tree->inputs[split], input_count);
        if (!isfinite(tree->thresholds[split]))
            return error_set(error, "split %d has threshold %g, which is not finite", split,
                             tree->thresholds[split]);
        for (int side = 0; side < 2; side++) {
            const int32_t child = tree->children[split][side];
            const bool is_in_range = (child >= -tree->leaf_count) & (child < split_count) &
                                     ((uint32_t)child > (uint32_t)split);
            if (!is_in_range || is_linked[tree->leaf_count + child])
                return error_set(
                    error, "the links do not form a tree: split %d has child %d, which %s", split,
                    child, is_in_range ? "has another parent" : "is out of range");
            is_linked[tree->leaf_count + child] = true;
        }
    }
    return true;
}

/* In depth-first order the leaves of every subtree are consecutive. `ranges` is indexed by link,
 * so it extends below 0. */
static bool validate_leaf_order(const struct decision_tree *tree, struct leaf_range *ranges,
                                struct error *error)
{
    for (int32_t leaf = 0; leaf < tree->leaf_count; leaf++)
        ranges[~leaf] = (struct leaf_range){leaf, leaf + 1};
    for (int32_t split = tree->leaf_count - 2; split >= 0; split--) {
        const struct leaf_range left = ranges[tree->children[split][0]];
        const struct leaf_range right = ranges[tree->children[split][1]];
        if (MAX(left.first, right.first) != MIN(left.end, right.end))
            return error_set(error,
                             "the leaves are not numbered depth first: the children of split %d "
                             "have leaves %d to %d and %d to %d",
                             split, left.first, left.end - 1, right.first, right.end - 1);
        ranges[split] = (struct leaf_range){MIN(left.first, right.first), MAX(left.end, right.end)};
    }
    return true;
}

static bool validate_members(const struct decision_tree *tree, size_t row_count,
                             struct error *error)
{
    int64_t member_count = 0;
    for (int32_t leaf = 0; leaf < tree->leaf_count; leaf++) {
        if (tree->leaf_sizes[leaf] < 1)
            return error_set(error, "leaf %d is empty: its size is %d", leaf,
                             tree->leaf_sizes[leaf]);
        member_count += tree->leaf_sizes[leaf];
    }
    if (member_count != (int64_t)row_count)
        return error_set(error, "the leaf sizes add up to %lld, but there are %zu training rows",
                         (long long)member_count, row_count);
    uint32_t max_member = 0;
    for (size_t i = 0; i < row_count; i++)
        max_member = MAX(max_member, (uint32_t)tree->members[i]);
    if (max_member >= row_count)
        return error_set(error,
                         "a leaf lists training row %d, which does not exist: there are %zu rows",
                         (int32_t)max_member, row_count);
    return true;
}

/* `is_linked` and `ranges` are scratch for 2 * forest->row_count values. */
static bool validate_tree(const struct forest *forest, size_t tree_index, bool *is_linked,
                          struct leaf_range *ranges, struct error *error)
{
    const struct decision_tree tree = forest_get_tree(forest, tree_index);
    return (validate_splits(&tree, forest->input_count, is_linked, error) &&
            validate_leaf_order(&tree, ranges + tree.leaf_count, error) &&
            validate_members(&tree, forest->row_count, error)) ||
           error_add_prefix(error, "tree %zu", tree_index);
}

bool forest_validate(const struct forest *forest, int thread_count, struct error *error)
{
    size_t first_invalid = SIZE_MAX;
#pragma omp parallel num_threads(thread_count)
    {
        AUTO_FREE bool *is_linked = NEW(bool, 2 * forest->row_count);
        AUTO_FREE struct leaf_range *ranges = NEW(struct leaf_range, 2 * forest->row_count);
#pragma omp for schedule(dynamic) reduction(min : first_invalid)
        for (size_t i = 0; i < forest->tree_count; i++)
            if (!validate_tree(forest, i, is_linked, ranges, &(struct error){}))
                first_invalid = MIN(first_invalid, i);
#pragma omp single
        if (first_invalid != SIZE_MAX)
            validate_tree(forest, first_invalid, is_linked, ranges, error);
    }
    return first_invalid == SIZE_MAX;
}
