/* Collects one thread's neighbour searches, and computes their sums on a GPU in batches. A sample
 * of each batch is checked against the CPU. All functions are local. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/kernels/spatial/neighbours.h"

struct neighbour_queue;

/* Borrows the arguments. context->device must be set. */
struct neighbour_queue *neighbour_queue_new(const struct context *context,
                                            const struct neighbour_sums *sums);

/* Discards any searches that were not flushed. Accepts nullptr. */
void neighbour_queue_free(struct neighbour_queue *queue);

/* Copies `search`. Its sums are stored by the time that neighbour_queue_flush returns. */
bool neighbour_queue_add_search(struct neighbour_queue *queue,
                                const struct neighbour_search *search, struct error *error);

bool neighbour_queue_flush(struct neighbour_queue *queue, struct error *error);
