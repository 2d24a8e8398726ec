/* FITS tables. The library reads only the headers: decoding raw rows is 10 times faster, and needs
 * no lock. */
#include "fits_header.h"
#include "stored_values.h"

constexpr int BLOCK_BYTES = 512 << 10; /* Stays in a core's cache from reading to decoding. */

static bool open_fits_table(struct table_file *file, const struct table_reader_options *options,
                            struct error *error)
{
    file->state = NEW_ZEROED(struct fits_layout, 1);
    return fits_header_read_layout(file, options, file->state, error);
}

static bool read_extension_rows(const struct table_file *file,
                                const struct fits_extension *extension,
                                const struct row_selection *selection, struct error *error)
{
    const int64_t row_size = extension->row_size;
    const int64_t block_row_count = BLOCK_BYTES / MAX(row_size, 1) + 1;
    const int64_t end_row = MIN(selection->rows.first + selection->rows.count,
                                extension->rows.first + extension->rows.count);
    for (int64_t row = MAX(selection->rows.first, extension->rows.first); row < end_row;
         row += block_row_count) {
        const struct range rows = {row, MIN(end_row - row, block_row_count)};
        char *bytes = scratch_reserve(selection->scratch, rows.count, row_size);
        const int64_t offset = extension->data_offset + (row - extension->rows.first) * row_size;
        if (table_file_read_bytes(file, offset, bytes, rows.count * row_size, error) <
            rows.count * row_size)
            return fits_header_set_corruption_error(file, "it ends before its last row", error);
        for (size_t i = 0; i < selection->request_count; i++) {
            const struct fits_column *column =
                &extension->columns[selection->requests[i].column_index];
            const struct stored_values values = {&column->type, bytes + column->offset, row_size,
                                                 rows};
            if (!stored_values_decode(file, &values, selection, i, error))
                return false;
        }
    }
    return true;
}

static bool read_fits_rows(const struct table_file *file, const struct row_selection *selection,
                           struct error *error)
{
    const struct fits_layout *layout = file->state;
    for (size_t i = 0; i < layout->extension_count; i++)
        if (!read_extension_rows(file, &layout->extensions[i], selection, error))
            return false;
    return true;
}

static void close_fits_table(struct table_file *file)
{
    fits_layout_free(file->state);
    free(file->state);
}

const struct table_format fits_table_format = {open_fits_table, read_fits_rows, close_fits_table};
