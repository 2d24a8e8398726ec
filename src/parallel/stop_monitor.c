#include "galmap/parallel/stop_monitor.h"

#include <unistd.h>

#include "galmap/core/log.h"
#include "galmap/core/memory.h"
#include "galmap/core/string.h"
#include "galmap/parallel/comm.h"

/* In ascending priority. The stop file is highest, because a job script must not requeue after it.
 */
enum stop_cause {
    STOP_CAUSE_NONE,
    STOP_CAUSE_WALL_TIME,
    STOP_CAUSE_SIGNAL,
    STOP_CAUSE_FILE,
};

/* The rest of the wall time is reserved for writing the checkpoint. */
constexpr double USABLE_WALL_TIME_FRACTION = 0.95;

/* Loading that is this short is never aborted, so that the job reaches a checkpoint. Neither is it
 * aborted for a wall time this short, which therefore requests a single batch. */
constexpr double MIN_LOADING_SECONDS = 2;
constexpr double LOADING_POLL_INTERVAL_SECONDS = 0.1;

static bool has_stop_file(const struct stop_monitor *monitor)
{
    return monitor->stop_file && access(monitor->stop_file, F_OK) == 0;
}

static bool exceeds_wall_time(const struct stop_monitor *monitor, double step_seconds)
{
    return clock_get_seconds() - monitor->start_time + step_seconds >=
           USABLE_WALL_TIME_FRACTION * monitor->wall_time;
}

static char *format_reason(const struct stop_monitor *monitor, enum stop_cause cause)
{
    switch (cause) {
    case STOP_CAUSE_SIGNAL:
        return string_format("a signal arrived");
    case STOP_CAUSE_FILE:
        return string_format("the stop file %s exists", monitor->stop_file);
    case STOP_CAUSE_WALL_TIME:
        return string_format("the wall time limit of %g s is near", monitor->wall_time);
    default:
        return nullptr;
    }
}

char *stop_monitor_get_reason(const struct context *context, double step_seconds)
{
    const struct stop_monitor *monitor = context->stop_monitor;
    if (!monitor)
        return nullptr;
    const bool is_root = comm_is_root(context->comm);
    double cause = STOP_CAUSE_NONE;
    if (is_root && has_stop_file(monitor))
        cause = STOP_CAUSE_FILE;
    else if (monitor->is_signalled)
        cause = STOP_CAUSE_SIGNAL;
    else if (is_root && exceeds_wall_time(monitor, step_seconds))
        cause = STOP_CAUSE_WALL_TIME;
    comm_allreduce_max_array(context->comm, &cause, 1);
    return format_reason(monitor, (enum stop_cause)cause);
}

void stop_monitor_begin_loading(const struct context *context)
{
    struct stop_monitor *monitor = context->stop_monitor;
    if (!monitor)
        return;
    monitor->is_loading = true;
    monitor->next_poll_time = clock_get_seconds() + MIN_LOADING_SECONDS;
    monitor->loading_stop_cause = STOP_CAUSE_NONE;
}

void stop_monitor_end_loading(const struct context *context)
{
    if (context->stop_monitor)
        context->stop_monitor->is_loading = false;
}

void stop_monitor_record_progress(const struct context *context)
{
    if (context->stop_monitor)
        context->stop_monitor->has_progressed = true;
}

static enum stop_cause get_loading_stop_cause(struct stop_monitor *monitor, double step_seconds)
{
    if (!monitor || !monitor->is_loading)
        return STOP_CAUSE_NONE;
    const double now = clock_get_seconds();
    if (!monitor->loading_stop_cause && now >= monitor->next_poll_time) {
        monitor->next_poll_time = now + LOADING_POLL_INTERVAL_SECONDS;
        if (has_stop_file(monitor))
            monitor->loading_stop_cause = STOP_CAUSE_FILE;
        else if (monitor->is_signalled)
            monitor->loading_stop_cause = STOP_CAUSE_SIGNAL;
        else if (monitor->wall_time > MIN_LOADING_SECONDS &&
                 exceeds_wall_time(monitor, LOADING_POLL_INTERVAL_SECONDS + step_seconds))
            monitor->loading_stop_cause = STOP_CAUSE_WALL_TIME;
    }
    return monitor->loading_stop_cause;
}

bool stop_monitor_should_abort_loading(const struct context *context)
{
    return get_loading_stop_cause(context->stop_monitor, 0) != STOP_CAUSE_NONE;
}

/* slurm/launch.sh does not requeue a job after "without progress". */
static bool report_loading_stop(const struct stop_monitor *monitor, enum stop_cause cause,
                                struct error *error)
{
    if (cause == STOP_CAUSE_NONE)
        return true;
    if (cause == STOP_CAUSE_WALL_TIME && !monitor->has_progressed)
        return error_set(error,
                         "stop.wall_time: %g s is too short to load the inputs, so the job cannot "
                         "progress; increase it, or use more ranks or threads",
                         monitor->wall_time);
    AUTO_FREE char *reason = format_reason(monitor, cause);
    return error_set_checkpoint(
        error, "stopped while loading the inputs%s, because %s; continue with --resume",
        monitor->has_progressed ? "" : ", without progress", reason);
}

bool stop_monitor_poll_loading(const struct context *context, struct error *error)
{
    struct stop_monitor *monitor = context->stop_monitor;
    return report_loading_stop(monitor, get_loading_stop_cause(monitor, 0), error);
}

bool stop_monitor_check_loading(const struct context *context, double step_seconds,
                                struct error *error)
{
    struct stop_monitor *monitor = context->stop_monitor;
    if (!monitor || !monitor->is_loading)
        return true;
    double cause = get_loading_stop_cause(monitor, step_seconds);
    comm_allreduce_max_array(context->comm, &cause, 1);
    return report_loading_stop(monitor, (enum stop_cause)cause, error);
}
