/* GALAXEV's binary and text files have the same values in nearly the same order, so one parser
 * reads both. */
#include "galmap/sed/ssp.h"

#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "galmap/core/memory.h"
#include "galmap/core/number_text.h"
#include "galmap/io/file.h"
#include "galmap/io/tokenizer.h"

constexpr int MAX_FILE_BYTES = 1 << 30;
constexpr int MAX_AGE_COUNT = 10000;
constexpr int MAX_WAVELENGTH_COUNT = 1000000;
constexpr int MAX_IMF_SEGMENT_COUNT = 100;
constexpr int DESCRIPTION_LENGTH = 80;

/* Errors are sticky: after the first, every read returns 0, so callers check once per section. */
struct parser {
    struct tokenizer input;
    size_t marker_size;     /* bytes in a Fortran record marker; 0 for text */
    const char *record_end; /* the end of the current record's payload */
    const char *section;    /* for error messages */
    struct error *error;
};

static bool has_error(const struct parser *parser)
{
    return parser->error->status != STATUS_DONE;
}

/* Returns false. */
PRINTF_LIKE(2, 3) static bool set_parse_error(struct parser *parser, const char *format, ...)
{
    char cause[200], line[32] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (!parser->marker_size)
        snprintf(line, sizeof line, ":%ld", parser->input.line_number);
    return error_set(parser->error,
                     "%s%s: %s, in %s; expected a complete GALAXEV .ised or .ised_ASCII file",
                     parser->input.path, line, cause, parser->section);
}

/* A Fortran record is a length, that many bytes, and the length again. Returns false unless a
 * complete record begins at `start`. */
static bool read_record_length(const char *start, const char *end, size_t marker_size,
                               uint64_t *length)
{
    size_t remaining_size = (size_t)(end - start);
    *length = 0;
    if (remaining_size < 2 * marker_size)
        return false;
    memcpy(length, start, marker_size);
    return *length <= remaining_size - 2 * marker_size &&
           memcmp(start, start + marker_size + *length, marker_size) == 0;
}

static bool has_more_input(const struct parser *parser)
{
    struct tokenizer lookahead = parser->input;
    return parser->marker_size ? parser->record_end + parser->marker_size < lookahead.end
                               : tokenizer_read_token(&lookahead) != nullptr;
}

/* Moves to the next record of a binary file. */
static void begin_record(struct parser *parser, const char *section)
{
    parser->section = section;
    if (!parser->marker_size || has_error(parser))
        return;
    struct tokenizer *input = &parser->input;
    const char *start =
        parser->record_end ? parser->record_end + parser->marker_size : input->cursor;
    uint64_t length;
    if (!read_record_length(start, input->end, parser->marker_size, &length)) {
        set_parse_error(parser, "a record is truncated or corrupt");
        return;
    }
    input->cursor = start + parser->marker_size;
    parser->record_end = input->cursor + length;
}

static void read_bytes(struct parser *parser, void *destination, size_t size)
{
    if (has_error(parser))
        return;
    size_t remaining_size = (size_t)(parser->record_end - parser->input.cursor);
    if (remaining_size < size) {
        set_parse_error(parser, "a record has %zu bytes left, but %zu are required", remaining_size,
                        size);
        return;
    }
    memcpy(destination, parser->input.cursor, size);
    parser->input.cursor += size;
}

/* Text is rounded to float too, so that both formats give identical values. */
static double read_float(struct parser *parser)
{
    if (parser->marker_size) {
        float stored = 0;
        read_bytes(parser, &stored, sizeof stored);
        return stored;
    }
    if (has_error(parser))
        return 0;
    const char *token = tokenizer_read_token(&parser->input);
    double value = 0;
    if (!token || !parse_double(token, parser->input.cursor, &value)) {
        set_parse_error(parser, "%s", token ? "a token is not a number" : "unexpected end of file");
        return 0;
    }
    return (float)value;
}

