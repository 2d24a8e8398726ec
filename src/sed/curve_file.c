#include "curve_file.h"

#include <math.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "galmap/core/memory.h"
#include "galmap/core/number_text.h"
#include "galmap/core/string.h"
#include "galmap/io/file.h"
#include "galmap/io/table_reader.h"
#include "galmap/io/tokenizer.h"

constexpr int MAX_FILE_BYTES = 256 << 20;

static bool append_point(struct sed_curve *curve, double wavelength, double value,
                         struct error *error)
{
    int count = curve->point_count;
    if (!(wavelength > 0))
        return error_set(error,
                         "the wavelength %g is not positive; wavelength must be the first "
                         "column",
                         wavelength);
    if (count >= 2) {
        double previous = curve->wavelength[count - 1];
        if ((previous - curve->wavelength[0]) * (wavelength - previous) < 0)
            return error_set(error,
                             "the wavelength %g is out of order after %g; sort the rows, "
                             "with wavelength as the first column",
                             wavelength, previous);
    }
    /* The capacity doubles whenever `count` is 0 or a power of two. */
    if ((count & (count - 1)) == 0) {
        RESIZE(curve->wavelength, 2 * (size_t)count + 1);
        RESIZE(curve->value, 2 * (size_t)count + 1);
    }
    curve->wavelength[count] = wavelength;
    curve->value[count] = value;
    curve->point_count++;
    return true;
}

static bool append_line_point(struct sed_curve *curve, const struct tokenizer *tokenizer,
                              double wavelength, double value, struct error *error)
{
    return append_point(curve, wavelength, value, error) ||
           error_add_prefix(error, "%s:%ld", tokenizer->path, tokenizer->line_number);
}

static bool check_row(const struct tokenizer *tokenizer, const struct tokenizer_row *row,
                      long column, int column_count, struct error *error)
{
    if (row->number_count < row->token_count)
        return error_set(error,
                         "%s:%ld: only %d of the row's %d fields are finite numbers; if it is "
                         "a title, start it with #",
                         tokenizer->path, tokenizer->line_number, row->number_count,
                         row->token_count);
    if (row->has_decimal_comma)
        return error_set(error,
                         "%s:%ld: expected a wavelength and a value, but commas are mixed with "
                         "other separators; write decimals with a point, not a comma",
                         tokenizer->path, tokenizer->line_number);
    if (row->number_count < column)
        return error_set(
            error, "%s:%ld: expected a wavelength and a value in column %ld, but the row has %d",
            tokenizer->path, tokenizer->line_number, column, row->number_count);
    if (row->number_count != column_count)
        return error_set(error, "%s:%ld: the row has %d numbers, but the first row has %d",
                         tokenizer->path, tokenizer->line_number, row->number_count, column_count);
    return true;
}

static bool parse_table(struct sed_curve *curve, struct tokenizer *tokenizer, long column,
                        int *column_count, struct error *error)
{
    do {
        struct tokenizer_row row = tokenizer_read_row(tokenizer);
        bool is_header = curve->point_count == 0 && 2 * row.number_count < row.token_count;
        if (row.token_count == 0 || is_header)
            continue;
        if (curve->point_count == 0)
            *column_count = row.number_count;
        if (!check_row(tokenizer, &row, column, *column_count, error))
            return false;
        if (*column_count > 2 && curve->point_count == 1 && curve->wavelength[0] == 1 &&
            row.values[0] == 2)
            return error_set(error,
                             "%s:%ld: the first column is a row index, not a wavelength; remove "
                             "it, or specify `number` for a filter in EAZY's format",
                             tokenizer->path, tokenizer->line_number);
        if (!append_line_point(curve, tokenizer, row.values[0], row.values[column - 1], error))
            return false;
    } while (tokenizer_advance_line(tokenizer));
    return true;
}

