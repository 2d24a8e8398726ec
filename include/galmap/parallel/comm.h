/* The communicator, and collective operations on it.
 *
 * nullptr is the serial communicator: it has one rank, and makes no MPI call. Call these functions
 * from one thread at a time. parallel/comm_mpi.h creates a communicator.
 */
#pragma once

#include <stddef.h>

#include "galmap/core/error.h"
#include "galmap/core/range.h"

struct comm;

int comm_get_rank(const struct comm *comm);
int comm_get_size(const struct comm *comm);
bool comm_is_root(const struct comm *comm);

/* This rank's part of [0, total_count). */
struct range comm_get_local_range(const struct comm *comm, int64_t total_count);

/* Everything below is collective. */

/* Returns true if no rank's error is set. Otherwise copies the error of the lowest such rank to
 * every rank, and returns false. */
[[nodiscard]] bool comm_check_error(const struct comm *comm, struct error *error);

void comm_barrier(const struct comm *comm);

/* A barrier that sleeps instead of spinning, for a thread that shares its core with workers. */
void comm_wait_for_ranks(const struct comm *comm);

/* Copies the root's bytes to every rank. */
void comm_broadcast(const struct comm *comm, void *data, size_t byte_count);

/* Returns the items of all ranks, in rank order; the caller frees them. */
void *comm_allgather(const struct comm *comm, const void *items, size_t count, size_t item_size,
                     size_t *total_count);

/* As comm_allgather, but reallocates `items` and returns it. */
void *comm_allgather_resize(const struct comm *comm, void *items, size_t count, size_t item_size,
                            size_t *total_count);

/* As comm_allgather, where this rank's `count` items are already at their offset in `all_items`. */
void comm_allgather_in_place(const struct comm *comm, void *all_items, size_t count,
                             size_t item_size);

/* Sends send_counts[r] consecutive items to each rank r. Returns the received items in rank order;
 * the caller frees them. `receive_counts` has one entry for each rank, or is nullptr. */
void *comm_alltoallv(const struct comm *comm, const void *items, const size_t *send_counts,
                     size_t item_size, size_t *total_count, size_t *receive_counts);

/* As comm_alltoallv, into `buffer`, which must be large enough. */
void *comm_alltoallv_into(const struct comm *comm, void *buffer, const void *items,
                          const size_t *send_counts, size_t item_size, size_t *total_count,
                          size_t *receive_counts);

/* In-place reductions. There is no floating-point sum: it would depend on the number of ranks. */
void comm_allreduce_sum_array(const struct comm *comm, int64_t *values, size_t count);
void comm_allreduce_min_array(const struct comm *comm, double *values, size_t count);
void comm_allreduce_max_array(const struct comm *comm, double *values, size_t count);

/* The sum over all ranks, and the sum over the lower ranks. */
int64_t comm_allreduce_sum(const struct comm *comm, int64_t value);
int64_t comm_exscan_sum(const struct comm *comm, int64_t value);
