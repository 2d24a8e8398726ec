#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>

#include "comm_state.h"
#include "galmap/core/memory.h"

constexpr size_t MAX_MESSAGE_BYTES = 1 << 30; /* MPI counts are ints */

struct comm *comm_new(MPI_Comm handle)
{
    struct comm *comm = NEW_ZEROED(struct comm, 1);
    comm->handle = handle;
    MPI_Comm_rank(handle, &comm->rank);
    MPI_Comm_size(handle, &comm->size);
    MPI_Comm_split_type(handle, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm->node_handle);
    MPI_Comm_rank(comm->node_handle, &comm->node_rank);
    MPI_Comm_size(comm->node_handle, &comm->node_size);
    int first_rank = comm->rank;
    MPI_Bcast(&first_rank, 1, MPI_INT, 0, comm->node_handle);
    comm->is_on_root_node = first_rank == 0;
    return comm;
}

void comm_free(struct comm *comm)
{
    if (comm)
        MPI_Comm_free(&comm->node_handle);
    free(comm);
}

MPI_Comm comm_get_handle(const struct comm *comm)
{
    return comm->handle;
}

int comm_get_rank(const struct comm *comm)
{
    return comm ? comm->rank : 0;
}

int comm_get_size(const struct comm *comm)
{
    return comm ? comm->size : 1;
}

bool comm_is_root(const struct comm *comm)
{
    return comm_get_rank(comm) == 0;
}

static bool has_several_ranks(const struct comm *comm)
{
    return comm && comm->size > 1;
}

struct range comm_get_local_range(const struct comm *comm, int64_t total_count)
{
    return range_get_part(total_count, comm_get_rank(comm), comm_get_size(comm));
}

void comm_barrier(const struct comm *comm)
{
    if (has_several_ranks(comm))
        MPI_Barrier(comm->handle);
}

void comm_wait_for_ranks(const struct comm *comm)
{
    constexpr long MAX_SLEEP_NANOSECONDS = 1'000'000;
    if (!has_several_ranks(comm))
        return;
    MPI_Request request;
    MPI_Ibarrier(comm->handle, &request);
    int is_done = 0;
    for (long sleep = 10'000; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), !is_done;
         sleep = MIN(2 * sleep, MAX_SLEEP_NANOSECONDS))
        nanosleep(&(struct timespec){0, sleep}, nullptr);
}

/* `type` has 8 bytes. */
static void allreduce_values(const struct comm *comm, void *values, size_t count, MPI_Datatype type,
                             MPI_Op operation)
{
    const size_t max_count = MAX_MESSAGE_BYTES / sizeof(int64_t);
    for (size_t offset = 0; has_several_ranks(comm) && offset < count; offset += max_count)
        MPI_Allreduce(MPI_IN_PLACE, (int64_t *)values + offset, (int)MIN(count - offset, max_count),
                      type, operation, comm->handle);
}

void comm_allreduce_sum_array(const struct comm *comm, int64_t *values, size_t count)
{
    allreduce_values(comm, values, count, MPI_INT64_T, MPI_SUM);
}

void comm_allreduce_min_array(const struct comm *comm, double *values, size_t count)
{
    allreduce_values(comm, values, count, MPI_DOUBLE, MPI_MIN);
}

void comm_allreduce_max_array(const struct comm *comm, double *values, size_t count)
{
    allreduce_values(comm, values, count, MPI_DOUBLE, MPI_MAX);
}

int64_t comm_allreduce_sum(const struct comm *comm, int64_t value)
{
    comm_allreduce_sum_array(comm, &value, 1);
    return value;
}

int64_t comm_exscan_sum(const struct comm *comm, int64_t value)
{
    int64_t inclusive_sum = value;
    if (has_several_ranks(comm))
        MPI_Scan(&value, &inclusive_sum, 1, MPI_INT64_T, MPI_SUM, comm->handle);
    return inclusive_sum - value;
}

static void broadcast_bytes(const struct comm *comm, int source_rank, void *data, size_t byte_count)
{
    for (size_t offset = 0; has_several_ranks(comm) && offset < byte_count;
         offset += MAX_MESSAGE_BYTES)
        MPI_Bcast((char *)data + offset, (int)MIN(byte_count - offset, MAX_MESSAGE_BYTES), MPI_BYTE,
                  source_rank, comm->handle);
}

void comm_broadcast(const struct comm *comm, void *data, size_t byte_count)
{
    broadcast_bytes(comm, 0, data, byte_count);
}

/* The cause may be peculiar to that host, such as a file system that it has not mounted. */
static void append_host_name(struct error *error)
{
    struct utsname system = {};
    uname(&system);
    const size_t length = strlen(error->message);
    if (!strstr(error->message, system.nodename))
        snprintf(error->message + length, sizeof error->message - length, " (on host %s)",
                 system.nodename);
}

bool comm_check_error(const struct comm *comm, struct error *error)
{
    int64_t failed_rank = error->status ? comm_get_rank(comm) : comm_get_size(comm);
    allreduce_values(comm, &failed_rank, 1, MPI_INT64_T, MPI_MIN);
    if (failed_rank == comm_get_size(comm))
        return true;
    if (failed_rank > 0 && !comm->is_on_root_node)
        append_host_name(error);
    broadcast_bytes(comm, (int)failed_rank, error, sizeof *error);
    return false;
}

/* The exclusive prefix sums of one count for each rank, then the total. The caller frees them. */
static size_t *compute_offsets(const struct comm *comm, const size_t *counts)
{
    size_t *offsets = NEW_ZEROED(size_t, comm_get_size(comm) + 1);
    for (int rank = 0; rank < comm_get_size(comm); rank++)
        offsets[rank + 1] = offsets[rank] + counts[rank];
    return offsets;
}