/* CIGALE's files have a leading comment that consists of the word `energy` or `photon`. */
static enum sed_response_kind find_response_kind(struct tokenizer tokenizer)
{
    while (tokenizer.cursor < tokenizer.end && *tokenizer.cursor == '#') {
        tokenizer.cursor++;
        const char *word = tokenizer_read_line_token(&tokenizer);
        const size_t length = word ? tokenizer.cursor - word : 0;
        const bool is_single_word =
            word && length == strlen("energy") && !tokenizer_read_line_token(&tokenizer);
        if (is_single_word && strncasecmp(word, "energy", length) == 0)
            return SED_RESPONSE_ENERGY;
        if (is_single_word && strncasecmp(word, "photon", length) == 0)
            return SED_RESPONSE_PHOTON;
        tokenizer_advance_line(&tokenizer);
    }
    return SED_RESPONSE_UNSTATED;
}

/* Consumes the first line of a filter. Sets *point_count to 0 at the end of the file. */
static bool parse_eazy_header(struct tokenizer *tokenizer, int64_t *point_count,
                              struct error *error)
{
    const char *token = tokenizer_read_token(tokenizer);
    *point_count = 0;
    if (token && (!parse_int64(token, tokenizer->cursor, point_count) || *point_count < 1))
        return error_set(error,
                         "%s:%ld: expected the point count that starts a filter in EAZY's format; "
                         "omit `number` for a file of two columns",
                         tokenizer->path, tokenizer->line_number);
    tokenizer_advance_line(tokenizer);
    return true;
}

static bool parse_eazy_filter(struct sed_curve *curve, struct tokenizer *tokenizer,
                              long filter_number, struct error *error)
{
    for (long number = 1; number <= filter_number; number++) {
        int64_t remaining_count;
        if (!parse_eazy_header(tokenizer, &remaining_count, error))
            return false;
        if (remaining_count == 0)
            return error_set(error, "%s: `number` is %ld, but the file has %ld filters",
                             tokenizer->path, filter_number, number - 1);
        while (remaining_count > 0) {
            struct tokenizer_row row = tokenizer_read_row(tokenizer);
            if (row.token_count == 0 && tokenizer_advance_line(tokenizer))
                continue;
            if (row.token_count != 3 || row.number_count != 3)
                return error_set(error,
                                 "%s:%ld: expected an index, a wavelength and a response in "
                                 "filter %ld; omit `number` for a file of two columns",
                                 tokenizer->path, tokenizer->line_number, number);
            if (number == filter_number &&
                !append_line_point(curve, tokenizer, row.values[1], row.values[2], error))
                return false;
            remaining_count--;
            tokenizer_advance_line(tokenizer);
        }
    }
    return true;
}

static void reverse_values(double *values, int count)
{
    for (int i = 0, j = count - 1; i < j; i++, j--) {
        double first = values[i];
        values[i] = values[j];
        values[j] = first;
    }
}

static bool sort_ascending(struct sed_curve *curve, const char *path, struct error *error)
{
    int count = curve->point_count;
    if (count < 2 || curve->wavelength[0] == curve->wavelength[count - 1])
        return error_set(error,
                         "%s: a curve needs at least two rows of wavelength and value, at "
                         "different wavelengths; found %d",
                         path, count);
    if (curve->wavelength[0] > curve->wavelength[count - 1]) {
        reverse_values(curve->wavelength, count);
        reverse_values(curve->value, count);
    }
    return true;
}

bool sed_curve_parse_text(struct sed_curve *curve, const char *path, const char *text, size_t size,
                          struct sed_curve_selection selection, struct sed_curve_metadata *metadata,
                          struct error *error)
{
    *curve = (struct sed_curve){};
    if (memchr(text, 0, size))
        return error_set(error,
                         "%s: the file has NUL bytes, so it is not plain text; save it as "
                         "UTF-8",
                         path);
    if (memmem(text, size, "<VOTABLE", strlen("<VOTABLE")))
        return error_set(
            error,
            "%s: is a VOTable, which galmap does not read; convert it with `python -c \"from "
            "astropy.table import Table; Table.read('FILE.xml').write('FILE.ecsv')\"`, and add "
            "`energy: true` if its DetectorType is 0",
            path);
    struct tokenizer tokenizer = tokenizer_create(path, text, size);
    *metadata = (struct sed_curve_metadata){NAN, find_response_kind(tokenizer), 2};
    return (selection.filter_number
                ? parse_eazy_filter(curve, &tokenizer, selection.filter_number, error)
                : parse_table(curve, &tokenizer, selection.column ? selection.column : 2,
                              &metadata->column_count, error)) &&
           sort_ascending(curve, path, error);
}

