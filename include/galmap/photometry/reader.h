/* Reads an observed catalogue in batches, and converts it to corrected fluxes in uJy. */
#pragma once

#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/io/join.h"
#include "galmap/photometry/batch.h"
#include "galmap/photometry/options.h"

struct photometry_reader;

/* Collective. Fails if the first file lacks a required column or contradicts the units. Does not
 * count rows. */
bool photometry_check_header(const struct context *context,
                             const struct photometry_options *options, struct error *error);

/* Collective. Batches have the bands of `band_names`, in that order; a band that `options` omits is
 * missing in every row. milky_way[b] is the default Galactic extinction of band b per unit E(B-V),
 * in mag, or NaN. Fails if `options` has a band that is not in `band_names`, or if the files lack a
 * column. Borrows `context` and `options`. */
struct photometry_reader *photometry_open_reader(const struct context *context,
                                                 const struct photometry_options *options,
                                                 const struct string_list *band_names,
                                                 const double *milky_way, struct error *error);

/* Collective; call it once, before photometry_read_batch. Joins the redshift table, if there is
 * one, on id. A temporary file may be created beside `output_path`, which is borrowed. */
bool photometry_join_redshifts(struct photometry_reader *reader, const char *output_path,
                               struct error *error);

/* Collective; call it at most once, before photometry_read_batch. Adds the carried columns to each
 * of `tables`, and gives its column `id` the catalogue's type. */
bool photometry_add_output_columns(struct photometry_reader *reader, struct table *tables,
                                   size_t table_count, struct error *error);

/* Local. Changes the column `id` of `table` to text if the catalogue's ids are names. */
void photometry_set_id_type(const struct photometry_reader *reader, struct table *table);

int64_t photometry_get_row_count(const struct photometry_reader *reader);
struct id_column photometry_get_id_column(const struct photometry_reader *reader);

/* The columns of struct photometry_raw_columns, and their conversion. */
const struct table *photometry_get_raw_schema(const struct photometry_reader *reader);
const struct photometry_conversion *
photometry_get_conversion(const struct photometry_reader *reader);

/* Adds `id` and the names of the carried columns in the output, which `reader` owns. */
void photometry_list_output_columns(const struct photometry_reader *reader,
                                    struct string_list *names);

/* Local, and for one thread at a time. */
bool photometry_read_batch(struct photometry_reader *reader, struct range rows,
                           struct photometry_batch *batch, struct error *error);

/* The state of one reading thread. Its functions are local, and start no OpenMP team. */
struct photometry_cursor;

/* Free the cursor before closing `reader`. */
struct photometry_cursor *photometry_cursor_new(const struct photometry_reader *reader);

/* Reads unconverted values into `raw`, and fills the columns of photometry_list_output_columns in
 * `output`. */
bool photometry_cursor_read_columns(struct photometry_cursor *cursor, struct range rows,
                                    struct photometry_raw_columns raw, struct table *output,
                                    struct error *error);

/* Accepts nullptr. */
void photometry_cursor_free(struct photometry_cursor *cursor);
DEFINE_AUTO_RELEASE(struct photometry_cursor, photometry_cursor_free);

/* Collective. */
void photometry_reader_close(struct photometry_reader *reader);
DEFINE_AUTO_RELEASE(struct photometry_reader, photometry_reader_close);
