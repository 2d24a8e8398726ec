/* One sequential pass over part of a table, in batches. Text is partitioned by bytes and needs no
 * counting pass, so a rank learns its row count only as it reads.
 *
 *     AUTO_RELEASE(table_scan_free) struct table_scan *scan = table_scan_new_local(reader);
 *     const size_t mass = table_scan_add_column(scan, (struct column_request){"mass", TYPE_FLOAT});
 *     for (size_t row_count; (row_count = table_scan_read_batch(scan, error));)
 *         add_masses(table_scan_get_values(scan, mass), row_count);
 *     return table_scan_check_error(scan, error);
 *
 * Functions are local unless marked collective.
 */
#pragma once

#include "galmap/io/table_reader.h"

struct table_scan;

/* The length of the table: text files count in bytes, and other formats in rows. */
int64_t table_scan_get_extent(const struct table_reader *reader);

/* `part` is a subrange of [0, extent). Adjacent parts have adjacent rows. */
struct table_scan *table_scan_new(struct table_reader *reader, struct range part);

/* A scan of this rank's equal part of the extent. */
struct table_scan *table_scan_new_local(struct table_reader *reader);

/* Accepts nullptr. */
void table_scan_free(struct table_scan *scan);
DEFINE_AUTO_RELEASE(struct table_scan, table_scan_free);

/* Call before the first batch; request.data is ignored. Returns the index for
 * table_scan_get_values. A column that is added twice is read once. */
size_t table_scan_add_column(struct table_scan *scan, struct column_request request);

/* Reads the next batch of the part. Returns its row count: 0 at the end, on failure, or if `error`
 * is already set. */
size_t table_scan_read_batch(struct table_scan *scan, struct error *error);

/* The same for the rows that follow the part, once it has ended, in smaller batches. */
size_t table_scan_read_past_end(struct table_scan *scan, struct error *error);

/* A column's values in the last batch. */
const void *table_scan_get_values(const struct table_scan *scan, size_t column_index);

/* The number of rows in all batches so far. */
int64_t table_scan_get_row_count(const struct table_scan *scan);

/* Records which of those rows the message in `error` refers to. Returns false. */
bool table_scan_add_error_location(struct table_scan *scan, int64_t row, struct error *error);

/* Collective. As comm_check_error, and prefixes the message with the file and line of its row. */
bool table_scan_check_error(struct table_scan *scan, struct error *error);
