/* A left join on the keys of ids: float columns of a right table in the row order of a left table,
 * in constant memory.
 *
 * Tables with the same ids in the same order are read in parallel. Otherwise all ranks run an
 * external hash join once, through a temporary file of about 40 bytes per row.
 */
#pragma once

#include "galmap/io/id_column.h"

struct join;

/* Collective. Opens the right table, and checks that it has the columns. The strings are borrowed.
 * Returns nullptr on failure. */
struct join *join_open(const struct context *context, const struct string_list *paths,
                       const char *id_name, const char *const *column_names, size_t column_count,
                       struct error *error);

/* Collective; call once, before join_read_rows. The temporary file is created beside
 * `output_path`, which is borrowed. */
bool join_match_ids(struct join *join, struct id_column left_key, const char *output_path,
                    struct error *error);

/* Local and thread-safe. Fills values[column] for `rows` of the left table. Unless the tables are
 * aligned, an id that is missing from the right table, or repeated there with different values,
 * gives NaN. */
bool join_read_rows(const struct join *join, struct range rows, float *const *values,
                    struct error *error);

/* Collective. Accepts nullptr. */
void join_close(struct join *join);
DEFINE_AUTO_RELEASE(struct join, join_close);