static int read_integer(struct parser *parser, int min, int max)
{
    int32_t stored = 0;
    if (parser->marker_size)
        read_bytes(parser, &stored, sizeof stored);
    double value = parser->marker_size ? stored : read_float(parser);
    if (!(value >= min && value <= max && value == floor(value)))
        set_parse_error(parser, "%g is not an integer from %d to %d", value, min, max);
    return has_error(parser) ? 0 : (int)value;
}

static void skip_floats(struct parser *parser, int count)
{
    for (int i = 0; i < count && !has_error(parser); i++)
        read_float(parser);
}

/* Reads a count, then that many ascending, non-negative values. */
static double *read_axis(struct parser *parser, int max_count, int *count)
{
    *count = read_integer(parser, 2, max_count);
    double *axis = NEW(double, *count);
    for (int i = 0; i < *count && !has_error(parser); i++) {
        axis[i] = read_float(parser);
        if (!isfinite(axis[i]) || (i > 0 ? axis[i] <= axis[i - 1] : axis[i] < 0))
            set_parse_error(parser, "value %d is %g, which is not finite, ascending and >= 0",
                            i + 1, axis[i]);
    }
    return axis;
}

static void read_imf(struct parser *parser, struct ssp *ssp)
{
    double min_mass = read_float(parser), max_mass = read_float(parser), slope = 0;
    int segment_count = read_integer(parser, 0, MAX_IMF_SEGMENT_COUNT);
    for (int i = 0; i < segment_count; i++) {
        slope = read_float(parser);
        skip_floats(parser, 5);
    }
    char name[40];
    if (segment_count == 0)
        strcpy(name, "Chabrier");
    else if (segment_count == 1 && fabs(fabs(slope) - 1.35) < 0.01)
        strcpy(name, "Salpeter");
    else
        snprintf(name, sizeof name, "%d-segment power law", segment_count);
    snprintf(ssp->imf, sizeof ssp->imf, "%s, %.3g to %.3g Msun", name, min_mass, max_mass);
}

/* Reads the first line of free text. In a text file, skips the two lines that follow it. */
static void read_description(struct parser *parser, char description[DESCRIPTION_LENGTH + 1])
{
    struct tokenizer *input = &parser->input;
    if (parser->marker_size) {
        read_bytes(parser, description, DESCRIPTION_LENGTH);
        return;
    }
    skip_floats(parser, 5);
    tokenizer_read_token(input);
    tokenizer_advance_line(input);
    const char *start = input->cursor;
    tokenizer_advance_line(input);
    snprintf(description, DESCRIPTION_LENGTH + 1, "%.*s", (int)(input->cursor - start), start);
    tokenizer_advance_line(input);
    tokenizer_advance_line(input);
}

static bool parse_header(struct parser *parser, struct ssp *ssp)
{
    begin_record(parser, "the ages");
    ssp->age = read_axis(parser, MAX_AGE_COUNT, &ssp->age_count);
    if (!has_error(parser) && ssp->age[0] != 0)
        return set_parse_error(parser, "the first value is %g instead of 0", ssp->age[0]);
    parser->section = "the header";
    read_imf(parser, ssp);
    skip_floats(parser, 3);
    int history_code = read_integer(parser, -100, 100);
    skip_floats(parser, 1);
    char description[DESCRIPTION_LENGTH + 1] = "";
    read_description(parser, description);
    if (has_error(parser))
        return false;

    const char *path = parser->input.path, *metallicity_text = strstr(description, "Z=");
    if (history_code != 0)
        return error_set(parser->error,
                         "%s: this is a composite population (history code %d); specify the "
                         "simple population that it was computed from, named *_ssp.ised",
                         path, history_code);
    ssp->metallicity = metallicity_text ? strtod(metallicity_text + 2, nullptr) : NAN;
    if (!(ssp->metallicity >= 0 && ssp->metallicity < 1))
        return error_set(parser->error,
                         "%s: the description has no metallicity in [0, 1) after `Z=`", path);
    ssp->is_synthetic = strstr(description, SSP_SYNTHETIC_KEYWORD) != nullptr;
    ssp->is_bc03 = !ssp->is_synthetic && strstr(description, "Padova (1994)") != nullptr;
    return true;
}

