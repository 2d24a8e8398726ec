#include "galmap/core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void (*fatal_handler)();

static void record_error(struct error *error, enum exit_status status, const char *format,
                         va_list arguments)
{
    if (error->status)
        return;
    error->status = status;
    vsnprintf(error->message, sizeof error->message, format, arguments);
}

bool error_set(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    record_error(error, STATUS_BAD_INPUT, format, arguments);
    va_end(arguments);
    return false;
}

bool error_set_system(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    record_error(error, STATUS_FAILED, format, arguments);
    va_end(arguments);
    return false;
}

bool error_set_checkpoint(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    record_error(error, STATUS_CHECKPOINT, format, arguments);
    va_end(arguments);
    return false;
}

bool error_merge(struct error *error, const struct error *source)
{
    if (source->status && !error->status)
        *error = *source;
    return !error->status;
}

bool error_add_prefix(struct error *error, const char *format, ...)
{
    struct error prefixed = {};
    va_list arguments;
    va_start(arguments, format);
    record_error(&prefixed, error->status, format, arguments);
    va_end(arguments);
    size_t length = strlen(prefixed.message);
    int capacity = (int)(sizeof prefixed.message - length);
    snprintf(prefixed.message + length, capacity, ": %.*s", capacity, error->message);
    *error = prefixed;
    return false;
}

void fatal(const char *format, ...)
{
    struct error error = {};
    va_list arguments;
    va_start(arguments, format);
    record_error(&error, STATUS_FAILED, format, arguments);
    va_end(arguments);
    fprintf(stderr, "galmap: fatal: %s\n", error.message);
    if (fatal_handler)
        fatal_handler();
    _Exit(STATUS_FAILED);
}

void fatal_set_handler(void (*abort_job)())
{
    fatal_handler = abort_job;
}
