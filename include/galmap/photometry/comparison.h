/* The `compare` block: fitted properties against those of a reference catalogue, joined on id.
 *
 * The statistics are those of Hemmati et al. (2019). They are computed from integer accumulators,
 * so they need no memory per galaxy and do not depend on the partition of rows among ranks.
 */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/memory.h"
#include "galmap/core/params.h"
#include "galmap/core/table.h"
#include "galmap/io/join.h"

struct hdf5_writer;

/* Declare the block as PARAM_OPTIONAL_BLOCK. */
struct comparison_options;
extern const struct param_block comparison_block;

/* Whether the fitted column `name` is compared. Accepts nullptr. */
bool comparison_has_property(const struct comparison_options *options, const char *name);

struct comparison;

/* Collective. `table` holds the output columns of the fit; a column `reference_<name>` is added for
 * each compared column. If `options` is nullptr, the comparison has no columns and every call
 * succeeds. Borrows `context` and `options`. */
struct comparison *comparison_open(const struct context *context,
                                   const struct comparison_options *options, struct table *table,
                                   struct error *error);

/* Collective; call it once, before comparison_read_batch. Joins the reference catalogue on
 * `fitted_ids`. A temporary file may be created beside `output_path`, which is borrowed. */
bool comparison_join_reference(struct comparison *comparison, struct id_column fitted_ids,
                               const char *output_path, struct error *error);

/* The length of the `accumulators` arrays below, which the caller initialises to 0. */
size_t comparison_get_accumulator_count(const struct comparison *comparison);

/* Adds the names of the reference columns, which `comparison` owns. */
void comparison_list_output_columns(const struct comparison *comparison, struct string_list *names);

/* Local. Fills the reference columns of a batch. */
bool comparison_read_batch(struct comparison *comparison, const struct table *batch,
                           int64_t first_row, struct error *error);

/* Local. Adds the rows of a fitted batch to `accumulators`. */
void comparison_accumulate_batch(const struct comparison *comparison, const struct table *batch,
                                 int64_t *accumulators);

/* Collective. Logs the statistics and writes them to /Comparison/<name>. `accumulators` holds the
 * sums over all ranks. */
void comparison_write_statistics(const struct comparison *comparison, const int64_t *accumulators,
                                 struct hdf5_writer *writer);

/* Collective. */
void comparison_close(struct comparison *comparison);
DEFINE_AUTO_RELEASE(struct comparison, comparison_close);
