#include "galmap/photometry/reader.h"

#include <math.h>
#include <string.h>

#include "band_unit.h"
#include "carry.h"
#include "conversion.h"
#include "galmap/core/log.h"
#include "galmap/io/table_reader.h"
#include "galmap/parallel/comm.h"

struct photometry_reader {
    const struct context *context;
    const struct photometry_options *options;
    struct photometry_layout layout;
    struct table_reader *table;
    struct id_column ids;
    struct carried_columns carried;
    struct join *redshift_join;       /* nullptr unless the redshifts are in a second table */
    struct photometry_cursor *cursor; /* for photometry_read_batch */
    struct scratch raw_columns;       /* likewise */
};

struct photometry_cursor {
    const struct photometry_reader *reader;
    struct table_cursor *table; /* nullptr in the reader's own cursor, which reads on all threads */
    struct column_request *requests;
};

/* Release the result with string_list_free. */
static struct string_list list_required_columns(const struct photometry_options *options)
{
    const struct photometry_band_options *bands = options->bands.items;
    struct string_list names = {};
    for (size_t i = 0; i < options->bands.count; i++) {
        string_list_add(&names, bands[i].flux_column);
        string_list_add(&names, bands[i].error_column);
        if (bands[i].limit_column)
            string_list_add(&names, bands[i].limit_column);
    }
    const struct photometry_redshift_options *redshift = options->redshift;
    if (redshift && redshift->paths.count == 0) {
        string_list_add(&names, redshift->column);
        if (redshift->error_column)
            string_list_add(&names, redshift->error_column);
    }
    if (options->aperture)
        string_list_add(&names, options->aperture->column);
    if (options->ebv_column)
        string_list_add(&names, options->ebv_column);
    string_list_add_all(&names, &options->carried_columns);
    return names;
}

static struct table_reader *open_table(const struct context *context,
                                       const struct photometry_options *options,
                                       const struct string_list *paths, bool is_scan_only,
                                       struct error *error)
{
    AUTO_CLEANUP(string_list_free) struct string_list names = list_required_columns(options);
    string_list_add(&names, options->id_column ? options->id_column : "id");
    struct table_reader_options table_options = {names.items, names.count,
                                                 .is_scan_only = is_scan_only, .hdu = options->hdu};
    return table_reader_open(context, paths, &table_options, error);
}

/* Collective. Fails if a column is missing. */
static bool check_required_columns(const struct context *context,
                                   const struct photometry_options *options,
                                   struct table_reader *table, struct error *error)
{
    AUTO_CLEANUP(string_list_free) struct string_list names = list_required_columns(options);
    for (size_t i = 0; i < names.count; i++)
        if (!table_reader_has_column(table, names.items[i]) &&
            !table_reader_read_rows(table, (struct range){},
                                    &(struct column_request){names.items[i], TYPE_FLOAT}, 1, error))
            break;
    return comm_check_error(context->comm, error);
}

bool photometry_check_header(const struct context *context,
                             const struct photometry_options *options, struct error *error)
{
    const struct string_list first_path = {1, options->paths.items};
    AUTO_RELEASE(table_reader_close)
    struct table_reader *table = open_table(context, options, &first_path, true, error);
    if (!table || !check_required_columns(context, options, table, error))
        return false;
    const struct photometry_band_options *bands = options->bands.items;
    for (size_t i = 0; i < options->bands.count; i++)
        if (!photometry_resolve_band_unit(context, options, &bands[i], table,
                                          &(struct photometry_band_unit){}, error))
            return false;
    return true;
}

/* Collective. Sets reader->ids. A specified column that is missing is reported by the first read.
 */
static bool select_id_column(struct photometry_reader *reader, struct error *error)
{
    const struct photometry_options *options = reader->options;
    const char *name = options->id_column ? options->id_column : "id";
    const bool has_ids = table_reader_has_column(reader->table, name) ||
                         (options->id_column && strcmp(name, "none") != 0);
    reader->ids = (struct id_column){reader->table, has_ids ? name : nullptr};
    if (!id_column_measure_width(&reader->ids, options->is_id_text, error))
        return false;
    photometry_carry_ids(&reader->carried, reader->ids);
    return true;
}

/* Collective. Does nothing unless the redshifts are in a second table. */
static bool open_redshift_table(struct photometry_reader *reader, struct error *error)
{
    const struct photometry_redshift_options *redshift = reader->options->redshift;
    if (!redshift || redshift->paths.count == 0)
        return true;
    if (!reader->ids.name)
        return param_set_error(reader->context->settings, &reader->options->id_column, error,
                               "specify the id column on which the redshifts are joined");
    const char *column_names[] = {redshift->column, redshift->error_column};
    reader->redshift_join = join_open(reader->context, &redshift->paths,
                                      redshift->id_column ? redshift->id_column : reader->ids.name,
                                      column_names, redshift->error_column ? 2 : 1, error);
    return reader->redshift_join != nullptr;
}

