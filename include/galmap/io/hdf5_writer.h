/* The writer of all HDF5 outputs.
 *
 * Each file has /Header (Code, Kind, FormatVersion, Seed, Fingerprint, Date, Complete), /Code,
 * /Units and /Parameters, and gets its final name only when it is committed. Groups are created on
 * first use. Functions are collective unless marked local; attributes and datasets that are not
 * "distributed" are taken from the root alone.
 *
 * Errors are sticky: the functions that return void record the first failure, and the next
 * collective function with an `error` parameter reports it on every rank.
 *
 *     AUTO_RELEASE(hdf5_writer_free) struct hdf5_writer *writer =
 *         hdf5_writer_create(context, path, "forest", FORMAT_VERSION, error);
 *     if (!writer)
 *         return false;
 *     hdf5_write_table(writer, "/Scores", &scores);
 *     return hdf5_writer_commit(writer, error);
 */
#pragma once

#include "galmap/core/arrays.h"
#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/core/table.h"
#include "galmap/io/array_shape.h"

struct hdf5_writer;

/* `kind` is a noun such as "forest", which hdf5_reader_open checks. The strings are copied.
 * Returns nullptr on failure. */
struct hdf5_writer *hdf5_writer_create(const struct context *context, const char *path,
                                       const char *kind, int format_version, struct error *error);

/* Marks the file complete, flushes and renames it, removes its checkpoint and logs its path. Only
 * hdf5_writer_free may follow. */
bool hdf5_writer_commit(struct hdf5_writer *writer, struct error *error);

/* Commits the outputs of one stage. All are complete and flushed before the first is renamed, so a
 * write error replaces none, and --resume can finish the renames after a crash. */
bool hdf5_writer_commit_all(struct hdf5_writer *const *writers, size_t writer_count,
                            struct error *error);

/* Removes the temporary file unless it was committed. Accepts nullptr. */
void hdf5_writer_free(struct hdf5_writer *writer);
DEFINE_AUTO_RELEASE(struct hdf5_writer, hdf5_writer_free);

/* Attributes of a group or dataset. An existing attribute is replaced. */
void hdf5_write_double_attribute(struct hdf5_writer *writer, const char *object, const char *name,
                                 double value);
void hdf5_write_int64_attribute(struct hdf5_writer *writer, const char *object, const char *name,
                                int64_t value);
void hdf5_write_string_attribute(struct hdf5_writer *writer, const char *object, const char *name,
                                 const char *value);

/* A dataset of fixed-length strings. */
void hdf5_write_strings(struct hdf5_writer *writer, const char *group, const char *name,
                        const struct string_list *strings);

/* A row-major dataset, with the name, type, unit and description of `quantity`. */
void hdf5_write_array(struct hdf5_writer *writer, const char *group,
                      const struct quantity *quantity, const void *data, struct array_shape shape);

/* One dataset per column. */
void hdf5_write_table(struct hdf5_writer *writer, const char *group, const struct table *table);

/* All ranks' tables, concatenated in rank order and written in parallel. */
void hdf5_write_distributed_table(struct hdf5_writer *writer, const char *group,
                                  const struct table *table);

/* All ranks' arrays, concatenated along the first axis in rank order. */
void hdf5_write_distributed_array(struct hdf5_writer *writer, const char *group,
                                  const struct quantity *quantity, const void *data,
                                  struct array_shape local_shape);

/* Allocates `row_count` rows for each column of `schema`. */
bool hdf5_writer_declare_table(struct hdf5_writer *writer, const char *group,
                               const struct table *schema, int64_t row_count, struct error *error);

/* Local and thread-safe, and calls neither HDF5 nor MPI. Writes some or all of the declared
 * columns, starting at `first_row`. The rows lie within `owned_rows`, which no other rank writes.
 * Values that share a page with anything outside that range are deferred: they stay in memory until
 * hdf5_writer_write_deferred_rows or the commit. */
bool hdf5_write_batch(struct hdf5_writer *writer, const struct table *table, int64_t first_row,
                      struct range owned_rows, struct error *error);

/* Local. As hdf5_write_batch, on all of the context's threads. */
bool hdf5_write_rows(struct hdf5_writer *writer, const struct table *table, int64_t first_row,
                     struct range owned_rows, struct error *error);

/* Local and thread-safe. The bytes of this rank's deferred values. */
size_t hdf5_writer_get_deferred_size(const struct hdf5_writer *writer);

/* Writes the deferred values through parallel HDF5. Other threads may be in hdf5_write_batch. */
bool hdf5_writer_write_deferred_rows(struct hdf5_writer *writer, struct error *error);

/* Local. Keeps written rows in the page cache, for a file that the next stage reads. By default
 * they are evicted once they are on disk. */
void hdf5_writer_keep_page_cache(struct hdf5_writer *writer);

/* Local. The final path. */
const char *hdf5_writer_get_path(const struct hdf5_writer *writer);
