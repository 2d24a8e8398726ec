/* The number of threads that suits each rank's CPU affinity. */
#pragma once

#include "galmap/core/context.h"

constexpr int MAX_THREAD_COUNT = 4096;

/* Collective. Returns `requested_count` if it is positive, else OMP_NUM_THREADS, else the rank's
 * cores divided among the ranks that share them. Warns if mpirun's binding wastes cores. */
int affinity_choose_thread_count(const struct context *context, int requested_count);
