#include "worker_pool.h"

#include <math.h>
#include <pthread.h>
#include <time.h>

#include "galmap/core/log.h"
#include "galmap/parallel/stop_monitor.h"
#include "gpu_batch.h"

/* A GPU's accumulators are downloaded this often, or at every checkpoint interval if shorter. */
constexpr double MAX_GPU_RESULT_INTERVAL_SECONDS = 1;

struct worker {
    struct range rows, block; /* Guarded by the pool's mutex. */
    struct batch_buffer buffer;
    char *memory; /* Of `buffer`. On a GPU, it belongs to the stream. */
    struct gpu_worker gpu;
    void *cursor;
    atomic_bool is_cancelled;

    /* The completed batches whose sums are still in buffer.batch.accumulators or on the GPU. */
    struct range_list pending_ranges;
    double last_result_time;

    /* The results that worker_pool_collect_results has not yet taken. */
    pthread_mutex_t results_mutex;
    struct range_list completed_ranges;
    int64_t *accumulators;
};

struct worker_pool {
    const struct executor_config *config;
    struct device *device;
    int64_t max_batch_row_count;
    double result_interval_seconds;
    struct worker *workers;
    int worker_count;

    pthread_mutex_t mutex; /* Guards the fields below. It is never held during I/O. */
    pthread_cond_t workspace_released, finished;
    void **idle_workspaces; /* A stack. An entry is nullptr until its first use. */
    int idle_workspace_count;
    struct schedule schedule;
    struct range next_rows; /* Empty at the end of the schedule. */
    int64_t first_row, row_limit;
    int active_batch_count;
    struct worker_pool_status status;
};

static void advance_schedule(struct worker_pool *pool)
{
    if (!schedule_get_next_batch(&pool->schedule, &pool->next_rows))
        pool->next_rows = (struct range){};
}

struct worker_pool *worker_pool_new(const struct context *context,
                                    const struct executor_config *config, struct schedule schedule,
                                    int worker_count)
{
    struct worker_pool *pool = NEW(struct worker_pool, 1);
    *pool = (struct worker_pool){
        .config = config,
        .device = context->device,
        .max_batch_row_count = MIN(schedule.batch_row_count, schedule.end_row - schedule.next_row),
        .workers = NEW(struct worker, worker_count),
        .worker_count = worker_count,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .workspace_released = PTHREAD_COND_INITIALIZER,
        .finished = PTHREAD_COND_INITIALIZER,
        .idle_workspaces = NEW_ZEROED(void *, context->thread_count),
        .idle_workspace_count = context->thread_count,
        .schedule = schedule,
        .row_limit = INT64_MAX,
        .status.failed_row = INT64_MAX,
    };
    if (context->device)
        pool->result_interval_seconds =
            fmin(MAX_GPU_RESULT_INTERVAL_SECONDS,
                 context->stop_monitor ? context->stop_monitor->checkpoint_interval : INFINITY);
    for (int i = 0; i < worker_count; i++)
        pool->workers[i] = (struct worker){.last_result_time = clock_get_seconds(),
                                           .results_mutex = PTHREAD_MUTEX_INITIALIZER};
    advance_schedule(pool);
    pool->first_row = pool->next_rows.first;
    return pool;
}

void worker_pool_free(struct worker_pool *pool)
{
    const struct executor_config *config = pool->config;
    for (struct worker *worker = pool->workers; worker < pool->workers + pool->worker_count;
         worker++) {
        if (worker->cursor)
            config->source_ops->free_cursor(worker->cursor);
        if (!pool->device)
            free(worker->memory);
        free(worker->buffer.batch.accumulators);
        free(worker->pending_ranges.items);
        batch_buffer_free(&worker->buffer);
        gpu_worker_free(&worker->gpu);
        free(worker->completed_ranges.items);
        free(worker->accumulators);
    }
    for (int i = 0; i < pool->idle_workspace_count; i++)
        if (pool->idle_workspaces[i])
            config->operator_ops->free_workspace(pool->idle_workspaces[i]);
    free(pool->idle_workspaces);
    free(pool->workers);
    free(pool);
}

/* The next three functions require the pool's mutex. */

static bool has_claimable_batch(const struct worker_pool *pool)
{
    return pool->next_rows.count > 0 && pool->next_rows.first < pool->row_limit;
}

static bool is_finished(const struct worker_pool *pool)
{
    return pool->active_batch_count == 0 && !has_claimable_batch(pool);
}

static void lower_row_limit(struct worker_pool *pool, int64_t row)
{
    pool->row_limit = MIN(pool->row_limit, row);
    for (int i = 0; i < pool->worker_count; i++)
        if (pool->workers[i].rows.first >= row)
            pool->workers[i].is_cancelled = true;
}

void worker_pool_cancel_from_row(struct worker_pool *pool, int64_t row)
{
    pthread_mutex_lock(&pool->mutex);
    lower_row_limit(pool, row);
    pthread_mutex_unlock(&pool->mutex);
}

