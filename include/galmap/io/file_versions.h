/* Detects that files have been modified or replaced. All functions are local. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/core/error.h"

struct stat;

/* Differs after any write to the file. */
struct file_version {
    int64_t size, modification_nanoseconds;
};

struct file_version file_get_version(const struct stat *status);

/* Sets the error for an input that has changed. Returns false. */
bool file_set_modified_error(const char *path, struct error *error);

/* Initialise with {}. */
struct file_versions {
    size_t count;
    struct versioned_path *items;
};

/* Records the current version of the file, and a copy of `path`. */
void file_versions_add(struct file_versions *versions, const char *path);
bool file_versions_contain(const struct file_versions *versions, const char *path);

/* Fails if a path now has another version. */
bool file_versions_check(const struct file_versions *versions, struct error *error);

void file_versions_free(struct file_versions *versions);