static size_t *allgather_offsets(const struct comm *comm, size_t local_count)
{
    AUTO_FREE size_t *counts = NEW_ZEROED(size_t, comm_get_size(comm));
    counts[comm_get_rank(comm)] = local_count;
    allreduce_values(comm, counts, comm_get_size(comm), MPI_UINT64_T, MPI_SUM);
    return compute_offsets(comm, counts);
}

static void allgather_at_offsets(const struct comm *comm, char *all_items, const size_t *offsets,
                                 size_t item_size)
{
    if (!has_several_ranks(comm))
        return;
    if (offsets[comm->size] * item_size > INT_MAX) {
        for (int rank = 0; rank < comm->size; rank++)
            broadcast_bytes(comm, rank, all_items + offsets[rank] * item_size,
                            (offsets[rank + 1] - offsets[rank]) * item_size);
        return;
    }
    AUTO_FREE int *byte_counts = NEW(int, comm->size);
    AUTO_FREE int *byte_offsets = NEW(int, comm->size);
    for (int rank = 0; rank < comm->size; rank++) {
        byte_counts[rank] = (int)((offsets[rank + 1] - offsets[rank]) * item_size);
        byte_offsets[rank] = (int)(offsets[rank] * item_size);
    }
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, all_items, byte_counts, byte_offsets, MPI_BYTE,
                   comm->handle);
}

void comm_allgather_in_place(const struct comm *comm, void *all_items, size_t count,
                             size_t item_size)
{
    AUTO_FREE size_t *offsets = allgather_offsets(comm, count);
    allgather_at_offsets(comm, all_items, offsets, item_size);
}

/* The local items are in `block`, which is then reallocated, or else in `items`. */
static void *allgather_items(const struct comm *comm, void *block, const void *items, size_t count,
                             size_t item_size, size_t *total_count)
{
    AUTO_FREE size_t *offsets = allgather_offsets(comm, count);
    *total_count = offsets[comm_get_size(comm)];
    char *all_items =
        block ? memory_resize(block, *total_count, item_size) : memory_new(*total_count, item_size);
    if (count)
        memmove(all_items + offsets[comm_get_rank(comm)] * item_size, block ? all_items : items,
                count * item_size);
    allgather_at_offsets(comm, all_items, offsets, item_size);
    return all_items;
}

void *comm_allgather(const struct comm *comm, const void *items, size_t count, size_t item_size,
                     size_t *total_count)
{
    return allgather_items(comm, nullptr, items, count, item_size, total_count);
}

void *comm_allgather_resize(const struct comm *comm, void *items, size_t count, size_t item_size,
                            size_t *total_count)
{
    *total_count = count;
    return has_several_ranks(comm)
               ? allgather_items(comm, items, nullptr, count, item_size, total_count)
               : items;
}

struct request_list {
    MPI_Request *items;
    size_t count;
};

static void start_transfer(const struct comm *comm, struct request_list *requests, char *data,
                           size_t byte_count, int peer_rank, bool is_send)
{
    for (size_t offset = 0; offset < byte_count; offset += MAX_MESSAGE_BYTES) {
        const int size = (int)MIN(byte_count - offset, MAX_MESSAGE_BYTES);
        MPI_Request *request = &requests->items[requests->count++];
        if (is_send)
            MPI_Isend(data + offset, size, MPI_BYTE, peer_rank, 0, comm->handle, request);
        else
            MPI_Irecv(data + offset, size, MPI_BYTE, peer_rank, 0, comm->handle, request);
    }
}

void *comm_alltoallv(const struct comm *comm, const void *items, const size_t *send_counts,
                     size_t item_size, size_t *total_count, size_t *receive_counts)
{
    return comm_alltoallv_into(comm, nullptr, items, send_counts, item_size, total_count,
                               receive_counts);
}

void *comm_alltoallv_into(const struct comm *comm, void *buffer, const void *items,
                          const size_t *send_counts, size_t item_size, size_t *total_count,
                          size_t *receive_counts)
{
    const int rank = comm_get_rank(comm), size = comm_get_size(comm);
    AUTO_FREE size_t *counts = NEW(size_t, size);
    counts[rank] = send_counts[rank];
    if (has_several_ranks(comm))
        MPI_Alltoall(send_counts, 1, MPI_UINT64_T, counts, 1, MPI_UINT64_T, comm->handle);
    AUTO_FREE size_t *send_offsets = compute_offsets(comm, send_counts);
    AUTO_FREE size_t *receive_offsets = compute_offsets(comm, counts);
    *total_count = receive_offsets[size];
    char *sent = (char *)items, *received = buffer ? buffer : memory_new(*total_count, item_size);

    const size_t max_request_count =
        2 * (size_t)size + (send_offsets[size] + *total_count) * item_size / MAX_MESSAGE_BYTES;
    struct request_list requests = {NEW(MPI_Request, max_request_count)};
    /* Each rank starts with its neighbour, so that all do not send to one rank at once. */
    for (int step = 1; step < size; step++) {
        const int source = (rank - step + size) % size, destination = (rank + step) % size;
        start_transfer(comm, &requests, received + receive_offsets[source] * item_size,
                       counts[source] * item_size, source, false);
        if (send_counts[destination])
            start_transfer(comm, &requests, sent + send_offsets[destination] * item_size,
                           send_counts[destination] * item_size, destination, true);
    }
    if (counts[rank])
        memcpy(received + receive_offsets[rank] * item_size, sent + send_offsets[rank] * item_size,
               counts[rank] * item_size);
    if (requests.count)
        MPI_Waitall((int)requests.count, requests.items, MPI_STATUSES_IGNORE);
    free(requests.items);

    if (receive_counts)
        memcpy(receive_counts, counts, size * sizeof *counts);
    return received;
}