static bool read_wavelength_unit(const struct table_reader *reader, const char *path,
                                 double *angstroms_per_unit, struct error *error)
{
    const char *unit = table_reader_describe_column(reader, "1").unit;
    struct unit_conversion conversion = {.factor = NAN};
    if (!unit_is_blank(unit) &&
        (!unit_parse_conversion(unit, UNIT_ANGSTROM, &conversion, &(struct error){}) ||
         conversion.is_logarithmic))
        return error_set(error, "%s: the first column must be the wavelength, but its unit is '%s'",
                         path, unit);
    *angstroms_per_unit = conversion.factor;
    return true;
}

/* For the formats that state units. */
static bool read_table(struct sed_curve *curve, const char *path, long column,
                       struct sed_curve_metadata *metadata, struct error *error)
{
    AUTO_FREE char *value_column = string_format("%ld", column ? column : 2);
    const char *names[] = {"1", value_column};
    const struct context serial_context = {.thread_count = 1};
    const struct string_list paths = {1, &path};
    AUTO_RELEASE(table_reader_close)
    struct table_reader *reader = table_reader_open(
        &serial_context, &paths, &(struct table_reader_options){names, COUNT_OF(names)}, error);
    if (!reader)
        return false;
    const int64_t row_count = table_reader_get_row_count(reader);
    AUTO_FREE double *wavelengths = NEW(double, row_count);
    AUTO_FREE double *values = NEW(double, row_count);
    const struct column_request requests[] = {{names[0], TYPE_DOUBLE, wavelengths},
                                              {names[1], TYPE_DOUBLE, values}};
    *metadata = (struct sed_curve_metadata){.column_count =
                                                (int)table_reader_get_column_names(reader)->count};
    if (!table_reader_read_rows(reader, (struct range){0, row_count}, requests, COUNT_OF(requests),
                                error) ||
        !read_wavelength_unit(reader, path, &metadata->angstroms_per_unit, error))
        return false;
    for (int64_t row = 0; row < row_count; row++) {
        struct error cause = {};
        if (!isfinite(wavelengths[row] + values[row]))
            error_set(&cause, "the wavelength is %g and the value %g, but both must be finite",
                      wavelengths[row], values[row]);
        if (cause.status || !append_point(curve, wavelengths[row], values[row], &cause))
            return table_reader_set_row_error(reader, row, error, "%s", cause.message);
    }
    return sort_ascending(curve, path, error);
}

bool sed_curve_read_selection(struct sed_curve *curve, const char *path,
                              struct sed_curve_selection selection,
                              struct sed_curve_metadata *metadata, struct error *error)
{
    *curve = (struct sed_curve){};
    size_t size;
    AUTO_FREE char *text = file_read_all(path, MAX_FILE_BYTES, &size, error);
    if (!text)
        return false;
    const char *start = tokenizer_create(path, text, size).cursor;
    if (!selection.filter_number && (strncmp(start, "# %ECSV", strlen("# %ECSV")) == 0 ||
                                     strncmp(start, "SIMPLE  =", strlen("SIMPLE  =")) == 0))
        return read_table(curve, path, selection.column, metadata, error);
    return sed_curve_parse_text(curve, path, text, size, selection, metadata, error);
}

bool sed_curve_read_file(struct sed_curve *curve, const char *path, struct error *error)
{
    struct sed_curve_metadata metadata;
    if (!sed_curve_read_selection(curve, path, (struct sed_curve_selection){}, &metadata, error))
        return false;
    if (metadata.column_count != 2)
        return error_set(error, "%s: has %d columns; keep only the wavelength and the value", path,
                         metadata.column_count);
    for (int i = 0; i < curve->point_count && !isnan(metadata.angstroms_per_unit); i++)
        curve->wavelength[i] *= metadata.angstroms_per_unit;
    return true;
}
