/* A FITS binary table, followed by the redshift grid as an image. The library formats everything
 * but the table's rows, which the threads write at their offsets. */
#include "export_writer.h"

#include <ctype.h>
#include <endian.h>

#include <fitsio.h>

#include "galmap/core/string.h"

constexpr int BLOCK_ROW_COUNT = 256;
constexpr size_t FITS_BLOCK_BYTES = 2880;
constexpr size_t FITS_CARD_BYTES = 80;
constexpr int MAX_FITS_COLUMNS = 999;
constexpr int MAX_NAME_LENGTH = 60; /* With a suffix, at most a card's 68 characters. */
constexpr int MAX_KEYWORD_LENGTH = 32;
constexpr int MAX_HIERARCH_LENGTH = 60; /* Of the keyword and its string together. */

struct fits_writer {
    struct export_file file;
    size_t row_size;
    char *bytes; /* The whole file, for a table of no rows. */
    size_t capacity, size, rows_start;
};

/* A name is printable ASCII and starts with a letter, a digit or _. The caller frees it. */
static char *create_column_name(const char *name, const struct string_list *earlier_names)
{
    char *result = string_format("%.*s", MAX_NAME_LENGTH, name);
    for (char *c = result; *c; c++)
        if (!(c == result ? isalnum((unsigned char)*c) : isprint((unsigned char)*c)) || *c == '\'')
            *c = '_';
    const size_t length = strlen(result);
    for (int suffix = 2; string_list_contains(earlier_names, result); suffix++) {
        result[length] = '\0';
        string_append(&result, "_%d", suffix);
    }
    return result;
}

static void create_table(fitsfile *handle, const struct table *schema, int *status)
{
    AUTO_CLEANUP(memory_pool_free) struct memory_pool pool = {};
    AUTO_CLEANUP(string_list_free) struct string_list names = {};
    AUTO_FREE char **forms = NEW(char *, schema->column_count);
    AUTO_FREE const char **units = NEW(const char *, schema->column_count);
    static const char type_codes[] = {
        [TYPE_INT64] = 'K', [TYPE_FLOAT] = 'E', [TYPE_DOUBLE] = 'D', [TYPE_TEXT] = 'A'};
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        char *name = create_column_name(column->quantity.name, &names);
        string_list_add(&names, memory_pool_add_block(&pool, name));
        forms[i] = memory_pool_add_block(
            &pool, string_format("%zu%c", column->width, type_codes[column->quantity.type]));
        units[i] = metadata_get_fits_unit(column);
    }
    fits_create_tbl(handle, BINARY_TBL, 0, (int)names.count, (char **)names.items, forms,
                    (char **)units, "GALMAP", status);
    for (size_t i = 0; i < schema->column_count; i++) {
        AUTO_FREE char *keyword = string_format("TCOMM%zu", i + 1);
        fits_write_key_longstr(handle, keyword, schema->columns[i].quantity.description, nullptr,
                               status);
    }
}

/* The library writes a long keyword as HIERARCH. A keyword of the standard is omitted. */
static void write_keyword(fitsfile *handle, const struct metadata_entry *entry, int *status)
{
    /* The library loses characters of a HIERARCH string that continues on further cards. */
    const bool is_shortened = entry->type == TYPE_TEXT && strlen(entry->name) > 8 &&
                              strlen(entry->name) + strlen(entry->text) > MAX_HIERARCH_LENGTH;
    AUTO_FREE char *keyword =
        string_format("%.*s", is_shortened ? 8 : MAX_KEYWORD_LENGTH, entry->name);
    for (char *c = keyword; *c; c++)
        *c = isalnum((unsigned char)*c) ? (char)toupper(*c) : '_';
    AUTO_FREE char *card = string_format("%-8s= 0", keyword);
    if (strlen(keyword) <= 8 && fits_get_keyclass(card) != TYP_USER_KEY)
        return;
    if (entry->type == TYPE_TEXT)
        fits_write_key_longstr(handle, keyword, entry->text, nullptr, status);
    else if (entry->type == TYPE_INT64)
        fits_write_key_lng(handle, keyword, entry->integer, nullptr, status);
    else
        fits_write_key_dbl(handle, keyword, entry->number, -15, nullptr, status);
}

static void write_redshift_grid(fitsfile *handle, const struct double_array *grid, int *status)
{
    fits_create_img(handle, DOUBLE_IMG, 1, &(long){(long)grid->count}, status);
    fits_write_key_str(handle, "EXTNAME", "REDSHIFT_GRID", nullptr, status);
    fits_write_img(handle, TDOUBLE, 1, (LONGLONG)grid->count, grid->items, status);
}