/* Collective. Reads zero rows, which fails if a column is missing. */
static bool check_columns(struct photometry_reader *reader, struct error *error)
{
    AUTO_CLEANUP(photometry_batch_free) struct photometry_batch empty_batch = {};
    photometry_read_batch(reader, (struct range){}, &empty_batch, error);
    return comm_check_error(reader->context->comm, error);
}

/* Magnitudes that are read as fluxes give a flat spectrum, which young models fit with a plausible
 * mass, so the results do not reveal the mistake. */
static void warn_if_flux_is_magnitude(const struct photometry_reader *reader)
{
    constexpr int SAMPLE_ROW_COUNT = 200;
    constexpr int MIN_VALID_COUNT = 50;
    const struct photometry_conversion *conversion = &reader->layout.conversion;
    size_t value_count = SAMPLE_ROW_COUNT * conversion->band_count, request_count = 0;
    AUTO_FREE struct column_request *requests = NEW(struct column_request, conversion->band_count);
    AUTO_FREE float *values = NEW_ZEROED(float, value_count);
    for (size_t b = 0; b < conversion->band_count; b++) {
        const struct photometry_band_conversion *band = &conversion->bands[b];
        if (band->flux_column != PHOTOMETRY_NO_COLUMN && !band->is_magnitude)
            requests[request_count++] =
                (struct column_request){reader->layout.column_names.items[band->flux_column],
                                        TYPE_FLOAT, values + b * SAMPLE_ROW_COUNT};
    }
    struct range rows = {};
    if (comm_is_root(reader->context->comm))
        rows.count = MIN(SAMPLE_ROW_COUNT, photometry_get_row_count(reader));
    if (request_count == 0 ||
        !table_reader_read_rows(reader->table, rows, requests, request_count, &(struct error){}))
        return;

    size_t valid_count = 0, magnitude_like_count = 0;
    for (size_t i = 0; i < value_count; i++) {
        valid_count += values[i] != 0 && fabsf(values[i]) < PHOTOMETRY_SENTINEL_THRESHOLD;
        magnitude_like_count += values[i] > 12 && values[i] < 35;
    }
    if (valid_count >= MIN_VALID_COUNT && 20 * magnitude_like_count > 19 * valid_count)
        log_warning(reader->context,
                    "over 95%% of the fluxes in the first %lld rows are between 12 and 35; if they "
                    "are magnitudes, set `unit: AB`",
                    (long long)rows.count);
}

struct photometry_reader *photometry_open_reader(const struct context *context,
                                                 const struct photometry_options *options,
                                                 const struct string_list *band_names,
                                                 const double *milky_way, struct error *error)
{
    AUTO_RELEASE(photometry_reader_close)
    struct photometry_reader *reader = NEW(struct photometry_reader, 1);
    *reader = (struct photometry_reader){context, options};
    reader->table = open_table(context, options, &options->paths, false, error);
    if (!reader->table || !check_required_columns(context, options, reader->table, error) ||
        !photometry_init_layout(context, options, reader->table, band_names, milky_way,
                                &reader->layout, error) ||
        !select_id_column(reader, error) || !open_redshift_table(reader, error))
        return nullptr;
    reader->cursor = photometry_cursor_new(reader);
    table_cursor_free(MOVE_POINTER(reader->cursor->table));
    if (!check_columns(reader, error))
        return nullptr;
    warn_if_flux_is_magnitude(reader);
    return MOVE_POINTER(reader);
}

struct id_column photometry_get_id_column(const struct photometry_reader *reader)
{
    return reader->ids;
}

void photometry_set_id_type(const struct photometry_reader *reader, struct table *table)
{
    struct column *column = table_find_column(table, "id");
    if (reader->ids.text_width == 0)
        return;
    column->quantity.type = TYPE_TEXT;
    column->width = reader->ids.text_width;
    column->data =
        memory_resize(column->data, MAX(table->row_count, table->capacity), column->width);
}

bool photometry_add_output_columns(struct photometry_reader *reader, struct table *tables,
                                   size_t table_count, struct error *error)
{
    const struct table *schema = &reader->carried.schema;
    const size_t first_column = schema->column_count;
    if (!photometry_carry_columns(reader->context, reader->options, reader->table, tables,
                                  table_count, &reader->carried, error))
        return false;
    for (size_t i = 0; i < table_count; i++) {
        photometry_set_id_type(reader, &tables[i]);
        for (size_t c = first_column; c < schema->column_count; c++)
            table_add_vector_column(&tables[i], &schema->columns[c].quantity,
                                    schema->columns[c].width);
    }
    return check_columns(reader, error);
}

