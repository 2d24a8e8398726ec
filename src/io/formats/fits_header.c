#include "fits_header.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include <fitsio.h>

#include "galmap/core/string.h"
#include "stored_values.h"

/* One table extension, described as if it were a file. */
struct table_hdu {
    int number; /* The primary HDU is 0. */
    char name[FLEN_VALUE];
    struct table_file table;
    struct fits_extension extension;
};

struct hdu_list {
    struct table_hdu *items;
    size_t count;
};

bool fits_header_set_corruption_error(const struct table_file *file, const char *cause,
                                      struct error *error)
{
    return error_set(error, "%s: the FITS table is truncated or corrupt (%s); download it again",
                     file->path, cause);
}

/* Reads a keyword such as TTYPE3. Returns false, and leaves *value unchanged, if it is missing. */
static bool read_column_keyword(fitsfile *handle, const char *prefix, int column_number, int type,
                                void *value)
{
    char keyword[FLEN_KEYWORD];
    int status = 0;
    fits_make_keyn(prefix, column_number, keyword, &status);
    return !fits_read_key(handle, type, keyword, value, nullptr, &status);
}

static enum stored_kind get_binary_kind(int type_code)
{
    switch (type_code) {
    case TFLOAT:
    case TDOUBLE:
        return STORED_FLOAT;
    case TBYTE:
        return STORED_UNSIGNED;
    case TSHORT:
    case TLONG:
    case TLONGLONG:
        return STORED_SIGNED;
    case TLOGICAL:
        return STORED_FITS_LOGICAL;
    case TSTRING:
        return STORED_STRING;
    default:
        return STORED_UNSUPPORTED;
    }
}

/* Returns the bytes that the column occupies in a row (FITS 4.0, section 7.3.1). */
static int64_t describe_binary_column(fitsfile *handle, int number, const char *form,
                                      struct file_column_info *info, struct stored_type *type,
                                      int *status)
{
    int type_code = 0;
    LONGLONG repeat_count = 0, element_size = 0, null_integer = 0;
    fits_get_coltypell(handle, number, &type_code, &repeat_count, &element_size, status);
    type->kind = get_binary_kind(type_code);
    type->size = type_code == TSTRING ? repeat_count : element_size;
    type->is_byte_swapped = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
    type->has_null_integer = (type->kind == STORED_SIGNED || type->kind == STORED_UNSIGNED) &&
                             read_column_keyword(handle, "TNULL", number, TLONGLONG, &null_integer);
    type->null_integer = null_integer;
    info->width = type_code == TSTRING ? 1 : repeat_count;
    /* A variable-length array has a descriptor of 8 bytes (form P) or 16 (form Q). */
    if (type_code < 0)
        return repeat_count * (strpbrk(form, "Qq") ? 16 : 8);
    return type_code == TBIT ? (repeat_count + 7) / 8 : (int64_t)(info->width * type->size);
}

static void describe_ascii_column(fitsfile *handle, int number, char *form,
                                  struct file_column_info *info, struct fits_column *column,
                                  int *status)
{
    int type_code = 0, decimal_count = 0;
    long size = 0;
    LONGLONG first_byte = 0;
    fits_ascii_tform(form, &type_code, &size, &decimal_count, status);
    read_column_keyword(handle, "TBCOL", number, TLONGLONG, &first_byte);
    const bool is_real = type_code == TFLOAT || type_code == TDOUBLE;
    column->offset = first_byte - 1;
    column->type.kind = type_code == TSTRING ? STORED_STRING
                        : is_real            ? STORED_REAL_TEXT
                                             : STORED_INTEGER_TEXT;
    column->type.size = size;
    column->type.implied_decimal_count = is_real ? decimal_count : 0;
    char null_text[FLEN_VALUE];
    if (read_column_keyword(handle, "TNULL", number, TSTRING, null_text))
        info->null_text = string_format("%s", null_text + strspn(null_text, " "));
}

