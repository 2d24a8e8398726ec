/* Requests to stop early: a signal, a stop file and a wall-time limit. */
#pragma once

#include <signal.h>

#include "galmap/core/context.h"
#include "galmap/core/error.h"

struct stop_monitor {
    const char *stop_file;
    double start_time;          /* from clock_get_seconds */
    double wall_time;           /* seconds after start_time; NaN for no limit */
    double checkpoint_interval; /* seconds; NaN for no periodic checkpoints */
    /* A signal handler sets `is_signalled`. While `defers_sigterm` is set, it treats SIGTERM as a
     * request to stop; otherwise SIGTERM terminates the process. */
    volatile sig_atomic_t is_signalled, defers_sigterm;

    /* A stage with checkpoints is loading until it opens its output tables. */
    bool is_loading;
    bool has_progressed; /* this process has completed an output or a stage */
    _Atomic double next_poll_time;
    _Atomic int loading_stop_cause; /* once nonzero, it does not change */
};

/* Collective. Returns why the job must stop before a step of `step_seconds`, as a string that the
 * caller frees; or nullptr to continue, as always if the context has no stop monitor. */
char *stop_monitor_get_reason(const struct context *context, double step_seconds);

/* Local. Between these calls, a stop request aborts the stage, which has nothing to save yet. */
void stop_monitor_begin_loading(const struct context *context);
void stop_monitor_end_loading(const struct context *context);

/* Local. Notes that --resume would skip something that this process has done. */
void stop_monitor_record_progress(const struct context *context);

/* Local, thread-safe and cheap. Whether a loop may skip its remaining work, because the next call
 * of either function below will fail. */
bool stop_monitor_should_abort_loading(const struct context *context);

/* Local. Fails if loading must stop. The status is STATUS_CHECKPOINT, unless the wall time is too
 * short for the job ever to progress. */
bool stop_monitor_poll_loading(const struct context *context, struct error *error);

/* Collective. As stop_monitor_poll_loading on any rank, before a step of `step_seconds`. */
bool stop_monitor_check_loading(const struct context *context, double step_seconds,
                                struct error *error);
