/* The job's log: whole lines, each stamped with the seconds since the job started. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "galmap/core/context.h"
#include "galmap/core/error.h"

struct log {
    FILE *stream;      /* nullptr on every rank but the root */
    double start_time; /* from clock_get_seconds */
};

/* The monotonic clock. */
double clock_get_seconds();

/* The CPU time of the calling thread. */
double clock_get_thread_seconds();

/* Any rank may call these; only a log that has a stream prints. */
void log_info(const struct context *context, const char *format, ...) PRINTF_LIKE(2, 3);
void log_warning(const struct context *context, const char *format, ...) PRINTF_LIKE(2, 3);

/* Logs the fraction done, the rate and the remaining time, at growing intervals. */
struct progress {
    const struct context *context;
    const char *task_name, *item_name;
    int64_t total_count;
    double start_time, next_report_time;
};

/* For example progress_begin(context, "growing", "trees", 100). The strings are borrowed. */
struct progress progress_begin(const struct context *context, const char *task_name,
                               const char *item_name, int64_t total_count);

/* `done_count` covers all ranks, and may be an estimate. Not thread-safe. */
void progress_update(struct progress *progress, int64_t done_count);

/* Logs the elapsed time and the rate. */
void progress_end(const struct progress *progress);
