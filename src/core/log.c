#include "galmap/core/log.h"

#include <math.h>
#include <stdarg.h>
#include <time.h>

constexpr double FIRST_REPORT_SECONDS = 2;
constexpr double MAX_REPORT_INTERVAL_SECONDS = 300;

static double read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double clock_get_seconds()
{
    return read_clock(CLOCK_MONOTONIC);
}

double clock_get_thread_seconds()
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static void print_line(const struct log *log, const char *label, const char *format,
                       va_list arguments)
{
    if (!log || !log->stream)
        return;
    fprintf(log->stream, "[%8.2f] %s", clock_get_seconds() - log->start_time, label);
    vfprintf(log->stream, format, arguments);
    fputc('\n', log->stream);
    fflush(log->stream);
}

void log_info(const struct context *context, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(context->log, "", format, arguments);
    va_end(arguments);
}

void log_warning(const struct context *context, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(context->log, "warning: ", format, arguments);
    va_end(arguments);
}

struct progress progress_begin(const struct context *context, const char *task_name,
                               const char *item_name, int64_t total_count)
{
    const double now = clock_get_seconds();
    return (struct progress){context,     task_name, item_name,
                             total_count, now,       now + FIRST_REPORT_SECONDS};
}

void progress_update(struct progress *progress, int64_t done_count)
{
    const double now = clock_get_seconds(), elapsed = now - progress->start_time;
    if (now < progress->next_report_time || done_count <= 0 || done_count >= progress->total_count)
        return;
    progress->next_report_time =
        now + fmin(FIRST_REPORT_SECONDS + elapsed / 2, MAX_REPORT_INTERVAL_SECONDS);
    const double rate = (double)done_count / elapsed;
    const long remaining = lround((double)(progress->total_count - done_count) / rate);
    log_info(progress->context, "%s: %2.0f%%, %.3g %s/s, %ld:%02ld:%02ld left", progress->task_name,
             floor(100.0 * (double)done_count / (double)progress->total_count), rate,
             progress->item_name, remaining / 3600, remaining / 60 % 60, remaining % 60);
}

void progress_end(const struct progress *progress)
{
    const double elapsed = fmax(clock_get_seconds() - progress->start_time, 1e-9);
    log_info(progress->context, "%s: %lld %s in %.2f s, %.3g %s/s", progress->task_name,
             (long long)progress->total_count, progress->item_name, elapsed,
             (double)progress->total_count / elapsed, progress->item_name);
}
