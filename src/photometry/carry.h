/* The catalogue's columns that are copied to the output: text ids, and those of `carry`. */
#pragma once

#include "galmap/io/id_column.h"
#include "options_private.h"

/* Initialise with {}. */
struct carried_columns {
    struct table schema;      /* with the output's names */
    const char **input_names; /* [column]; the strings are borrowed */
};

/* Local. Adds the column `id` if `ids` has names. */
void photometry_carry_ids(struct carried_columns *carried, struct id_column ids);

/* Collective. Adds the columns of options->carried_columns, under names that are in none of
 * `output_tables`. */
bool photometry_carry_columns(const struct context *context,
                              const struct photometry_options *options, struct table_reader *reader,
                              const struct table *output_tables, size_t table_count,
                              struct carried_columns *carried, struct error *error);

/* Local. Gives `table` the schema's columns and `row_count` rows. */
void photometry_reserve_carried_columns(const struct carried_columns *carried, struct table *table,
                                        size_t row_count);

/* Local. Writes one request for each of the schema's columns, which `table` must have. Returns the
 * end of the requests. */
struct column_request *photometry_request_carried_columns(const struct carried_columns *carried,
                                                          const struct table *table,
                                                          struct column_request *requests);

void photometry_carried_columns_free(struct carried_columns *carried);
