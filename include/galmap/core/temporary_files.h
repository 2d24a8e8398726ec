/* The registry of files to remove if the job ends before they are renamed. */
#pragma once

#include <stddef.h>

constexpr int MAX_TEMPORARY_FILES = 2048;

/* Initialise with {}. The array has a fixed size because a signal handler reads it. */
struct temporary_files {
    char *volatile paths[MAX_TEMPORARY_FILES];
    const char *scratch_directory; /* for anonymous files; nullptr selects /tmp */
};

/* Each accepts nullptr for `files`. temporary_files_add_path registers a copy of `path`, unless the
 * registry is full. */
void temporary_files_add_path(struct temporary_files *files, const char *path);
void temporary_files_remove_path(struct temporary_files *files, const char *path);
bool temporary_files_contain_path(const struct temporary_files *files, const char *path);

/* Unlinks every registered path. Async-signal-safe. */
void temporary_files_unlink_all(const struct temporary_files *files);

void temporary_files_free(struct temporary_files *files);