static bool parse_spectra(struct parser *parser, struct ssp *ssp)
{
    begin_record(parser, "the wavelengths");
    ssp->wavelength = read_axis(parser, MAX_WAVELENGTH_COUNT, &ssp->wavelength_count);
    if (has_error(parser))
        return false;
    int wavelength_count = ssp->wavelength_count;
    if (ssp->wavelength[0] == 0)
        return set_parse_error(parser, "the first value is 0");
    parser->section = "the spectra";
    /* Each value takes at least one byte, which bounds the allocation by the file size. */
    size_t value_count = (size_t)ssp->age_count * wavelength_count;
    if (value_count > (size_t)(parser->input.end - parser->input.cursor))
        return set_parse_error(parser, "the file is too short for %zu values", value_count);

    ssp->luminosity = NEW(float, value_count);
    for (int age = 0; age < ssp->age_count && !has_error(parser); age++) {
        begin_record(parser, "the spectra");
        read_integer(parser, wavelength_count, wavelength_count);
        for (int i = 0; i < wavelength_count; i++) {
            double luminosity = read_float(parser);
            if (!(fabs(luminosity) < 1e10))
                return set_parse_error(parser, "the luminosity %g is outside -1e10 to 1e10",
                                       luminosity);
            ssp->luminosity[(size_t)age * wavelength_count + i] =
                luminosity > 0 ? (float)luminosity : 0;
        }
        /* Spectral indices. A binary file has them at the end of the record. */
        if (!parser->marker_size)
            skip_floats(parser, read_integer(parser, 0, MAX_WAVELENGTH_COUNT));
    }
    return !has_error(parser);
}

static bool parse_series(struct parser *parser, struct ssp *ssp)
{
    int age_count = ssp->age_count, series = 0;
    ssp->mass = NEW(double, age_count);
    ssp->remnant_mass = NEW(double, age_count);
    while (!has_error(parser) && (series < SSP_REMNANT_SERIES || has_more_input(parser))) {
        series++;
        begin_record(parser, "the series after the spectra");
        read_integer(parser, age_count, age_count);
        if (series != SSP_MASS_SERIES && series != SSP_REMNANT_SERIES) {
            skip_floats(parser, age_count);
            continue;
        }
        double *masses = series == SSP_MASS_SERIES ? ssp->mass : ssp->remnant_mass;
        for (int i = 0; i < age_count; i++) {
            masses[i] = read_float(parser);
            if (!(masses[i] >= 0 && masses[i] < 1.01) ||
                (series == SSP_MASS_SERIES && masses[i] == 0))
                return set_parse_error(parser, "%g is not a valid fraction of the initial mass",
                                       masses[i]);
        }
    }
    ssp->mass_excludes_remnants = series > SSP_SERIES_COUNT_2003;
    return !has_error(parser);
}

bool ssp_parse_bytes(struct ssp *ssp, const char *path, const char *bytes, size_t size,
                     struct error *error)
{
    *ssp = (struct ssp){};
    struct parser parser = {tokenizer_create(path, bytes, size), .error = error};
    /* The first record marker has a NUL byte, and text has none. Bytes 4 to 7 are 0 only if the
     * marker has 8 bytes. */
    if (size >= 8 && memchr(bytes, 0, 8))
        parser.marker_size = memcmp(bytes + 4, "\0\0\0\0", 4) == 0 ? 8 : 4;
    return parse_header(&parser, ssp) && parse_spectra(&parser, ssp) && parse_series(&parser, ssp);
}

bool ssp_read_file(struct ssp *ssp, const char *path, struct error *error)
{
    *ssp = (struct ssp){};
    size_t size;
    AUTO_FREE char *bytes = file_read_all(path, MAX_FILE_BYTES, &size, error);
    return bytes && ssp_parse_bytes(ssp, path, bytes, size, error);
}

void ssp_free(struct ssp *ssp)
{
    if (!ssp)
        return;
    free(ssp->age);
    free(ssp->wavelength);
    free(ssp->luminosity);
    free(ssp->mass);
    free(ssp->remnant_mass);
    *ssp = (struct ssp){};
}