void worker_pool_request_stop(struct worker_pool *pool)
{
    worker_pool_cancel_from_row(pool, pool->first_row + 1);
}

static bool claim_batch(struct worker_pool *pool, struct worker *worker)
{
    pthread_mutex_lock(&pool->mutex);
    const bool is_claimed = has_claimable_batch(pool);
    if (is_claimed) {
        worker->rows = pool->next_rows;
        worker->block = pool->schedule.block;
        worker->is_cancelled = false;
        pool->active_batch_count++;
        advance_schedule(pool);
    }
    pthread_mutex_unlock(&pool->mutex);
    return is_claimed;
}

/* The worker's own thread allocates its memory, for NUMA locality. */
static bool allocate_memory(const struct worker_pool *pool, struct worker *worker,
                            struct error *error)
{
    const struct executor_config *config = pool->config;
    const int64_t row_count = pool->max_batch_row_count;
    worker->memory = pool->device
                         ? gpu_worker_open(&worker->gpu, pool->device, config, row_count, error)
                         : memory_new(batch_compute_layout(config, row_count).size, 1);
    return worker->memory;
}

static bool read_batch(const struct worker_pool *pool, struct worker *worker, struct error *error)
{
    const struct executor_config *config = pool->config;
    const struct batch_source *source_ops = config->source_ops;
    if (!worker->memory && !allocate_memory(pool, worker, error))
        return false;
    batch_buffer_map_rows(&worker->buffer, config, worker->rows, worker->memory);
    struct batch *batch = &worker->buffer.batch;
    batch->is_cancelled = &worker->is_cancelled;
    if (!batch->accumulators)
        batch->accumulators = NEW_ZEROED(int64_t, config->accumulator_count);
    if (!source_ops)
        return true;
    if (!worker->cursor && source_ops->create_cursor)
        worker->cursor = source_ops->create_cursor(config->source);
    return source_ops->read_batch(worker->cursor ?: (void *)config->source, batch, error);
}

/* Waits for an idle workspace, which limits the threads that compute to context->thread_count. */
static void *acquire_workspace(struct worker_pool *pool)
{
    const struct batch_operator *operator_ops = pool->config->operator_ops;
    pthread_mutex_lock(&pool->mutex);
    while (pool->idle_workspace_count == 0)
        pthread_cond_wait(&pool->workspace_released, &pool->mutex);
    void *workspace = pool->idle_workspaces[--pool->idle_workspace_count];
    pthread_mutex_unlock(&pool->mutex);
    return workspace || !operator_ops->create_workspace
               ? workspace
               : operator_ops->create_workspace(pool->config->model);
}

static void release_workspace(struct worker_pool *pool, void *workspace, double batch_seconds)
{
    pthread_mutex_lock(&pool->mutex);
    pool->status.max_batch_seconds = fmax(pool->status.max_batch_seconds, batch_seconds);
    pool->idle_workspaces[pool->idle_workspace_count++] = workspace;
    pthread_cond_signal(&pool->workspace_released);
    pthread_mutex_unlock(&pool->mutex);
}

/* A batch that has reached the GPU is not cancelled, because its sums cannot be withdrawn. */
static bool run_operator(struct worker_pool *pool, struct worker *worker, struct error *error)
{
    const struct executor_config *config = pool->config;
    const struct batch_operator *operator_ops = config->operator_ops;
    struct batch *batch = &worker->buffer.batch;
    double seconds = -clock_get_seconds();
    if (pool->device && (batch_is_cancelled(batch) ||
                         !gpu_worker_run_batch(&worker->gpu, config, &worker->buffer, error)))
        return false;
    seconds += clock_get_seconds();
    static const atomic_bool is_never_cancelled = false;
    if (pool->device)
        batch->is_cancelled = &is_never_cancelled;

    void *workspace = acquire_workspace(pool);
    seconds -= clock_get_seconds();
    const double start_cpu_seconds = clock_get_thread_seconds();
    const bool is_processed =
        (pool->device
             ? gpu_worker_verify_batch(&worker->gpu, pool->device, config, workspace, batch, error)
             : !batch_is_cancelled(batch) &&
                   operator_ops->process_batch(config->model, workspace, batch, error)) &&
        (!operator_ops->complete_batch ||
         operator_ops->complete_batch(config->model, workspace, batch, error));
    if (pool->device)
        worker->gpu.stream->timings.host_seconds += clock_get_thread_seconds() - start_cpu_seconds;
    release_workspace(pool, workspace, seconds + clock_get_seconds());
    return is_processed;
}

static bool write_batch(const struct executor_config *config, const struct worker *worker,
                        struct error *error)
{
    const struct batch *batch = &worker->buffer.batch;
    for (size_t i = 0; i < config->output_count; i++)
        if (!config->writers)
            batch_copy_table_rows(&config->memory_outputs[i], (size_t)batch->rows.first,
                                  &batch->outputs[i], 0, (size_t)batch->rows.count);
        else if (!hdf5_write_batch(config->writers[i], &batch->outputs[i], batch->rows.first,
                                   worker->block, error))
            return false;
    return true;
}

