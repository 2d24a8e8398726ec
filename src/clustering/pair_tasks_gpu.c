/* A job is a task with one region of its other tree that is within reach. Consecutive tasks go to
 * the GPU in batches of jobs. */
#include <inttypes.h>

#include "galmap/core/log.h"
#include "galmap/device/memory.h"
#include "galmap/kernels/spatial/pair_bounds.h"
#include "galmap/kernels/spatial/pair_counts_gpu.h"
#include "pair_tasks.h"

#define TASK_NAME "counting pairs"

constexpr size_t TYPICAL_BATCH_JOB_COUNT = 4096;
constexpr int MAX_TREE_COUNT = 4;

struct tree_upload {
    const struct point_tree *tree;
    const struct pair_node *nodes; /* in device memory, as are the leaves */
    const struct pair_leaf *leaves;
};

struct job_source {
    const struct pair_task *task;
    int region;
};

struct pair_counter {
    const struct context *context;
    const struct pair_binning *binning;
    size_t value_count;
    struct device_pool pool;
    struct tree_upload uploads[MAX_TREE_COUNT];

    size_t job_count;
    struct job_source *sources;              /* [job] */
    struct gpu_pair_job *jobs, *device_jobs; /* [job] */
    int64_t *job_sums, *device_job_sums;     /* [job][value] */
};

static void pair_counter_free(struct pair_counter *counter)
{
    device_pool_free(&counter->pool);
    free(counter->sources);
    free(counter->jobs);
    free(counter->job_sums);
}

/* Uploads `tree` at its first use, and returns the copy of its subtree at `root`. */
static struct pair_subtree upload_subtree(struct pair_counter *counter,
                                          const struct point_tree *tree,
                                          const struct pair_node *root, struct error *error)
{
    struct tree_upload *upload = counter->uploads;
    while (upload->tree && upload->tree != tree)
        upload++;
    if (!upload->tree) {
        upload->tree = tree;
        upload->nodes = device_pool_upload_copy(&counter->pool, tree->nodes,
                                                2 * tree->leaf_count * sizeof *root, error);
        upload->leaves = device_pool_upload_copy(&counter->pool, tree->leaves,
                                                 tree->leaf_count * sizeof *tree->leaves, error);
    }
    if (error->status)
        return (struct pair_subtree){};
    return (struct pair_subtree){upload->nodes + (root - tree->nodes), upload->leaves};
}

static void append_jobs(struct pair_counter *counter, const struct pair_task *task,
                        struct error *error)
{
    for (int region = 0; region < task->other->region_count; region++) {
        const struct pair_node *root = task->other->roots[region];
        struct pair_images images;
        if (!root || !pair_find_images(counter->binning, task->subtree.root, root, &images))
            continue;
        struct gpu_pair_job *job = &counter->jobs[counter->job_count];
        job->first = upload_subtree(counter, task->tree, task->subtree.root, error);
        job->second = upload_subtree(counter, task->other, root, error);
        counter->sources[counter->job_count++] = (struct job_source){task, region};
    }
}

static bool verify_job(const struct pair_counter *counter, size_t job, struct error *error)
{
    const struct job_source source = counter->sources[job];
    const struct point_tree *other = source.task->other;
    const int64_t *actual = counter->job_sums + job * counter->value_count;
    const size_t bin_count = (size_t)counter->binning->bin_count;
    int64_t expected[PAIR_MAX_MOMENT_COUNT * PAIR_MAX_BIN_COUNT];
    KERNEL_CALL(counter->context->isa, pair_count_subtrees)(
        counter->binning, source.task->subtree,
        (struct pair_subtree){other->roots[source.region], other->leaves}, expected);
    for (size_t i = 0; i < counter->value_count; i++)
        if (actual[i] != expected[i])
            return error_set_system(
                error, "regions %d and %d, bin %zu, moment %zu: GPU %" PRId64 ", CPU %" PRId64,
                source.task->region, source.region, i % bin_count, i / bin_count, actual[i],
                expected[i]);
    return true;
}

/* Checks every job of the first task. */
static bool verify_batch(const struct pair_counter *counter, struct error *error)
{
    struct device *device = counter->context->device;
    const struct pair_task *task = counter->sources[0].task;
    struct error mismatch = {};
    for (size_t job = 0; job < counter->job_count && counter->sources[job].task == task; job++)
        if (!verify_job(counter, job, &mismatch))
            return device_set_verification_error(device, TASK_NAME, &mismatch, error);
    device_add_verified_rows(device, task->subtree.root->point_count);
    return true;
}

static bool run_batch(struct pair_counter *counter, int64_t point_count, __int128 *sums,
                      struct error *error)
{
    struct device *device = counter->context->device;
    const size_t job_count = counter->job_count, value_count = counter->value_count;
    if (!device_upload(device, counter->device_jobs, counter->jobs,
                       job_count * sizeof *counter->jobs, error))
        return false;
    int max_leaf_count = 0;
    for (size_t job = 0; job < job_count; job++)
        max_leaf_count = MAX(max_leaf_count, counter->sources[job].task->subtree.root->leaf_count);
    const int status =
        gpu_launch_pair_counts(counter->binning, counter->context->isa, counter->device_jobs,
                               job_count, max_leaf_count, counter->device_job_sums, nullptr);
    if (!device_check_launch(device, status, TASK_NAME, point_count, error) ||
        !device_download(device, counter->job_sums, counter->device_job_sums,
                         job_count * value_count * sizeof(int64_t), error) ||
        !verify_batch(counter, error))
        return false;
    for (size_t job = 0; job < job_count; job++)
        pair_task_add_sums(counter->sources[job].task, counter->sources[job].region,
                           counter->job_sums + job * value_count, value_count, sums);
    return true;
}

bool pair_tasks_run_on_gpu(const struct context *context, const struct pair_binning *binning,
                           const struct pair_task_list *list, size_t value_count, __int128 *sums,
                           struct error *error)
{
    if (list->count == 0)
        return true;
    const size_t capacity = TYPICAL_BATCH_JOB_COUNT + list->tasks[0].other->region_count;
    AUTO_CLEANUP(pair_counter_free)
    struct pair_counter counter = {
        .context = context,
        .binning = binning,
        .value_count = value_count,
        .pool = {context->device},
        .sources = NEW(struct job_source, capacity),
        .jobs = NEW(struct gpu_pair_job, capacity),
        .job_sums = NEW(int64_t, capacity * value_count),
    };
    counter.device_jobs = device_pool_add_block(
        &counter.pool, device_allocate(context->device, capacity * sizeof *counter.jobs, error));
    counter.device_job_sums = device_pool_add_block(
        &counter.pool,
        device_allocate(context->device, capacity * value_count * sizeof(int64_t), error));
    struct progress progress = progress_begin(context, TASK_NAME, "tasks", (int64_t)list->count);
    for (size_t i = 0; i < list->count && !error->status;) {
        int64_t point_count = 0;
        counter.job_count = 0;
        for (; i < list->count && counter.job_count < TYPICAL_BATCH_JOB_COUNT; i++) {
            const size_t previous_job_count = counter.job_count;
            append_jobs(&counter, &list->tasks[i], error);
            if (counter.job_count > previous_job_count)
                point_count += list->tasks[i].subtree.root->point_count;
        }
        if (counter.job_count > 0 && !error->status)
            run_batch(&counter, point_count, sums, error);
        progress_update(&progress, (int64_t)i);
    }
    return !error->status;
}
