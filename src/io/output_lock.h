/* The lock file "PATH.partial.lock", which tells the temporary files of running jobs from those of
 * crashed ones. It is a separate file because MPI-IO may lock all of an output. On a file system
 * without locks, a job assumes that no other job writes PATH. All functions are local. */
#pragma once

#include "galmap/core/temporary_files.h"

struct output_lock;

/* The caller frees the result. */
char *output_lock_get_path(const char *path);

/* Takes a shared lock. If no other job holds one, first removes each "PATH.XXXXXXXX.partial" that
 * is not in `registry`. Returns nullptr, with errno set, if the lock file cannot be created. */
struct output_lock *output_lock_acquire(const char *path, struct temporary_files *registry);

/* Makes this job the only one that may change the checkpoint of PATH, until it releases the lock.
 * Returns false if another job is. */
bool output_lock_claim_checkpoint(const struct output_lock *lock);

/* The last job removes the lock file. Accepts nullptr. */
void output_lock_release(struct output_lock *lock);
