/* The main thread's part of the executor: everything that is collective. */
#include "galmap/pipeline/executor.h"

#include <math.h>

#include <omp.h>

#include "galmap/core/log.h"
#include "galmap/io/checkpoint.h"
#include "galmap/io/h5.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/stop_monitor.h"
#include "gpu_batch.h"
#include "worker_pool.h"

constexpr double POLL_INTERVAL_SECONDS = 0.1;

/* The rows that wait for parallel HDF5 are written when a rank has this many bytes of them. */
constexpr double MAX_DEFERRED_BYTES = 16 << 20;

struct executor {
    const struct context *context;
    const struct executor_config *config;
    struct worker_pool *pool;

    /* The results of this rank, and on the root those of earlier jobs. Their sums are in
     * config->accumulators. */
    struct range_list completed_ranges;
    double last_checkpoint_time, max_checkpoint_seconds;

    struct progress progress;
    char *stop_reason;  /* Non-null once a stop has been requested. */
    struct error error; /* The same on all ranks. */
};

static size_t get_writer_count(const struct executor_config *config)
{
    return config->writers ? config->output_count : 0;
}

static void executor_free(struct executor *executor)
{
    free(executor->completed_ranges.items);
    free(executor->stop_reason);
}

/* A job of one thread uses one core. If threads are bound to cores, a worker that shared its core
 * would compute at half speed. A worker that waits for a GPU uses no core. */
int executor_get_worker_count(const struct context *context)
{
    const bool is_bound = omp_get_proc_bind() != omp_proc_bind_false;
    return !context->device && (context->thread_count == 1 || is_bound) ? context->thread_count
                                                                        : 2 * context->thread_count;
}

/* Collective. Workers may be reading through the HDF5 library, which is not thread-safe. */
static void save_checkpoint(struct executor *executor, bool is_required)
{
    const struct executor_config *config = executor->config;
    const struct comm *comm = executor->context->comm;
    const double start_time = executor->last_checkpoint_time = clock_get_seconds();
    struct range_list *local = &executor->completed_ranges, all = {};
    worker_pool_collect_results(executor->pool, local, config->accumulators);
    range_list_normalise(local);
    all.items = comm_allgather(comm, local->items, local->count, sizeof *all.items, &all.count);
    range_list_normalise(&all);
    AUTO_FREE int64_t *totals = NEW(int64_t, config->accumulator_count);
    for (size_t i = 0; i < config->accumulator_count; i++)
        totals[i] = config->accumulators[i];
    comm_allreduce_sum_array(comm, totals, config->accumulator_count);

    const struct checkpoint checkpoint = {all.items, all.count, totals, config->accumulator_count};
    h5_lock();
    const bool is_saved = checkpoint_save(config->writers, config->output_count, &checkpoint,
                                          is_required, &executor->error);
    h5_unlock();
    const long long done_count = range_list_count_rows(&all), row_count = config->row_count;
    if (is_saved && is_required)
        error_set_checkpoint(&executor->error,
                             "stopped at a checkpoint with %lld of %lld %s done, because %s; "
                             "continue with --resume",
                             done_count, row_count, config->item_name, executor->stop_reason);
    else if (is_saved)
        log_info(executor->context, "saved a checkpoint with %lld of %lld %s done", done_count,
                 row_count, config->item_name);
    free(all.items);
    executor->max_checkpoint_seconds =
        fmax(executor->max_checkpoint_seconds, clock_get_seconds() - start_time);
}

/* Collective. */
static void write_deferred_rows(struct executor *executor)
{
    h5_lock();
    for (size_t i = 0; i < executor->config->output_count && !executor->error.status; i++)
        hdf5_writer_write_deferred_rows(executor->config->writers[i], &executor->error);
    h5_unlock();
}

