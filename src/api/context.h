/* The state of one call through galmap.h. */
#pragma once

#include "galmap/core/log.h"
#include "galmap/galmap.h"
#include "galmap/parallel/stop_monitor.h"

struct galmap_context {
    int requested_thread_count;
    struct context context; /* valid during a call */
    struct error error;
    struct stop_monitor stop_monitor;
    struct log log;
    char *log_text;
    size_t log_size;
};

/* Clears the error and the log. */
void api_begin_call(struct galmap_context *call);
enum galmap_status api_end_call(struct galmap_context *call);

/* HDF5 is not thread-safe, so a call holds this lock while it may use files. It cannot hold
 * h5_lock, which its own worker threads take. */
void api_lock_files();
void api_unlock_files();
