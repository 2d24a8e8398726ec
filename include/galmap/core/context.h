/* The resources that a call may use. The caller owns all of them. */
#pragma once

enum isa : int; /* kernels/isa.h */

/* A context with only `thread_count` and `isa` set is serial: one rank, on the CPU, without a log.
 * It needs no MPI_Init. */
struct context {
    struct comm *comm;     /* parallel/comm.h; nullptr for a single rank */
    struct device *device; /* the rank's GPU; nullptr to compute on the CPU */
    int thread_count;      /* of every OpenMP team; at least 1 */
    enum isa isa;          /* selects the kernels; equal on all ranks */
    const struct log *log; /* core/log.h; nullptr discards messages */

    const struct memory_table *memory_table; /* io/memory_table.h; optional */
    const struct settings *settings;         /* locates parameters in error messages; optional */
    const struct provenance *provenance;     /* io/provenance.h; needed to write an output */
    struct stop_monitor *stop_monitor;       /* parallel/stop_monitor.h; optional */
    struct temporary_files *temporary_files; /* core/temporary_files.h; optional */
};
