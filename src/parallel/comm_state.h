/* The contents of a communicator. */
#pragma once

#include "galmap/parallel/comm_mpi.h"

struct shared_window {
    void *block;
    size_t byte_count;
    MPI_Win handle;
    struct shared_window *next;
};

struct comm {
    MPI_Comm handle, node_handle;
    int rank, size;
    int node_rank, node_size;
    bool is_on_root_node;
    struct shared_window *windows; /* from node_memory_new */
    double shared_capacity;        /* the free shared memory before the first window, in bytes */
};
