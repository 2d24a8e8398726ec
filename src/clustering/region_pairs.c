#include "region_pairs.h"

#include "galmap/core/log.h"
#include "galmap/parallel/comm.h"
#include "pair_tasks.h"

constexpr int LIMB_BIT_COUNT = 40; /* the low part of a 128-bit sum, for the reduction */

struct region_pairs region_pairs_new(int region_count, size_t value_count)
{
    return (struct region_pairs){NEW_ZEROED(double, region_count * value_count),
                                 NEW_ZEROED(double, region_count * value_count)};
}

void region_pairs_free(struct region_pairs *pairs)
{
    free(pairs->internal);
    free(pairs->endpoints);
    *pairs = (struct region_pairs){};
}

/* Appends `task`, divided into subtrees of at most PAIR_MAX_FIRST_POINT_COUNT points. */
static void append_subtree_tasks(struct pair_task_list *list, struct pair_task task)
{
    const struct pair_node *root = task.subtree.root;
    if (root->point_count > PAIR_MAX_FIRST_POINT_COUNT) {
        for (int child = 0; child < 2; child++) {
            task.subtree.root = pair_node_get_child(root, child);
            append_subtree_tasks(list, task);
        }
        return;
    }
    if (list->count == list->capacity)
        RESIZE(list->tasks, list->capacity = 2 * list->capacity + 64);
    list->tasks[list->count++] = task;
}

static void append_tree_tasks(struct pair_task_list *list, const struct point_tree *tree,
                              const struct point_tree *other)
{
    for (int region = 0; region < tree->region_count; region++)
        if (tree->roots[region])
            append_subtree_tasks(
                list, (struct pair_task){{tree->roots[region], tree->leaves}, region, tree, other});
}

static void run_task(const struct context *context, const struct pair_binning *binning,
                     const struct pair_task *task, size_t value_count, __int128 *sums)
{
    const struct point_tree *other = task->other;
    int64_t task_sums[PAIR_MAX_MOMENT_COUNT * PAIR_MAX_BIN_COUNT];
    for (int region = 0; region < other->region_count; region++) {
        const struct pair_subtree subtree = {other->roots[region], other->leaves};
        if (subtree.root && KERNEL_CALL(context->isa, pair_count_subtrees)(binning, task->subtree,
                                                                           subtree, task_sums))
            pair_task_add_sums(task, region, task_sums, value_count, sums);
    }
}

static void add_to_limbs(const __int128 *sums, size_t sum_count, int64_t *limbs)
{
    for (size_t i = 0; i < sum_count; i++) {
        limbs[2 * i] += (int64_t)(sums[i] & ((1LL << LIMB_BIT_COUNT) - 1));
        limbs[2 * i + 1] += (int64_t)(sums[i] >> LIMB_BIT_COUNT);
    }
}

static void run_tasks_on_cpu(const struct context *context, const struct pair_binning *binning,
                             const struct pair_task_list *list, size_t value_count,
                             size_t sum_count, int64_t *limbs)
{
    struct progress progress =
        progress_begin(context, "counting pairs", "tasks", (int64_t)list->count);
#pragma omp parallel num_threads(context->thread_count)
    {
        AUTO_FREE __int128 *sums = NEW_ZEROED(__int128, sum_count);
#pragma omp for schedule(dynamic) nowait
        for (size_t i = 0; i < list->count; i++) {
            run_task(context, binning, &list->tasks[i], value_count, sums);
#pragma omp critical(pair_progress)
            progress_update(&progress, (int64_t)i);
        }
#pragma omp critical(pair_sums)
        add_to_limbs(sums, sum_count, limbs);
    }
}

/* Collective. Returns the `sum_count` sums of all ranks' tasks, or nullptr on failure. */
static __int128 *run_tasks(const struct context *context, const struct pair_binning *binning,
                           const struct pair_task_list *list, size_t value_count, size_t sum_count,
                           struct error *error)
{
    AUTO_FREE int64_t *limbs = NEW_ZEROED(int64_t, 2 * sum_count);
    if (context->device) {
        AUTO_FREE __int128 *sums = NEW_ZEROED(__int128, sum_count);
        pair_tasks_run_on_gpu(context, binning, list, value_count, sums, error);
        if (!comm_check_error(context->comm, error))
            return nullptr;
        add_to_limbs(sums, sum_count, limbs);
    } else {
        run_tasks_on_cpu(context, binning, list, value_count, sum_count, limbs);
    }
    comm_allreduce_sum_array(context->comm, limbs, 2 * sum_count);
    __int128 *totals = NEW(__int128, sum_count);
    for (size_t i = 0; i < sum_count; i++)
        totals[i] = limbs[2 * i] + ((__int128)limbs[2 * i + 1] << LIMB_BIT_COUNT);
    return totals;
}

/* Converts one region's [moment][bin] to [order][bin]. */
static void convert_sums(const struct pair_binning *binning, const __int128 *sums, double factor,
                         double *values)
{
    const int moment_count = pair_metric_get_moment_count(binning->metric);
    for (int bin = 0; bin < binning->bin_count; bin++) {
        double moments[PAIR_MAX_MOMENT_COUNT] = {};
        for (int m = 0; m < moment_count; m++)
            moments[m] = (double)sums[m * binning->bin_count + bin] * (m ? PAIR_MOMENT_UNIT : 1);
        convert_moments_to_multipoles(moments);
        for (int m = 0; m < moment_count; m++)
            values[m * binning->bin_count + bin] = factor * moments[m];
    }
}

bool region_pairs_count(const struct context *context, const struct pair_binning *binning,
                        const struct sample_trees *first, const struct sample_trees *second,
                        struct region_pairs *pairs, int64_t *pair_counts, struct error *error)
{
    struct pair_task_list list = {};
    append_tree_tasks(&list, &first->local, &second->local);
    append_tree_tasks(&list, &first->local, &second->ghosts);
    if (first != second)
        append_tree_tasks(&list, &first->ghosts, &second->local);
    const int region_count = first->local.region_count;
    const size_t value_count =
        (size_t)binning->bin_count * pair_metric_get_moment_count(binning->metric);
    const size_t size = region_count * value_count;
    AUTO_FREE __int128 *sums = run_tasks(context, binning, &list, value_count, 2 * size, error);
    free(list.tasks);
    if (!sums)
        return false;

    *pairs = region_pairs_new(region_count, value_count);
    const double factor = first == second ? 2 : 1;
    for (size_t offset = 0; offset < size; offset += value_count) {
        convert_sums(binning, sums + offset, factor, pairs->internal + offset);
        convert_sums(binning, sums + size + offset, factor, pairs->endpoints + offset);
    }
    for (int bin = 0; bin < binning->bin_count && pair_counts; bin++) {
        __int128 endpoint_count = 0;
        for (size_t offset = 0; offset < size; offset += value_count)
            endpoint_count += sums[size + offset + bin];
        pair_counts[bin] = (int64_t)(endpoint_count / 2);
    }
    return true;
}