static void describe_table(fitsfile *handle, bool is_ascii, struct table_hdu *hdu, int *status)
{
    int column_count = 0, is_compressed = 0;
    LONGLONG row_count = 0, row_size = 0, data_offset = 0;
    fits_read_key(handle, TSTRING, "EXTNAME", hdu->name, nullptr, &(int){0});
    fits_read_key(handle, TLOGICAL, "ZTABLE", &is_compressed, nullptr, &(int){0});
    fits_get_num_cols(handle, &column_count, status);
    fits_get_num_rowsll(handle, &row_count, status);
    fits_read_key(handle, TLONGLONG, "NAXIS1", &row_size, nullptr, status);
    fits_get_hduaddrll(handle, nullptr, &data_offset, nullptr, status);
    hdu->extension = (struct fits_extension){
        {0, row_count}, data_offset, row_size, NEW_ZEROED(struct fits_column, column_count)};
    int64_t offset = 0;
    for (int number = 1; number <= column_count && !*status; number++) {
        char name[FLEN_VALUE] = "", form[FLEN_VALUE] = "", unit[FLEN_VALUE] = "";
        read_column_keyword(handle, "TTYPE", number, TSTRING, name);
        read_column_keyword(handle, "TFORM", number, TSTRING, form);
        read_column_keyword(handle, "TUNIT", number, TSTRING, unit);
        struct file_column_info *info =
            table_file_add_column(&hdu->table, string_format("%s", name));
        file_column_set_unit(info, unit, strchr(unit, '\0'));
        struct fits_column *column = &hdu->extension.columns[number - 1];
        struct stored_type *type = &column->type;
        *column = (struct fits_column){{.scale = 1}, offset};
        if (is_ascii)
            describe_ascii_column(handle, number, form, info, column, status);
        else
            offset += describe_binary_column(handle, number, form, info, type, status);
        read_column_keyword(handle, "TSCAL", number, TDOUBLE, &type->scale);
        read_column_keyword(handle, "TZERO", number, TDOUBLE, &type->zero);
        type->is_scaled = type->kind != STORED_STRING && (type->scale != 1 || type->zero != 0);
        info->type = stored_type_get_value_type(type);
        if (is_compressed)
            info->defect = string_format("is tile-compressed; decompress the file with funpack");
        else if (type->kind == STORED_UNSUPPORTED)
            info->defect = string_format("is not numeric: it has TFORM '%s'; specify a column of "
                                         "numbers or of fixed-length vectors",
                                         form);
        else if (column->offset > (size_t)row_size ||
                 info->width * type->size > row_size - column->offset)
            *status = BAD_ROW_WIDTH;
    }
}

static void free_hdu_list(struct hdu_list *hdus)
{
    for (size_t i = 0; i < hdus->count; i++) {
        table_file_clear_columns(&hdus->items[i].table);
        free(hdus->items[i].extension.columns);
    }
    free(hdus->items);
}

/* Returns the library's status. */
static int read_table_headers(const struct table_file *file, struct hdu_list *hdus)
{
    fitsfile *handle = nullptr;
    int status = 0, hdu_type = IMAGE_HDU;
    /* Unlike fits_open_file, this does not interpret filters or URLs in the path. */
    if (fits_open_diskfile(&handle, file->path, READONLY, &status))
        return status;
    for (int number = 1; !status; number++) {
        LONGLONG next_offset = 0;
        fits_get_hduaddrll(handle, nullptr, nullptr, &next_offset, &status);
        if (fits_movrel_hdu(handle, 1, &hdu_type, &status)) {
            /* Padding may follow the last HDU, but a partial header is a truncated file. */
            char keyword[9] = "";
            table_file_read_bytes(file, next_offset, keyword, 8, &(struct error){});
            status = strcmp(keyword, "XTENSION") ? 0 : status;
            break;
        }
        if (hdu_type == IMAGE_HDU)
            continue;
        RESIZE(hdus->items, hdus->count + 1);
        struct table_hdu *hdu = &hdus->items[hdus->count++];
        *hdu = (struct table_hdu){number, .table = {file->context, file->path, file->format}};
        describe_table(handle, hdu_type == ASCII_TBL, hdu, &status);
    }
    fits_close_file(handle, &(int){0});
    return status;
}

static void append_hdu_label(char **text, const struct table_hdu *hdu)
{
    string_append(text, *hdu->name ? "%s%d (%s)" : "%s%d%s", *text ? ", " : "", hdu->number,
                  hdu->name);
}

static bool is_named_by(const struct table_hdu *hdu, const char *selector)
{
    return !selector || !strcmp(selector, "all") || !strcasecmp(selector, hdu->name) ||
           parse_column_number(selector) == (size_t)hdu->number;
}

/* Whether the names differ only in digits, as CCD1 and CCD12 do. */
static bool have_same_stem(const char *left, const char *right)
{
    for (;; left++, right++) {
        left += strspn(left, "0123456789");
        right += strspn(right, "0123456789");
        if (toupper((unsigned char)*left) != toupper((unsigned char)*right))
            return false;
        if (!*left)
            return true;
    }
}

/* The index in `other` of the column `index` of `table`, or SIZE_MAX. */
static size_t find_same_column(const struct table_file *table, size_t index,
                               const struct table_file *other)
{
    const char *name = table->column_names.items[index];
    if (index < other->column_names.count && !strcmp(name, other->column_names.items[index]))
        return index;
    return table_file_match_column(other, name, &index) ? index : SIZE_MAX;
}

static bool have_same_columns(const struct table_file *table, const struct table_file *other)
{
    for (size_t i = 0; i < table->column_names.count; i++)
        if (find_same_column(table, i, other) == SIZE_MAX)
            return false;
    return table->column_names.count == other->column_names.count;
}

