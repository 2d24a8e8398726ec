/* The raw columns that a `photometry` block reads, and their conversion. All functions are local.
 */
#pragma once

#include "galmap/io/table_reader.h"
#include "galmap/photometry/batch.h"
#include "options_private.h"

/* Immutable once initialised. */
struct photometry_layout {
    struct photometry_conversion conversion;
    struct photometry_band_conversion *bands; /* conversion.bands */
    struct table schema;                      /* the raw columns */
    struct string_list column_names;          /* in the catalogue, for each raw column index */
    size_t redshift_column_count;             /* the redshift and its error come first */
};

/* `table` must have the bands' columns, and the other parameters are those of
 * photometry_open_reader. Call photometry_layout_free even after a failure. */
bool photometry_init_layout(const struct context *context, const struct photometry_options *options,
                            const struct table_reader *table, const struct string_list *band_names,
                            const double *milky_way, struct photometry_layout *layout,
                            struct error *error);

void photometry_layout_free(struct photometry_layout *layout);