static bool format_headers(const struct export_job *job, struct fits_writer *writer,
                           struct error *error)
{
    fitsfile *handle;
    int status = 0;
    LONGLONG table_start = 0, rows_start = 0, size = 0;
    writer->capacity = FITS_BLOCK_BYTES;
    writer->bytes = NEW_ZEROED(char, writer->capacity);
    if (!fits_create_memfile(&handle, (void **)&writer->bytes, &writer->capacity, FITS_BLOCK_BYTES,
                             realloc, &status)) {
        create_table(handle, &job->schema, &status);
        for (size_t i = 0; i < job->metadata->entry_count; i++)
            write_keyword(handle, &job->metadata->entries[i], &status);
        fits_set_hdustruc(handle, &status);
        fits_get_hduaddrll(handle, &table_start, &rows_start, &size, &status);
        if (job->metadata->redshift_grid.count > 0)
            write_redshift_grid(handle, &job->metadata->redshift_grid, &status);
        fits_get_hduaddrll(handle, nullptr, nullptr, &size, &status);
        fits_close_file(handle, &status);
    }
    if (status) {
        char cause[FLEN_STATUS];
        fits_get_errstatus(status, cause);
        return error_set(error, "%s: cannot format the FITS header (%s); export to Parquet or CSV",
                         job->path, cause);
    }
    writer->size = size;
    writer->rows_start = rows_start;
    /* The standard fixes NAXIS2 as the fifth card, with its value in columns 11 to 30. */
    AUTO_FREE char *row_count = string_format("%20lld", (long long)job->row_count);
    memcpy(writer->bytes + table_start + 4 * FITS_CARD_BYTES + 10, row_count, 20);
    return true;
}

/* Stores `rows` of a column as big-endian values, `row_size` bytes apart. */
static void encode_column(char *destination, size_t row_size, const struct column *column,
                          struct range rows)
{
    const size_t value_size = type_get_size(column->quantity.type), width = column->width;
    const char *values = (const char *)column->data + rows.first * width * value_size;
    if (column->quantity.type == TYPE_TEXT) {
        for (int64_t i = 0; i < rows.count; i++)
            strncpy(destination + i * row_size, values + i * width, width);
        return;
    }
    for (size_t component = 0; component < width; component++, destination += value_size)
        for (int64_t i = 0; i < rows.count; i++) {
            const char *source = values + (i * width + component) * value_size;
            if (value_size == sizeof(uint32_t)) {
                uint32_t bits;
                memcpy(&bits, source, sizeof bits);
                memcpy(destination + i * row_size, &(uint32_t){htobe32(bits)}, sizeof bits);
            } else {
                uint64_t bits;
                memcpy(&bits, source, sizeof bits);
                memcpy(destination + i * row_size, &(uint64_t){htobe64(bits)}, sizeof bits);
            }
        }
}

static bool write_batch(void *state, const struct selected_batch *batch, struct error *error)
{
    const struct fits_writer *writer = state;
    const size_t row_size = writer->row_size;
    char *bytes = scratch_reserve(batch->scratch, batch->table.row_count, row_size);
    for (int64_t first = 0; first < (int64_t)batch->table.row_count; first += BLOCK_ROW_COUNT) {
        const struct range rows = {first,
                                   MIN((int64_t)batch->table.row_count - first, BLOCK_ROW_COUNT)};
        char *destination = bytes + first * row_size;
        for (size_t i = 0; i < batch->table.column_count; i++) {
            encode_column(destination, row_size, &batch->table.columns[i], rows);
            destination += column_get_row_size(&batch->table.columns[i]);
        }
    }
    return export_file_write_bytes(&writer->file, bytes, batch->table.row_count * row_size,
                                   writer->rows_start + batch->first_row * row_size, error);
}

static void fits_writer_free(struct fits_writer *writer)
{
    export_file_free(&writer->file);
    free(writer->bytes);
}

bool fits_write_export(const struct export_job *job, struct error *error)
{
    const struct table *schema = &job->schema;
    if (schema->column_count > MAX_FITS_COLUMNS)
        return error_set(error, "%s: %zu columns exceed the FITS limit of %d; list export.columns",
                         job->path, schema->column_count, MAX_FITS_COLUMNS);
    AUTO_CLEANUP(fits_writer_free) struct fits_writer writer = {};
    for (size_t i = 0; i < schema->column_count; i++)
        writer.row_size += column_get_row_size(&schema->columns[i]);
    if (!format_headers(job, &writer, error) || !export_file_create(job, &writer.file, error))
        return false;
    static const char padding[FITS_BLOCK_BYTES];
    const size_t rows_end = writer.rows_start + job->row_count * writer.row_size;
    const size_t padding_size = (FITS_BLOCK_BYTES - rows_end % FITS_BLOCK_BYTES) % FITS_BLOCK_BYTES;
    return export_file_write_bytes(&writer.file, writer.bytes, writer.rows_start, 0, error) &&
           row_selection_copy_rows(job->selection, schema->column_count, write_batch, &writer,
                                   error) &&
           export_file_write_bytes(&writer.file, padding, padding_size, rows_end, error) &&
           export_file_write_bytes(&writer.file, writer.bytes + writer.rows_start,
                                   writer.size - writer.rows_start, rows_end + padding_size,
                                   error) &&
           export_file_commit(&writer.file, error);
}
