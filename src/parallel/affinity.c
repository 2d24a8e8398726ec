#include "galmap/parallel/affinity.h"

#include <sched.h>
#include <unistd.h>

#include <omp.h>

#include "comm_state.h"
#include "galmap/core/log.h"
#include "galmap/core/memory.h"
#include "galmap/parallel/node.h"

/* The number of this node's ranks, this one included, whose affinity masks overlap this rank's. */
static int count_overlapping_ranks(const struct comm *comm)
{
    if (node_get_size(comm) == 1)
        return 1;
    cpu_set_t local_mask = {};
    AUTO_FREE cpu_set_t *masks = NEW(cpu_set_t, comm->node_size);
    sched_getaffinity(0, sizeof local_mask, &local_mask);
    MPI_Allgather(&local_mask, sizeof local_mask, MPI_BYTE, masks, sizeof local_mask, MPI_BYTE,
                  comm->node_handle);
    int count = 0;
    for (int rank = 0; rank < comm->node_size; rank++) {
        CPU_AND(&masks[rank], &masks[rank], &local_mask);
        count += CPU_COUNT(&masks[rank]) > 0;
    }
    return MAX(count, 1);
}

int affinity_choose_thread_count(const struct context *context, int requested_count)
{
    const int core_count = omp_get_num_procs();
    const int cores_per_rank = MAX(core_count / count_overlapping_ranks(context->comm), 1);
    const int thread_count = requested_count > 0         ? requested_count
                             : getenv("OMP_NUM_THREADS") ? omp_get_max_threads()
                                                         : cores_per_rank;

    const long online_count = sysconf(_SC_NPROCESSORS_ONLN);
    const bool is_bound_by_mpirun = getenv("OMPI_COMM_WORLD_RANK") && core_count < online_count;
    const char *plural = core_count > 1 ? "s" : "";
    if (is_bound_by_mpirun && thread_count > core_count)
        log_warning(context,
                    "%d threads share %d core%s; give mpirun --bind-to none or --map-by slot:PE=%d",
                    thread_count, core_count, plural, thread_count);
    else if (is_bound_by_mpirun && !requested_count &&
             2L * core_count * node_get_size(context->comm) <= online_count)
        log_info(context,
                 "mpirun has bound each rank to %d core%s; --bind-to none frees the others",
                 core_count, plural);
    return thread_count;
}
