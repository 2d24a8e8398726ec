/* Movement of rows and records between ranks. Every call is collective. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/hash_partition.h"
#include "galmap/core/table.h"

/* Moves each row to rank destinations[row], one column at a time. Rows arrive ordered by source
 * rank, then in their previous order. All ranks have the same columns. */
void table_exchange_rows(const struct context *context, struct table *table,
                         const int *destinations);

/* Replaces the rows by those of all ranks, in rank order. */
void table_allgather_rows(const struct context *context, struct table *table);

/* Sends each record to the rank hash_get_bucket(key, HASH_FIELD_HIGH, rank count). Returns the
 * `received_count` records that arrive, ordered by source rank; the caller frees them. */
void *exchange_records_by_key(const struct context *context, struct keyed_records records,
                              size_t *received_count);
