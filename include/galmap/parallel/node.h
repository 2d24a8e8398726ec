/* Memory that the ranks of one node share. */
#pragma once

#include <stddef.h>

#include "galmap/parallel/comm.h"

/* Local. This rank's index among the ranks of its node, and their number. */
int node_get_rank(const struct comm *comm);
int node_get_size(const struct comm *comm);

/* Local. The name of this rank's host, for messages. The caller frees it. */
char *node_get_host_name();

/* Collective over all ranks. The largest page size of any host. No two hosts may write to one such
 * page of a file without coordination. */
size_t node_get_max_page_size(const struct comm *comm);

/* Collective over all ranks. Allocates one uninitialised block for each node, aligned and padded as
 * by NEW. Untouched pages use no memory. A node's ranks pass the same `byte_count`. Returns nullptr
 * if any node has too little shared memory, or if `error` is already set. */
void *node_memory_new(struct comm *comm, size_t byte_count, struct error *error);

/* Everything below is collective over the node. */

/* Accepts nullptr, and a block from NEW. All ranks free shared blocks in the same order. */
void node_memory_free(struct comm *comm, void *block);

/* A barrier that also makes each rank's writes to shared blocks visible to the others. */
void node_synchronise_memory(const struct comm *comm);

/* Sets each flag that any rank of the node has set. */
void node_allreduce_flags(const struct comm *comm, unsigned char *flags, size_t count);
