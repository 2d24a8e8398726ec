/* The state that the worker threads of one rank share. All functions are local and, apart from the
 * first two, thread-safe. */
#pragma once

#include "galmap/device/stream.h"
#include "schedule.h"

struct worker_pool;

/* Borrows `context` and `config`. */
struct worker_pool *worker_pool_new(const struct context *context,
                                    const struct executor_config *config, struct schedule schedule,
                                    int worker_count);
void worker_pool_free(struct worker_pool *pool);
DEFINE_AUTO_RELEASE(struct worker_pool, worker_pool_free);

/* Claims, reads, processes and writes one batch. Returns false if there is none to claim; a
 * worker must call it until then, to record its last results. */
bool worker_pool_process_batch(struct worker_pool *pool, int worker_index);

/* Cancels the batches that start at `row` or later, including those in progress. */
void worker_pool_cancel_from_row(struct worker_pool *pool, int64_t row);

/* Cancels all batches but the rank's first, so that a sequence of resumed jobs terminates. */
void worker_pool_request_stop(struct worker_pool *pool);

struct worker_pool_status {
    bool is_finished;            /* No batch is in progress, and none is left to claim. */
    int64_t completed_row_count; /* By this job. */
    double max_batch_seconds;
    struct error error; /* Of the earliest batch that failed. */
    int64_t failed_row; /* The first row of that batch, or INT64_MAX. */
};

/* Waits until the pool is finished, for at most `timeout_seconds`. */
struct worker_pool_status worker_pool_wait(struct worker_pool *pool, double timeout_seconds);

/* Adds the completed batches to `ranges`, and exactly their sums to `accumulators`. */
void worker_pool_collect_results(struct worker_pool *pool, struct range_list *ranges,
                                 int64_t *accumulators);

/* Call it after the workers have finished. */
struct device_timings worker_pool_sum_device_timings(const struct worker_pool *pool);