/* Collective. `batch_seconds` is the time that this rank's batches in progress may still take. */
static void poll_stop_request(struct executor *executor, double batch_seconds)
{
    if (executor->stop_reason)
        return;
    executor->stop_reason =
        stop_monitor_get_reason(executor->context, POLL_INTERVAL_SECONDS + batch_seconds +
                                                       executor->max_checkpoint_seconds);
    if (!executor->stop_reason)
        return;
    worker_pool_request_stop(executor->pool);
    if (!executor->config->writers) { /* a table in memory has no checkpoint */
        error_set_checkpoint(&executor->error, "stopped, because %s", executor->stop_reason);
        worker_pool_cancel_from_row(executor->pool, 0);
    }
}

/* The maxima over the ranks. */
struct job_status {
    double is_running, negated_row_limit, batch_seconds, deferred_bytes, is_checkpoint_due;
};

/* Collective. */
static struct job_status exchange_status(const struct executor *executor,
                                         const struct worker_pool_status *local)
{
    const struct context *context = executor->context;
    const size_t writer_count = get_writer_count(executor->config);
    /* After invalid input the earlier rows are still read, so that any number of ranks and threads
     * report the same row. */
    const bool has_system_error = local->error.status == STATUS_FAILED;
    struct job_status status = {
        .is_running = !local->is_finished,
        .negated_row_limit = has_system_error      ? 0
                             : local->error.status ? -(double)local->failed_row
                                                   : -INFINITY,
        .batch_seconds = local->max_batch_seconds,
        .is_checkpoint_due = writer_count > 0 && context->stop_monitor &&
                             clock_get_seconds() - executor->last_checkpoint_time >=
                                 context->stop_monitor->checkpoint_interval,
    };
    for (size_t i = 0; i < writer_count; i++)
        status.deferred_bytes +=
            (double)hdf5_writer_get_deferred_size(executor->config->writers[i]);
    comm_wait_for_ranks(context->comm);
    comm_allreduce_max_array(context->comm, (double *)&status, sizeof status / sizeof(double));
    return status;
}

/* Collective. One exchange between the ranks. Returns false when every rank has finished. */
static bool coordinate_ranks(struct executor *executor, double timeout_seconds)
{
    const struct worker_pool_status local = worker_pool_wait(executor->pool, timeout_seconds);
    const struct job_status status = exchange_status(executor, &local);
    if (!status.is_running)
        return false;
    if (isfinite(status.negated_row_limit))
        worker_pool_cancel_from_row(executor->pool, (int64_t)-status.negated_row_limit);
    if (isfinite(status.negated_row_limit) || executor->error.status)
        return true;

    progress_update(&executor->progress,
                    comm_allreduce_sum(executor->context->comm, local.completed_row_count));
    poll_stop_request(executor, status.batch_seconds);
    if (status.is_checkpoint_due && !executor->stop_reason)
        save_checkpoint(executor, false);
    else if (status.deferred_bytes > MAX_DEFERRED_BYTES)
        write_deferred_rows(executor);
    if (executor->error.status)
        worker_pool_cancel_from_row(executor->pool, 0);
    return true;
}

/* Collective. */
static void run_threads(struct executor *executor, int worker_count)
{
#pragma omp parallel num_threads(1 + worker_count)
    if (omp_get_thread_num() > 0) {
        while (worker_pool_process_batch(executor->pool, omp_get_thread_num() - 1))
            ;
    } else if (omp_get_num_threads() > 1) {
        while (coordinate_ranks(executor, POLL_INTERVAL_SECONDS))
            ;
    } else { /* OMP_THREAD_LIMIT or OMP_DYNAMIC allows no other thread. */
        do
            worker_pool_process_batch(executor->pool, 0);
        while (coordinate_ranks(executor, 0));
        worker_pool_process_batch(executor->pool, 0);
    }
}

static void log_device_timings(const struct executor *executor, int64_t row_count)
{
    const struct device_timings timings = worker_pool_sum_device_timings(executor->pool);
    if (timings.batch_count > 0)
        log_info(executor->context,
                 "%s: rank 0 sent %lld batches to its GPU; a row took %.3g ns in kernels, and %.3g "
                 "ns on the host besides reading and writing",
                 executor->config->task_name, (long long)timings.batch_count,
                 1e9 * timings.kernel_seconds / (double)row_count,
                 1e9 * timings.host_seconds / (double)row_count);
}

