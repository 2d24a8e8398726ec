/* Lookup of columns in the files of a halo source. Functions are local unless marked. */
#pragma once

#include "galmap/io/table_reader.h"
#include "source_internal.h"

static inline struct column_request source_make_request(struct file_column column,
                                                        enum value_type type)
{
    return (struct column_request){column.name, type, nullptr, column.is_component,
                                   column.component};
}

/* Returns `prefix` plus the first of the space-separated `aliases` for which `reader` has a column,
 * or nullptr. The source owns the result. */
const char *source_resolve_alias(struct halo_source *source, const struct table_reader *reader,
                                 const char *prefix, const char *aliases);

/* Parses a user's column name, which may omit source->prefix or select a component, as in
 * `pos[0]`. The column need not exist. */
struct file_column source_parse_file_column(struct halo_source *source, const char *name);

bool source_has_file_column(const struct halo_source *source, const char *name);

/* Fails with the table reader's message if `column` does not exist. */
bool source_check_file_column(const struct halo_source *source, struct file_column column,
                              struct error *error);

/* The file column name that is most similar to `name`, or "". */
const char *source_find_nearest_file_column(const struct halo_source *source, const char *name);

/* Collective. Sets *is_varying if the column `name` has several values in a sample of evenly spaced
 * blocks of the files. */
bool source_detect_variation(const struct context *context, struct table_reader *reader,
                             const char *name, bool *is_varying, struct error *error);

void source_close_reader(struct halo_source *source);
