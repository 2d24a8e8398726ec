/* The link between struct comm and MPI. */
#pragma once

#include <mpi.h>

#include "galmap/parallel/comm.h"

/* Collective. Wraps `handle`, which stays the caller's. MPI must be initialised. */
struct comm *comm_new(MPI_Comm handle);

/* Collective. Accepts nullptr. */
void comm_free(struct comm *comm);

/* The handle of a non-null communicator. */
MPI_Comm comm_get_handle(const struct comm *comm);
