/* The interfaces through which pipeline/executor.h reads and processes rows. Several threads call
 * each function at once, with different cursors, workspaces and batches. A function calls no MPI,
 * holds h5_lock for any HDF5 call and starts no threads, and a row's values must not depend on the
 * other rows of its batch. */
#pragma once

#include <stdatomic.h>

#include "galmap/core/error.h"
#include "galmap/core/range.h"
#include "galmap/core/table.h"

/* The executor owns all of its memory. The columns of `inputs` are in schema order in one block,
 * each with a capacity of batch_get_stride(rows.count) rows, so consecutive columns of one type
 * form a [column][stride] matrix. Every column is aligned to 64 bytes. */
struct batch {
    struct range rows;     /* of the whole input */
    struct table inputs;   /* filled by the source; an operator may overwrite them */
    struct table *outputs; /* [output], each with rows.count uninitialised rows */
    int64_t *accumulators; /* counts and fixed-point sums, which an operator only adds to */
    const atomic_bool *is_cancelled;
    void *scratch, *stream; /* for launch_batch: uninitialised device memory, and a cudaStream_t */
};

/* Leaves at least 64 rows of padding. An odd multiple of 64 avoids cache set conflicts. */
static inline size_t batch_get_stride(size_t row_count)
{
    return ((row_count + 127) / 64 | 1) * 64;
}

/* An operator should poll this if a batch can take longer than about a second. */
static inline bool batch_is_cancelled(const struct batch *batch)
{
    return atomic_load_explicit(batch->is_cancelled, memory_order_relaxed);
}

struct batch_source {
    void *(*create_cursor)(const void *source); /* optional; the cursor is then the source */
    /* Fills batch->inputs, and the outputs' columns named in executor_config.source_columns. It
     * may instead point a source column at memory that outlives the pass. */
    bool (*read_batch)(void *cursor, struct batch *batch, struct error *error);
    void (*free_cursor)(void *cursor);
};

/* Only process_batch is required. */
struct batch_operator {
    void *(*create_workspace)(const void *model);
    void (*free_workspace)(void *workspace);
    /* Fills the output columns and the accumulators, on the CPU. If the batch is cancelled, it may
     * instead return false without setting `error`. */
    bool (*process_batch)(const void *model, void *workspace, struct batch *batch,
                          struct error *error);
    /* Runs on the host after either device, for work that needs files. After a GPU, `inputs` are as
     * the source left them, and the workspace holds nothing of this batch. */
    bool (*complete_batch)(const void *model, void *workspace, struct batch *batch,
                           struct error *error);

    /* The bytes of batch->scratch. It must not decrease as row_count increases. */
    size_t (*get_scratch_size)(const void *model, size_t row_count);
    /* Enqueues the work of process_batch on batch->stream, without waiting, and returns a
     * cudaError_t. The structs are in host memory; the columns' data, the accumulators and the
     * scratch are in device memory. The data of source columns are nullptr. Without this function,
     * the operator runs on the CPU. */
    int (*launch_batch)(const void *model, const struct batch *batch);
    /* Called for a sampled value that differs between the CPU (`expected`) and the GPU (`actual`),
     * directly after process_batch on `expected` with this workspace. Both batches are on the host
     * and have the same rows; actual->inputs are as the source left them. Without this function,
     * any difference stops the job. */
    bool (*is_within_tolerance)(const void *model, void *workspace, const struct batch *expected,
                                const struct batch *actual, size_t output, size_t column,
                                size_t row);
};
