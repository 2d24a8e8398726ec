#include "galmap/parallel/node.h"

#include <stdatomic.h>
#include <stdint.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "comm_state.h"
#include "galmap/core/memory.h"
#include "galmap/core/string.h"

constexpr int ALIGNMENT = 64;

/* Open MPI requires 5% more free space than a window, and adds its own state to it. */
constexpr double WINDOW_SIZE_FACTOR = 1.05;
constexpr double WINDOW_OVERHEAD_BYTES = 64 << 10;

int node_get_rank(const struct comm *comm)
{
    return comm ? comm->node_rank : 0;
}

int node_get_size(const struct comm *comm)
{
    return comm ? comm->node_size : 1;
}

char *node_get_host_name()
{
    struct utsname system = {};
    uname(&system);
    return string_format("%s", system.nodename);
}

size_t node_get_max_page_size(const struct comm *comm)
{
    double page_size = (double)sysconf(_SC_PAGESIZE);
    comm_allreduce_max_array(comm, &page_size, 1);
    return (size_t)page_size;
}

/* MPI would abort in the allocation, or a rank would get SIGBUS on touching the pages. Earlier
 * windows count in full, although their untouched pages still appear to be free. */
static void check_shared_capacity(struct comm *comm, size_t byte_count, struct error *error)
{
    const char *directory = getenv("OMPI_MCA_osc_sm_backing_directory");
    directory = directory ? directory : "/dev/shm";
    struct statvfs status;
    if (statvfs(directory, &status) != 0 || status.f_blocks == 0) /* 0 is a tmpfs without limit */
        return;
    const double free_bytes = (double)status.f_bavail * (double)status.f_frsize;
    if (!comm->windows)
        comm->shared_capacity = free_bytes;
    double allocated_bytes = 0;
    for (const struct shared_window *window = comm->windows; window; window = window->next)
        allocated_bytes += (double)window->byte_count;
    const double required_bytes =
        allocated_bytes + WINDOW_SIZE_FACTOR * (double)byte_count + WINDOW_OVERHEAD_BYTES;
    const double available_bytes = MIN(comm->shared_capacity, allocated_bytes + free_bytes);
    if (required_bytes <= available_bytes)
        return;
    AUTO_FREE char *host_name = node_get_host_name();
    error_set(error,
              "%s on host %s has %.3g MB free, but the host's %d ranks need at least %.3g MB of "
              "shared memory; enlarge it (--shm-size in Docker), or run one rank on each host, "
              "with --threads",
              directory, host_name, available_bytes * 1e-6, comm->node_size, required_bytes * 1e-6);
}

void *node_memory_new(struct comm *comm, size_t byte_count, struct error *error)
{
    if (node_get_size(comm) > 1 && comm->node_rank == 0)
        check_shared_capacity(comm, byte_count, error);
    if (!comm_check_error(comm, error))
        return nullptr;
    if (node_get_size(comm) == 1)
        return NEW(char, byte_count);

    struct shared_window *window = NEW(struct shared_window, 1);
    MPI_Aint size = comm->node_rank == 0 ? (MPI_Aint)(byte_count + ALIGNMENT + MEMORY_PADDING) : 0;
    char *base;
    int displacement_unit;
    MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, comm->node_handle, &base, &window->handle);
    MPI_Win_shared_query(window->handle, 0, &size, &displacement_unit, &base);
    window->block = base + -(uintptr_t)base % ALIGNMENT;
    window->byte_count = byte_count;
    window->next = comm->windows;
    comm->windows = window;
    return window->block;
}

void node_memory_free(struct comm *comm, void *block)
{
    for (struct shared_window **link = comm ? &comm->windows : nullptr; link && *link;
         link = &(*link)->next) {
        struct shared_window *window = *link;
        if (window->block == block) {
            *link = window->next;
            MPI_Win_free(&window->handle);
            free(window);
            return;
        }
    }
    free(block);
}

void node_synchronise_memory(const struct comm *comm)
{
    if (node_get_size(comm) == 1)
        return;
    atomic_thread_fence(memory_order_seq_cst);
    MPI_Barrier(comm->node_handle);
    atomic_thread_fence(memory_order_seq_cst);
}

void node_allreduce_flags(const struct comm *comm, unsigned char *flags, size_t count)
{
    if (node_get_size(comm) > 1)
        MPI_Allreduce(MPI_IN_PLACE, flags, (int)count, MPI_UNSIGNED_CHAR, MPI_MAX,
                      comm->node_handle);
}
