/* Reads this rank's rows of a halo source in batches, and applies the column transforms. */
#pragma once

#include "galmap/core/table.h"
#include "source_internal.h"

struct halo_reader;

/* Collective. Prepares to read the columns of `schema`. Returns nullptr on failure. */
struct halo_reader *halo_reader_new(struct halo_source *source, const struct table *schema,
                                    struct error *error);

/* Local. Accepts nullptr. */
void halo_reader_free(struct halo_reader *reader);
DEFINE_AUTO_RELEASE(struct halo_reader, halo_reader_free)

/* Local. The scan of this rank's rows. So that text is parsed only once, a caller may add columns
 * to it and read its first batches, passing each of them to halo_reader_append_batch. */
struct table_scan *halo_reader_get_scan(const struct halo_reader *reader);

/* Local. Converts, validates and appends the scan's last batch, of `row_count` rows. */
bool halo_reader_append_batch(struct halo_reader *reader, size_t row_count, struct error *error);

/* Collective. Reads the remaining batches, and moves this rank's rows, in file order, to `halos`.
 * Sets the source's redshift if a snapshot was selected. Only halo_reader_free may follow. */
bool halo_reader_finish(struct halo_reader *reader, struct table *halos, struct error *error);
