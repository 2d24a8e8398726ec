#include "context.h"

#include <math.h>
#include <pthread.h>

#include "galmap/core/memory.h"
#include "galmap/core/version.h"
#include "galmap/io/h5.h"
#include "galmap/kernels/isa.h"
#include "galmap/parallel/affinity.h"

static const enum galmap_status statuses[] = {
    [STATUS_DONE] = GALMAP_OK,
    [STATUS_FAILED] = GALMAP_SYSTEM_ERROR,
    [STATUS_BAD_INPUT] = GALMAP_INPUT_ERROR,
    [STATUS_CHECKPOINT] = GALMAP_STOPPED,
};

/* Process-wide, like the library state that it guards. */
static pthread_mutex_t file_mutex = PTHREAD_MUTEX_INITIALIZER;

void api_lock_files()
{
    pthread_mutex_lock(&file_mutex);
    h5_initialise_library();
}

void api_unlock_files()
{
    pthread_mutex_unlock(&file_mutex);
}

const char *galmap_get_version()
{
    return version_number;
}

struct galmap_context *galmap_context_new(int thread_count)
{
    struct galmap_context *call = NEW_ZEROED(struct galmap_context, 1);
    call->requested_thread_count = thread_count;
    return call;
}

void galmap_context_free(struct galmap_context *context)
{
    if (context)
        free(context->log_text);
    free(context);
}

const char *galmap_context_get_error(const struct galmap_context *context)
{
    return context->error.message;
}

const char *galmap_context_get_log(const struct galmap_context *context)
{
    return context->log_text ? context->log_text : "";
}

void galmap_context_request_stop(struct galmap_context *context)
{
    context->stop_monitor.is_signalled = 1;
}

void api_begin_call(struct galmap_context *call)
{
    call->error = (struct error){};
    free(MOVE_POINTER(call->log_text));
    call->log = (struct log){open_memstream(&call->log_text, &call->log_size), clock_get_seconds()};
    struct stop_monitor *monitor = &call->stop_monitor;
    monitor->stop_file = nullptr;
    monitor->start_time = call->log.start_time;
    monitor->wall_time = monitor->checkpoint_interval = NAN;
    call->context =
        (struct context){.isa = isa_detect_widest(), .log = &call->log, .stop_monitor = monitor};
    const int thread_count = call->requested_thread_count;
    if (thread_count < 0 || thread_count > MAX_THREAD_COUNT)
        error_set(&call->error, "the thread count is %d; give one from 1 to %d, or 0 for all cores",
                  thread_count, MAX_THREAD_COUNT);
    call->context.thread_count = affinity_choose_thread_count(&call->context, thread_count);
}

enum galmap_status api_end_call(struct galmap_context *call)
{
    if (call->log.stream)
        fclose(MOVE_POINTER(call->log.stream));
    return statuses[call->error.status];
}