static bool is_same_text(const char *left, const char *right)
{
    return left && right ? !strcmp(left, right) : left == right;
}

/* Appends the rows of `hdu`. A column of `first` that it lacks or defines differently becomes
 * unreadable. */
static void append_extension(struct fits_layout *layout, struct table_hdu *first,
                             const struct table_hdu *hdu)
{
    struct table_file *table = &first->table;
    struct fits_extension extension = hdu->extension;
    extension.rows.first = table->row_count;
    table->row_count += extension.rows.count;
    extension.columns = NEW_ZEROED(struct fits_column, table->column_names.count);
    for (size_t i = 0; i < table->column_names.count; i++) {
        struct file_column_info *info = &table->columns[i];
        const size_t index = find_same_column(table, i, &hdu->table);
        const struct file_column_info *other =
            index == SIZE_MAX ? nullptr : &hdu->table.columns[index];
        if (other && !other->defect && other->width == info->width &&
            is_same_text(other->unit, info->unit) &&
            is_same_text(other->null_text, info->null_text))
            extension.columns[i] = hdu->extension.columns[index];
        else if (!info->defect)
            info->defect = string_format("of HDU %d is missing from HDU %d, or has another unit or "
                                         "shape there; select one table with `hdu`",
                                         first->number, hdu->number);
    }
    RESIZE(layout->extensions, layout->extension_count + 1);
    layout->extensions[layout->extension_count++] = extension;
}

/* The first of the tables that options->hdu allows and that have the most expected columns. */
static struct table_hdu *select_first_table(const struct table_file *file,
                                            const struct table_reader_options *options,
                                            const struct hdu_list *hdus, struct error *error)
{
    struct table_hdu *first = nullptr;
    size_t max_column_count = 0, named_count = 0;
    AUTO_FREE char *labels = nullptr;
    for (struct table_hdu *hdu = hdus->items; hdu < hdus->items + hdus->count; hdu++) {
        append_hdu_label(&labels, hdu);
        if (!is_named_by(hdu, options->hdu))
            continue;
        named_count++;
        const size_t column_count = table_file_count_expected_columns(&hdu->table, options);
        if (column_count > max_column_count) {
            max_column_count = column_count;
            first = hdu;
        }
    }
    if (options->hdu && named_count == 0)
        error_set(error, "%s: has no table '%s'; set `hdu` to one of its tables: %s", file->path,
                  options->hdu, labels ? labels : "none");
    else if (!first)
        table_file_set_missing_columns_error(file, options, error);
    return first;
}

static bool select_tables(struct table_file *file, const struct table_reader_options *options,
                          const struct hdu_list *hdus, struct fits_layout *layout,
                          struct error *error)
{
    struct table_hdu *first = select_first_table(file, options, hdus, error);
    if (!first)
        return false;
    const size_t column_count = table_file_count_expected_columns(&first->table, options);
    AUTO_FREE char *labels = nullptr;
    for (const struct table_hdu *hdu = first; hdu < hdus->items + hdus->count; hdu++) {
        if (!is_named_by(hdu, options->hdu) ||
            table_file_count_expected_columns(&hdu->table, options) < column_count)
            continue;
        const bool is_same_stem = have_same_stem(first->name, hdu->name);
        const bool is_same_schema = have_same_columns(&first->table, &hdu->table);
        if (!options->hdu && !is_same_schema && (!is_same_stem || !*hdu->name))
            continue;
        append_hdu_label(&labels, hdu);
        /* Such tables may be further objects, or other measurements of the same ones. */
        if (!options->hdu && is_same_stem != is_same_schema)
            return error_set(error,
                             "%s: several tables have the requested columns: HDU %s; select one "
                             "with `hdu: %d`, or concatenate them with `hdu: all`",
                             file->path, labels, first->number);
        append_extension(layout, first, hdu);
    }
    if (hdus->count > 1)
        file->selection_note = string_format("reading HDU %s, of %zu tables", labels, hdus->count);
    file->row_count = first->table.row_count;
    file->column_names = first->table.column_names;
    file->columns = first->table.columns;
    first->table = (struct table_file){};
    return true;
}

bool fits_header_read_layout(struct table_file *file, const struct table_reader_options *options,
                             struct fits_layout *layout, struct error *error)
{
    AUTO_CLEANUP(free_hdu_list) struct hdu_list hdus = {};
    int status;
    /* The library is thread-safe only if it was so configured. */
#pragma omp critical(cfitsio)
    status = read_table_headers(file, &hdus);
    if (!status)
        return select_tables(file, options, &hdus, layout, error);
    char cause[FLEN_STATUS];
    fits_get_errstatus(status, cause);
    return fits_header_set_corruption_error(file, cause, error);
}

void fits_layout_free(struct fits_layout *layout)
{
    for (size_t i = 0; i < layout->extension_count; i++)
        free(layout->extensions[i].columns);
    free(layout->extensions);
}
