/* Checks that a job can write its outputs. */
#pragma once

#include "galmap/core/error.h"
#include "galmap/parallel/comm.h"

/* Collective. Fails, naming the host, unless every host can write to a file that the root creates
 * in the nearest existing ancestor of `path`, or in `path` itself if `is_directory`. */
bool output_directory_check_access(const struct comm *comm, const char *path, bool is_directory,
                                   struct error *error);