/* Collective, after the threads have finished. */
static void finish_job(struct executor *executor)
{
    const struct executor_config *config = executor->config;
    const struct comm *comm = executor->context->comm;
    const struct worker_pool_status status = worker_pool_wait(executor->pool, 0);
    double min_failed_row = (double)status.failed_row;
    comm_allreduce_min_array(comm, &min_failed_row, 1);
    if ((double)status.failed_row == min_failed_row)
        error_merge(&executor->error, &status.error);
    if (!comm_check_error(comm, &executor->error))
        return;
    if (comm_allreduce_sum(comm, status.completed_row_count) < executor->progress.total_count) {
        save_checkpoint(executor, true);
        return;
    }
    worker_pool_collect_results(executor->pool, &executor->completed_ranges, config->accumulators);
    comm_allreduce_sum_array(comm, config->accumulators, config->accumulator_count);
    progress_end(&executor->progress);
    log_device_timings(executor, status.completed_row_count);
    for (size_t i = 0; i < get_writer_count(config) && !executor->error.status; i++)
        checkpoint_finish(config->writers[i], &executor->error);
}

static void allocate_memory_outputs(const struct executor_config *config)
{
    for (size_t i = 0; i < config->output_count; i++) {
        config->memory_outputs[i].row_count = (size_t)config->row_count;
        for (size_t c = 0; c < config->schemas[i].column_count; c++)
            table_add_vector_column(&config->memory_outputs[i],
                                    &config->schemas[i].columns[c].quantity,
                                    config->schemas[i].columns[c].width);
    }
}

static bool run_batches(const struct context *context, const struct executor_config *config,
                        struct error *error)
{
    struct checkpoint checkpoint = {.accumulators = config->accumulators,
                                    .accumulator_count = config->accumulator_count};
    const struct checkpoint_tables tables = {config->writers, config->schemas, config->output_count,
                                             config->group, config->row_count};
    if (!config->writers) {
        stop_monitor_end_loading(context);
        allocate_memory_outputs(config);
    } else if (!checkpoint_open_tables(&tables, &checkpoint, error)) {
        return false;
    }
    AUTO_FREE struct range *restored_ranges = checkpoint.completed_ranges;
    const struct range_list restored = {restored_ranges, checkpoint.completed_range_count};
    const int64_t restored_row_count = range_list_count_rows(&restored);
    if (restored_row_count > 0)
        log_info(context, "resuming with %lld of %lld %s done", (long long)restored_row_count,
                 (long long)config->row_count, config->item_name);

    const int worker_count = executor_get_worker_count(context);
    AUTO_RELEASE(worker_pool_free)
    struct worker_pool *pool =
        worker_pool_new(context, config, schedule_create(context, config, restored), worker_count);
    AUTO_CLEANUP(executor_free)
    struct executor executor = {
        .context = context,
        .config = config,
        .pool = pool,
        .last_checkpoint_time = clock_get_seconds(),
        .progress = progress_begin(context, config->task_name, config->item_name,
                                   config->row_count - restored_row_count),
    };
    for (size_t i = 0; comm_is_root(context->comm) && i < restored.count; i++)
        range_list_append(&executor.completed_ranges, restored.items[i]);
    poll_stop_request(&executor, 0);
    run_threads(&executor, worker_count);
    finish_job(&executor);
    return error_merge(error, &executor.error);
}

bool executor_run(const struct context *context, const struct executor_config *config,
                  struct error *error)
{
    struct context resolved_context = *context;
    struct executor_config resolved_config = *config;
    if (!config->operator_ops->launch_batch)
        resolved_context.device = nullptr;
    if (resolved_context.device)
        resolved_config.max_batch_row_count =
            gpu_choose_batch_row_count(context, config, executor_get_worker_count(context));
    return run_batches(&resolved_context, &resolved_config, error);
}