static void add_accumulators(int64_t *sums, const int64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += values[i];
}

/* Makes the pending batches and their sums available to worker_pool_collect_results. */
static bool record_results(const struct worker_pool *pool, struct worker *worker,
                           struct error *error)
{
    const size_t count = pool->config->accumulator_count;
    int64_t *sums = worker->buffer.batch.accumulators;
    if (worker->pending_ranges.count == 0)
        return true;
    if (pool->device && !device_stream_collect_accumulators(worker->gpu.stream, sums, error))
        return false;
    pthread_mutex_lock(&worker->results_mutex);
    if (!worker->accumulators)
        worker->accumulators = NEW_ZEROED(int64_t, count);
    add_accumulators(worker->accumulators, sums, count);
    for (size_t i = 0; i < worker->pending_ranges.count; i++)
        range_list_append(&worker->completed_ranges, worker->pending_ranges.items[i]);
    pthread_mutex_unlock(&worker->results_mutex);
    memset(sums, 0, count * sizeof *sums);
    worker->pending_ranges.count = 0;
    worker->last_result_time = clock_get_seconds();
    return true;
}

static void record_error(struct worker_pool *pool, int64_t row, const struct error *error)
{
    pthread_mutex_lock(&pool->mutex);
    if (row < pool->status.failed_row) {
        pool->status.error = *error;
        pool->status.failed_row = row;
        lower_row_limit(pool, row);
    }
    pthread_mutex_unlock(&pool->mutex);
}

static void release_batch(struct worker_pool *pool, int64_t completed_row_count)
{
    pthread_mutex_lock(&pool->mutex);
    pool->status.completed_row_count += completed_row_count;
    pool->active_batch_count--;
    if (is_finished(pool))
        pthread_cond_signal(&pool->finished);
    pthread_mutex_unlock(&pool->mutex);
}

bool worker_pool_process_batch(struct worker_pool *pool, int worker_index)
{
    const struct executor_config *config = pool->config;
    struct worker *worker = &pool->workers[worker_index];
    struct error error = {};
    const bool is_claimed = claim_batch(pool, worker);
    const bool is_completed = is_claimed && read_batch(pool, worker, &error) &&
                              run_operator(pool, worker, &error) &&
                              write_batch(config, worker, &error);
    if (is_completed)
        range_list_append(&worker->pending_ranges, worker->rows);
    else if (is_claimed && !error.status && !worker->is_cancelled)
        fatal("%s: the batch at row %lld failed without an error", config->task_name,
              (long long)worker->rows.first);
    /* After an incomplete batch, no later one can be claimed, so its partial sums are never used.
     */
    if (!error.status && (!is_completed || clock_get_seconds() - worker->last_result_time >=
                                               pool->result_interval_seconds))
        record_results(pool, worker, &error);
    if (error.status) {
        worker->pending_ranges.count = 0;
        record_error(pool, worker->rows.first, &error);
    }
    if (is_claimed)
        release_batch(pool, is_completed ? worker->rows.count : 0);
    return is_claimed;
}

struct worker_pool_status worker_pool_wait(struct worker_pool *pool, double timeout_seconds)
{
    double seconds;
    const double fraction = modf(clock_get_seconds() + timeout_seconds, &seconds);
    const struct timespec deadline = {(time_t)seconds, (long)(1e9 * fraction)};
    pthread_mutex_lock(&pool->mutex);
    while (!is_finished(pool) &&
           pthread_cond_clockwait(&pool->finished, &pool->mutex, CLOCK_MONOTONIC, &deadline) == 0)
        ;
    pool->status.is_finished = is_finished(pool);
    const struct worker_pool_status status = pool->status;
    pthread_mutex_unlock(&pool->mutex);
    return status;
}

void worker_pool_collect_results(struct worker_pool *pool, struct range_list *ranges,
                                 int64_t *accumulators)
{
    for (struct worker *worker = pool->workers; worker < pool->workers + pool->worker_count;
         worker++) {
        pthread_mutex_lock(&worker->results_mutex);
        AUTO_FREE int64_t *sums = MOVE_POINTER(worker->accumulators);
        const struct range_list completed = worker->completed_ranges;
        worker->completed_ranges = (struct range_list){};
        pthread_mutex_unlock(&worker->results_mutex);

        if (sums)
            add_accumulators(accumulators, sums, pool->config->accumulator_count);
        for (size_t i = 0; i < completed.count; i++)
            range_list_append(ranges, completed.items[i]);
        free(completed.items);
    }
}

struct device_timings worker_pool_sum_device_timings(const struct worker_pool *pool)
{
    struct device_timings sums = {};
    for (int i = 0; i < pool->worker_count; i++) {
        const struct device_stream *stream = pool->workers[i].gpu.stream;
        if (!stream)
            continue;
        sums.batch_count += stream->timings.batch_count;
        sums.kernel_seconds += stream->timings.kernel_seconds;
        sums.host_seconds += stream->timings.host_seconds;
    }
    return sums;
}
