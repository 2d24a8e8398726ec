/* The units of work of region_pairs_count. All functions are local. */
#pragma once

#include "galmap/core/error.h"
#include "point_tree.h"

/* The pairs of one subtree of `tree` with all of `other`. */
struct pair_task {
    struct pair_subtree subtree;
    int region;
    const struct point_tree *tree, *other;
};

struct pair_task_list {
    size_t count, capacity;
    struct pair_task *tasks;
};

/* Adds the `task_sums` of `task` with one `region` of its other tree. `sums` is [region][value] for
 * the internal pairs, followed by the same for the endpoints. */
static inline void pair_task_add_sums(const struct pair_task *task, int region,
                                      const int64_t *task_sums, size_t value_count, __int128 *sums)
{
    __int128 *endpoints = sums + task->other->region_count * value_count;
    for (size_t i = 0; i < value_count; i++) {
        sums[region * value_count + i] += region == task->region ? task_sums[i] : 0;
        endpoints[region * value_count + i] += task_sums[i];
        endpoints[task->region * value_count + i] += task_sums[i];
    }
}

/* Runs the tasks on context->device, checks a sample of them on the CPU, and adds to `sums`. The
 * tasks refer to at most four trees. */
bool pair_tasks_run_on_gpu(const struct context *context, const struct pair_binning *binning,
                           const struct pair_task_list *list, size_t value_count, __int128 *sums,
                           struct error *error);
