/* POSIX file access with error reporting. Every function is local unless marked. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "galmap/core/context.h"
#include "galmap/core/error.h"

/* Reads a whole plain or gzipped file of at most `max_size` bytes and appends a NUL, which *size
 * does not count. The caller frees the result. Returns nullptr on failure. */
char *file_read_all(const char *path, size_t max_size, size_t *size, struct error *error);

/* Returns the number of bytes read, which is below `size` only at the end of the file, or -1 on
 * failure. `path` is used in messages. */
ssize_t file_read_bytes(int descriptor, const char *path, void *bytes, size_t size, off_t offset,
                        struct error *error);

/* Writes all `size` bytes, or returns false with errno set. */
bool file_write_bytes(int descriptor, const void *bytes, size_t size, off_t offset);

/* Flushes the directory that contains `path` to disk, or returns false with errno set. */
bool file_flush_directory_entry(const char *path);

/* The directory that contains `path`. The caller frees the result. */
char *file_get_directory_path(const char *path);

/* Whether `path` still names the file that is open as `descriptor`. */
bool file_has_path(int descriptor, const char *path);

/* Collective. */
bool file_exists_on_root(const struct context *context, const char *path);

/* Each sets `error` from errno and returns false. */
bool file_set_read_error(const char *path, struct error *error);
bool file_set_write_error(const char *path, struct error *error);
