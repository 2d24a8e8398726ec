/* Fills output tables, batch by batch, on all ranks and threads.
 *
 * Each worker thread owns one batch, which it reads, processes and writes. There are more workers
 * than workspaces, so context->thread_count of them compute while the others wait for I/O. The
 * calling thread alone uses MPI: a few times a second it exchanges progress, errors and stop
 * requests, and it saves checkpoints. A job resumes from them on any number of ranks.
 *
 * With context->device, each worker also owns a stream: its batch is read into pinned memory,
 * uploaded once, downloaded once, and a sample of it is checked against the CPU.
 */
#pragma once

#include "galmap/core/arrays.h"
#include "galmap/core/batch.h"
#include "galmap/io/hdf5_writer.h"

/* Everything that it points to is borrowed. */
struct executor_config {
    const char *task_name, *item_name; /* For the log: "painting", "halos". */

    const struct batch_source *source_ops; /* nullptr if the operator needs no input from files. */
    const void *source;
    const struct table *input_schema; /* The columns of batch->inputs, or nullptr. */
    /* The output columns that the source fills. They are not copied to or from a GPU. */
    struct string_list source_columns;
    const struct batch_operator *operator_ops;
    const void *model;

    /* Output i gets a table with the columns of schemas[i], in `group`. */
    struct hdf5_writer *const *writers;
    const struct table *schemas;
    size_t output_count;
    const char *group;
    /* If `writers` is nullptr, for a single rank: empty tables that receive the outputs. */
    struct table *memory_outputs;

    int64_t row_count;           /* Over all ranks. */
    int64_t max_batch_row_count; /* About a second of one thread's work, at most. */
    /* The rows that this rank stores. If nullptr, blocks of rows go to the ranks round-robin. */
    const struct range *local_rows;

    /* Initially 0. Receives the sums over all batches, on every rank. */
    int64_t *accumulators;
    size_t accumulator_count;
};

/* Collective. Declares the tables, restores any checkpoint and processes the remaining rows. Fails
 * with the error of the earliest invalid batch or, after a stop request, with STATUS_CHECKPOINT.
 * The caller commits and frees the writers, and frees any memory_outputs even on failure. */
bool executor_run(const struct context *context, const struct executor_config *config,
                  struct error *error);

/* Local. The number of batches that a rank has in memory at once. */
int executor_get_worker_count(const struct context *context);