bool photometry_join_redshifts(struct photometry_reader *reader, const char *output_path,
                               struct error *error)
{
    return !reader->redshift_join ||
           join_match_ids(reader->redshift_join, photometry_get_id_column(reader), output_path,
                          error);
}

int64_t photometry_get_row_count(const struct photometry_reader *reader)
{
    return table_reader_get_row_count(reader->table);
}

const struct photometry_conversion *
photometry_get_conversion(const struct photometry_reader *reader)
{
    return &reader->layout.conversion;
}

const struct table *photometry_get_raw_schema(const struct photometry_reader *reader)
{
    return &reader->layout.schema;
}

void photometry_list_output_columns(const struct photometry_reader *reader,
                                    struct string_list *names)
{
    if (reader->ids.text_width == 0)
        string_list_add(names, "id");
    for (size_t c = 0; c < reader->carried.schema.column_count; c++)
        string_list_add(names, reader->carried.schema.columns[c].quantity.name);
}

struct photometry_cursor *photometry_cursor_new(const struct photometry_reader *reader)
{
    struct photometry_cursor *cursor = NEW(struct photometry_cursor, 1);
    *cursor = (struct photometry_cursor){
        .reader = reader,
        .table = table_cursor_new(reader->table),
        .requests = NEW(struct column_request, reader->layout.schema.column_count + 1 +
                                                   reader->options->carried_columns.count),
    };
    return cursor;
}

/* `carried` has the carried columns. `ids` is written unless the ids are names. */
static bool read_columns(struct photometry_cursor *cursor, struct range rows,
                         struct photometry_raw_columns raw, struct table *carried, int64_t *ids,
                         struct error *error)
{
    const struct photometry_reader *reader = cursor->reader;
    const struct photometry_layout *layout = &reader->layout;
    struct column_request *request =
        photometry_request_carried_columns(&reader->carried, carried, cursor->requests);
    if (reader->ids.name && reader->ids.text_width == 0)
        *request++ = (struct column_request){reader->ids.name, TYPE_INT64, ids};
    for (size_t c = 0, column = 0; c < layout->schema.column_count; c++) {
        const enum value_type type = layout->schema.columns[c].quantity.type;
        if (c >= layout->redshift_column_count || !reader->redshift_join)
            *request++ = (struct column_request){layout->column_names.items[column], type,
                                                 raw.data + column * raw.stride};
        column += type_get_size(type) / sizeof(float);
    }
    const size_t request_count = request - cursor->requests;
    if (cursor->table
            ? !table_cursor_read_rows(cursor->table, rows, cursor->requests, request_count, error)
            : !table_reader_read_rows(reader->table, rows, cursor->requests, request_count, error))
        return false;
    for (int64_t i = 0; !reader->ids.name && i < rows.count; i++)
        ids[i] = rows.first + i;
    return !reader->redshift_join ||
           join_read_rows(reader->redshift_join, rows, (float *[]){raw.data, raw.data + raw.stride},
                          error);
}

bool photometry_cursor_read_columns(struct photometry_cursor *cursor, struct range rows,
                                    struct photometry_raw_columns raw, struct table *output,
                                    struct error *error)
{
    return read_columns(cursor, rows, raw, output, table_find_column(output, "id")->data, error);
}

void photometry_cursor_free(struct photometry_cursor *cursor)
{
    if (!cursor)
        return;
    table_cursor_free(cursor->table);
    free(cursor->requests);
    free(cursor);
}

bool photometry_read_batch(struct photometry_reader *reader, struct range rows,
                           struct photometry_batch *batch, struct error *error)
{
    const struct photometry_layout *layout = &reader->layout;
    const size_t row_count = (size_t)rows.count;
    photometry_batch_reserve_rows(batch, row_count, layout->conversion.band_count);
    photometry_reserve_carried_columns(&reader->carried, &batch->carried, row_count);
    const struct photometry_raw_columns raw = {
        scratch_reserve(&reader->raw_columns, layout->column_names.count * batch->stride,
                        sizeof(float)),
        batch->stride};
    if (!read_columns(reader->cursor, rows, raw, &batch->carried, batch->id, error))
        return false;
    if (reader->ids.text_width > 0)
        photometry_compute_id_keys(&batch->carried, batch->id);
    photometry_convert_rows(&layout->conversion, raw, row_count, batch);
    return true;
}

void photometry_reader_close(struct photometry_reader *reader)
{
    if (!reader)
        return;
    photometry_cursor_free(reader->cursor);
    photometry_carried_columns_free(&reader->carried);
    join_close(reader->redshift_join);
    table_reader_close(reader->table);
    photometry_layout_free(&reader->layout);
    free(reader->raw_columns.data);
    free(reader);
}
