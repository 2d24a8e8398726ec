/* `mock.spectra`: writes synthetic stellar populations as .ised files, and synthetic filters. */
#include <stdio.h>
#include <string.h>

#include "filters.h"
#include "galmap/core/log.h"
#include "galmap/core/memory.h"
#include "galmap/core/string.h"
#include "galmap/io/temporary_file.h"
#include "galmap/mock/mock.h"
#include "stellar_population.h"

struct mock_spectra_options {
    struct double_array metallicities;
    const char *output_directory;
};

#define OFFSET(field) offsetof(struct mock_spectra_options, field)
static const struct param params[] = {
    {"metallicities", PARAM_GRID, OFFSET(metallicities),
     "Metal mass fractions; one stellar population is written for each", "[0.008]", .min = 1e-4,
     .max = 0.1},
    {"output", PARAM_OUTPUT, OFFSET(output_directory),
     "The directory in which to write `ssp_<metallicity>.ised` and `<band>.res`",
     .is_required = true, .is_directory = true},
    {},
};
const struct param_block mock_spectra_block = {params, sizeof(struct mock_spectra_options)};

/* The contents of a Fortran sequential file. */
struct record_buffer {
    char *bytes;
    size_t size, record_start;
};

static void append_bytes(struct record_buffer *buffer, const void *bytes, size_t size)
{
    RESIZE(buffer->bytes, buffer->size + size);
    memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
}

static void append_int32(struct record_buffer *buffer, int32_t value)
{
    append_bytes(buffer, &value, sizeof value);
}

/* Appends zeros if `values` is nullptr. */
static void append_floats(struct record_buffer *buffer, const double *values, int count)
{
    for (int i = 0; i < count; i++)
        append_bytes(buffer, &(float){values ? (float)values[i] : 0}, sizeof(float));
}

/* Appends a placeholder for the record marker, and `count`, the length of the first array. */
static void begin_record(struct record_buffer *buffer, int32_t count)
{
    append_int32(buffer, 0);
    buffer->record_start = buffer->size;
    append_int32(buffer, count);
}

static void end_record(struct record_buffer *buffer)
{
    int32_t length = (int32_t)(buffer->size - buffer->record_start);
    memcpy(buffer->bytes + buffer->record_start - sizeof length, &length, sizeof length);
    append_int32(buffer, length);
}

static void append_header(struct record_buffer *buffer, const struct ssp *ssp)
{
    char label[81], description[81];
    snprintf(label, sizeof label, SSP_SYNTHETIC_KEYWORD " toy stars from galmap mock, Z=%g",
             ssp->metallicity);
    snprintf(description, sizeof description, "%-80s", label);

    begin_record(buffer, ssp->age_count);
    append_floats(buffer, ssp->age, ssp->age_count);
    append_floats(buffer, (double[]){0.1, 100}, 2); /* IMF mass limits */
    append_int32(buffer, 0);                        /* IMF segment count: 0 for Chabrier */
    append_floats(buffer, (double[]){1, 0, 0}, 3);  /* IMF totals */
    append_int32(buffer, 0);                        /* history code: simple population */
    append_floats(buffer, nullptr, 1);
    append_bytes(buffer, description, 80);
    append_floats(buffer, nullptr, 4);
    append_bytes(buffer, description, 80);
    append_bytes(buffer, description, 80);
    append_int32(buffer, 0);
    append_int32(buffer, 0);
    end_record(buffer);
}

/* In the layout of GALAXEV's 2003 release. */
static struct record_buffer encode_ssp(const struct ssp *ssp)
{
    struct record_buffer buffer = {};
    append_header(&buffer, ssp);
    begin_record(&buffer, ssp->wavelength_count);
    append_floats(&buffer, ssp->wavelength, ssp->wavelength_count);
    end_record(&buffer);
    for (int age = 0; age < ssp->age_count; age++) {
        begin_record(&buffer, ssp->wavelength_count);
        append_bytes(&buffer, ssp->luminosity + age * ssp->wavelength_count,
                     ssp->wavelength_count * sizeof(float));
        append_int32(&buffer, 0); /* no spectral indices */
        end_record(&buffer);
    }
    for (int series = 1; series <= SSP_SERIES_COUNT_2003; series++) {
        begin_record(&buffer, ssp->age_count);
        append_floats(&buffer,
                      series == SSP_MASS_SERIES      ? ssp->mass
                      : series == SSP_REMNANT_SERIES ? ssp->remnant_mass
                                                     : nullptr,
                      ssp->age_count);
        end_record(&buffer);
    }
    return buffer;
}

static bool write_ssp(const struct context *context, const char *directory, double metallicity,
                      struct error *error)
{
    AUTO_CLEANUP(ssp_free) struct ssp ssp = mock_build_ssp(metallicity);
    AUTO_FREE char *path = string_format("%s/ssp_%g.ised", directory, metallicity);
    struct record_buffer buffer = encode_ssp(&ssp);
    bool success = temporary_file_write_atomically(context, path, buffer.bytes, buffer.size, error);
    free(buffer.bytes);
    return success;
}

static bool write_filter(const struct context *context, const char *directory, const char *name,
                         const struct sed_curve *curve, struct error *error)
{
    AUTO_FREE char *path = string_format("%s/%s.res", directory, name);
    AUTO_FREE char *text = string_format("# Synthetic filter %s: Angstrom, response\n", name);
    for (int i = 0; i < curve->point_count; i++)
        string_append(&text, "%.2f %.6f\n", curve->wavelength[i], curve->value[i]);
    return temporary_file_write_atomically(context, path, text, strlen(text), error);
}

bool mock_write_spectra(const struct context *context, const struct mock_spectra_options *options,
                        struct error *error)
{
    const char *directory = options->output_directory;
    for (size_t i = 0; i < options->metallicities.count; i++)
        if (!write_ssp(context, directory, options->metallicities.items[i], error))
            return false;
    AUTO_CLEANUP(filter_set_free) struct filter_set filters = mock_build_filters(MOCK_FILTER_COUNT);
    for (size_t b = 0; b < filters.count; b++)
        if (!write_filter(context, directory, filters.names[b], &filters.curves[b], error))
            return false;
    log_info(context, "wrote synthetic stellar populations and %zu filters in %s", filters.count,
             directory);
    return true;
}
