#include "galmap/sed/library_file.h"

#include <math.h>

#include "galmap/core/memory.h"
#include "galmap/io/hdf5_reader.h"
#include "galmap/io/hdf5_writer.h"
#include "galmap/parallel/comm.h"
#include "spectrum_inputs_file.h"

#define QUANTITY(name) quantity_get(model_quantities, name)

/* The bound on the absolute value of a stored magnitude. */
constexpr float MAX_STORED_MAGNITUDE = 200;

/* The double arrays of struct library_models, with their valid ranges; NaN disables the check. */
static const struct model_property {
    const char *name;
    size_t offset;
    double min, max;
} model_properties[] = {
    {"tau", offsetof(struct library_models, tau), NAN, NAN},
    {"age", offsetof(struct library_models, age), 1e-30, 1e30},
    {"ebv", offsetof(struct library_models, ebv), 0, 1e30},
    {"metallicity", offsetof(struct library_models, metallicity), 0, 1},
    {"stellar_mass", offsetof(struct library_models, stellar_mass), 1e-30, 1e30},
    {"sfr", offsetof(struct library_models, sfr), 0, 1e30},
};

static const char *const point_source_groups[POINT_SOURCE_KIND_COUNT] = {"/Stars", "/Quasars"};

static const struct model_property weight_property = {
    "weight", offsetof(struct library_models, weight), 1e-20, 1e10};

static double **get_property_field(const struct library_models *models,
                                   const struct model_property *property)
{
    return (double **)((char *)models + property->offset);
}

static void write_bands(struct hdf5_writer *writer, const char *group,
                        const struct library_bands *bands)
{
    struct array_shape shape = ARRAY_SHAPE(bands->names.count);
    hdf5_write_strings(writer, group, "name", &bands->names);
    hdf5_write_array(writer, group, QUANTITY("wavelength"), bands->wavelength, shape);
    hdf5_write_array(writer, group, QUANTITY("milky_way"), bands->milky_way, shape);
}

static void write_rest_magnitudes(struct hdf5_writer *writer, const char *group, const char *name,
                                  size_t model_count, const struct library_bands *bands,
                                  const float *magnitudes)
{
    if (bands->names.count == 0)
        return;
    write_bands(writer, group, bands);
    hdf5_write_array(writer, "/Models", QUANTITY(name), magnitudes,
                     ARRAY_SHAPE(model_count, bands->names.count));
}

void library_write_metadata(struct hdf5_writer *writer, const struct library *library)
{
    const struct cosmology *cosmology = &library->cosmology;
    write_bands(writer, "/Bands", &library->bands);
    hdf5_write_double_attribute(writer, "/Cosmology", "h", cosmology->h);
    hdf5_write_double_attribute(writer, "/Cosmology", "Omega_m", cosmology->omega_m);
    hdf5_write_double_attribute(writer, "/Cosmology", "Omega_lambda", 1 - cosmology->omega_m);
    hdf5_write_string_attribute(writer, "/Header", "IMF", library->imf);
    hdf5_write_string_attribute(writer, "/Header", "MassConvention", library->mass_convention);
    hdf5_write_int64_attribute(writer, "/Header", "SyntheticModels", library->is_synthetic);
    hdf5_write_int64_attribute(writer, "/Header", "TemplateCorrection", library->is_corrected);
}

void library_write_distributed_groups(const struct context *context, struct hdf5_writer *writer,
                                      const struct library *library)
{
    const struct library_models *models = &library->models;
    size_t slice_count = library->redshifts.count;

    library_write_metadata(writer, library);
    hdf5_write_array(writer, "/", QUANTITY("Redshifts"), library->redshifts.items,
                     ARRAY_SHAPE(slice_count));
    hdf5_write_strings(writer, "/Names", "sfh", &library->sfh_names);
    hdf5_write_strings(writer, "/Names", "dust", &library->dust_names);
    hdf5_write_array(writer, "/Models", QUANTITY("sfh"), models->sfh, ARRAY_SHAPE(models->count));
    hdf5_write_array(writer, "/Models", QUANTITY("dust"), models->dust, ARRAY_SHAPE(models->count));
    for (size_t i = 0; i < COUNT_OF(model_properties); i++)
        hdf5_write_array(writer, "/Models", QUANTITY(model_properties[i].name),
                         *get_property_field(models, &model_properties[i]),
                         ARRAY_SHAPE(models->count));
    if (models->weight)
        hdf5_write_array(writer, "/Models", QUANTITY("weight"), models->weight,
                         ARRAY_SHAPE(models->count));
    write_rest_magnitudes(writer, "/RestBands", "rest_magnitude", models->count,
                          &library->rest_bands, library->rest_magnitude);
    write_rest_magnitudes(writer, "/StandardBands", "standard_magnitude", models->count,
                          &library->standard_bands, library->standard_magnitude);
    for (int kind = 0; kind < POINT_SOURCE_KIND_COUNT; kind++)
        if (library->point_sources[kind].count > 0)
            hdf5_write_array(
                writer, point_source_groups[kind], QUANTITY("relative_flux"),
                library->point_sources[kind].flux,
                ARRAY_SHAPE(library->point_sources[kind].count, library->bands.names.count));
    spectrum_inputs_write_group(writer, library);
    struct range local_slices = comm_get_local_range(context->comm, (int64_t)slice_count);
    hdf5_writer_keep_page_cache(writer);
    hdf5_write_distributed_array(
        writer, "/Models", QUANTITY("magnitude"), library->magnitude,
        ARRAY_SHAPE(local_slices.count, models->count, library->bands.names.count));
}

void library_write_groups(const struct context *context, struct hdf5_writer *writer,
                          const struct library *library)
{
    struct range local_slices =
        comm_get_local_range(context->comm, (int64_t)library->redshifts.count);
    struct library local_part = *library;
    local_part.magnitude += local_slices.first * library->models.count * library->bands.names.count;
    library_write_distributed_groups(context, writer, &local_part);
}

static bool read_bands(struct hdf5_reader *reader, const char *group, struct library_bands *bands,
                       struct error *error)
{
    if (!hdf5_read_strings(reader, group, "name", &bands->names, error))
        return false;
    size_t band_count = bands->names.count;
    if (band_count < 1 || band_count > LIBRARY_MAX_BANDS)
        return hdf5_reader_set_corruption_error(reader, error,
                                                "%s has %zu bands, but 1 to %d are expected", group,
                                                band_count, LIBRARY_MAX_BANDS);
    struct array_shape shape = ARRAY_SHAPE(band_count);
    bands->wavelength = hdf5_read_array(reader, group, QUANTITY("wavelength"), shape, error);
    if (!bands->wavelength)
        return false;
    bands->milky_way = hdf5_read_array(reader, group, QUANTITY("milky_way"), shape, error);
    return bands->milky_way != nullptr;
}

static bool read_cosmology(struct hdf5_reader *reader, struct cosmology *cosmology,
                           struct error *error)
{
    if (!hdf5_read_double_attribute(reader, "/Cosmology", "h", &cosmology->h, error) ||
        !hdf5_read_double_attribute(reader, "/Cosmology", "Omega_m", &cosmology->omega_m, error))
        return false;
    if (!(cosmology->h > 0 && cosmology->h < 10 && cosmology->omega_m > 0 &&
          cosmology->omega_m <= 1))
        return hdf5_reader_set_corruption_error(
            reader, error,
            "/Cosmology has h = %g and Omega_m = %g, but 0 < h < 10 and 0 < Omega_m <= 1 are "
            "required",
            cosmology->h, cosmology->omega_m);
    return true;
}

static bool read_header(struct hdf5_reader *reader, struct library *library, struct error *error)
{
    library->imf = hdf5_read_string_attribute(reader, "/Header", "IMF", error);
    if (!library->imf)
        return false;
    library->mass_convention =
        hdf5_read_string_attribute(reader, "/Header", "MassConvention", error);
    int64_t is_synthetic;
    if (!library->mass_convention ||
        !hdf5_read_int64_attribute(reader, "/Header", "SyntheticModels", &is_synthetic, error))
        return false;
    library->is_synthetic = is_synthetic;
    int64_t is_corrected = false; /* absent from format version 1 */
    if (hdf5_has_attribute(reader, "/Header", "TemplateCorrection") &&
        !hdf5_read_int64_attribute(reader, "/Header", "TemplateCorrection", &is_corrected, error))
        return false;
    library->is_corrected = is_corrected;
    return true;
}

static bool read_magnitude_shape(struct hdf5_reader *reader, size_t band_count,
                                 struct array_shape *shape, struct error *error)
{
    if (!hdf5_read_shape(reader, "/Models", "magnitude", shape, error))
        return false;
    size_t slice_count = shape->extents[0], model_count = shape->extents[1];
    if (shape->dimension_count != 3 || slice_count < 1 || model_count < 1 ||
        model_count > LIBRARY_MAX_MODELS || shape->extents[2] != band_count ||
        (double)slice_count * model_count * band_count > LIBRARY_MAX_MAGNITUDE_COUNT)
        return hdf5_reader_set_corruption_error(
            reader, error,
            "/Models/magnitude must have the shape [redshift, model, band], with %zu bands, 1 to "
            "%d models and at most %g values",
            band_count, LIBRARY_MAX_MODELS, LIBRARY_MAX_MAGNITUDE_COUNT);
    return true;
}

static bool read_redshifts(struct hdf5_reader *reader, size_t slice_count,
                           struct double_array *redshifts, struct error *error)
{
    double *z =
        hdf5_read_array(reader, "/", QUANTITY("Redshifts"), ARRAY_SHAPE(slice_count), error);
    if (!z)
        return false;
    *redshifts = (struct double_array){slice_count, z};
    for (size_t i = 0; i < slice_count; i++)
        if (!(z[i] >= 0 && z[i] <= LIBRARY_MAX_REDSHIFT) || (i > 0 && z[i] <= z[i - 1]))
            return hdf5_reader_set_corruption_error(
                reader, error, "/Redshifts[%zu] is %g, but the values must ascend within 0 to %d",
                i, z[i], LIBRARY_MAX_REDSHIFT);
    return true;
}

/* Reads /Models/<name>, whose values are indices into /Names/<name>. */
static bool read_name_indices(struct hdf5_reader *reader, const char *name, size_t model_count,
                              size_t name_count, int32_t **field, struct error *error)
{
    const int32_t *indices = *field =
        hdf5_read_array(reader, "/Models", QUANTITY(name), ARRAY_SHAPE(model_count), error);
    if (!indices)
        return false;
    for (size_t model = 0; model < model_count; model++)
        if (indices[model] < 0 || (size_t)indices[model] >= name_count)
            return hdf5_reader_set_corruption_error(
                reader, error, "/Models/%s[%zu] is %d, but /Names/%s has %zu entries", name, model,
                indices[model], name, name_count);
    return true;
}

static bool read_property(struct hdf5_reader *reader, const struct model_property *property,
                          struct library_models *models, struct error *error)
{
    const double *values = *get_property_field(models, property) = hdf5_read_array(
        reader, "/Models", QUANTITY(property->name), ARRAY_SHAPE(models->count), error);
    if (!values)
        return false;
    for (size_t model = 0; model < models->count && !isnan(property->min); model++)
        if (!(values[model] >= property->min && values[model] <= property->max))
            return hdf5_reader_set_corruption_error(
                reader, error, "/Models/%s[%zu] is %g, outside %g to %g", property->name, model,
                values[model], property->min, property->max);
    return true;
}

static bool read_models(struct hdf5_reader *reader, size_t model_count, struct library *library,
                        struct error *error)
{
    struct library_models *models = &library->models;
    models->count = model_count;
    if (!read_name_indices(reader, "sfh", model_count, library->sfh_names.count, &models->sfh,
                           error) ||
        !read_name_indices(reader, "dust", model_count, library->dust_names.count, &models->dust,
                           error))
        return false;
    for (size_t i = 0; i < COUNT_OF(model_properties); i++)
        if (!read_property(reader, &model_properties[i], models, error))
            return false;
    return !hdf5_has_object(reader, "/Models/weight") ||
           read_property(reader, &weight_property, models, error);
}

/* Collective. Each rank checks its local range of the values. */
static bool check_magnitudes(const struct context *context, struct hdf5_reader *reader,
                             const char *name, const float *magnitudes, size_t value_count,
                             struct error *error)
{
    struct range local_range = comm_get_local_range(context->comm, (int64_t)value_count);
    int64_t invalid_count = 0;
#pragma omp parallel for simd num_threads(context->thread_count) reduction(+ : invalid_count)
    for (int64_t i = local_range.first; i < local_range.first + local_range.count; i++)
        invalid_count += !(fabsf(magnitudes[i]) < MAX_STORED_MAGNITUDE);
    invalid_count = comm_allreduce_sum(context->comm, invalid_count);
    if (invalid_count > 0)
        return hdf5_reader_set_corruption_error(
            reader, error, "/Models/%s has %lld values that are NaN or outside %g to %g", name,
            (long long)invalid_count, -MAX_STORED_MAGNITUDE, MAX_STORED_MAGNITUDE);
    return true;
}

/* Reads the bands in `group`, if it exists, and the magnitudes /Models/<name>. */
static bool read_rest_magnitudes(const struct context *context, struct hdf5_reader *reader,
                                 const char *group, const char *name, size_t model_count,
                                 struct library_bands *bands, float **magnitudes,
                                 struct error *error)
{
    if (!hdf5_has_object(reader, group))
        return true;
    if (!read_bands(reader, group, bands, error))
        return false;
    size_t band_count = bands->names.count;
    *magnitudes = hdf5_read_array(reader, "/Models", QUANTITY(name),
                                  ARRAY_SHAPE(model_count, band_count), error);
    return *magnitudes &&
           check_magnitudes(context, reader, name, *magnitudes, model_count * band_count, error);
}

static bool read_point_sources(struct hdf5_reader *reader, const char *group, size_t band_count,
                               struct point_source_templates *templates, struct error *error)
{
    struct array_shape shape = {};
    if (!hdf5_has_object(reader, group))
        return true;
    if (!hdf5_read_shape(reader, group, "relative_flux", &shape, error))
        return false;
    templates->count = MIN(shape.extents[0], (size_t)LIBRARY_MAX_MODELS);
    templates->flux = hdf5_read_array(reader, group, QUANTITY("relative_flux"),
                                      ARRAY_SHAPE(templates->count, band_count), error);
    for (size_t i = 0; templates->flux && i < templates->count * band_count; i++)
        if (!(templates->flux[i] >= 0 && templates->flux[i] <= LIBRARY_MAX_BANDS))
            return hdf5_reader_set_corruption_error(
                reader, error, "%s/relative_flux has the value %g", group, templates->flux[i]);
    return templates->flux != nullptr;
}

bool library_read_groups(const struct context *context, struct hdf5_reader *reader,
                         bool include_magnitudes, struct library *library, struct error *error)
{
    *library = (struct library){};
    struct array_shape shape = {};
    if (!read_cosmology(reader, &library->cosmology, error) ||
        !read_header(reader, library, error) ||
        !hdf5_read_strings(reader, "/Names", "sfh", &library->sfh_names, error) ||
        !hdf5_read_strings(reader, "/Names", "dust", &library->dust_names, error) ||
        !read_bands(reader, "/Bands", &library->bands, error) ||
        !read_magnitude_shape(reader, library->bands.names.count, &shape, error) ||
        !read_redshifts(reader, shape.extents[0], &library->redshifts, error) ||
        !read_models(reader, shape.extents[1], library, error) ||
        !spectrum_inputs_read_group(context, reader, library, error))
        return false;
    if (!read_rest_magnitudes(context, reader, "/RestBands", "rest_magnitude", shape.extents[1],
                              &library->rest_bands, &library->rest_magnitude, error) ||
        !read_rest_magnitudes(context, reader, "/StandardBands", "standard_magnitude",
                              shape.extents[1], &library->standard_bands,
                              &library->standard_magnitude, error))
        return false;
    for (int kind = 0; kind < POINT_SOURCE_KIND_COUNT; kind++)
        if (!read_point_sources(reader, point_source_groups[kind], library->bands.names.count,
                                &library->point_sources[kind], error))
            return false;
    return !include_magnitudes || library_read_slices(context, reader, 0, INFINITY, library, error);
}

bool library_read_slices(const struct context *context, struct hdf5_reader *reader,
                         double min_redshift, double max_redshift, struct library *library,
                         struct error *error)
{
    double *z = library->redshifts.items;
    const size_t slice_count = library->redshifts.count;
    size_t first = 0, last = slice_count - 1;
    while (first + 1 < last && z[first + 1] < min_redshift)
        first++;
    while (first + 1 < last && z[last - 1] > max_redshift)
        last--;
    const struct range slices = {(int64_t)first, (int64_t)(last - first + 1)};
    memmove(z, z + first, slices.count * sizeof *z);
    library->redshifts.count = slices.count;

    const size_t model_count = library->models.count, band_count = library->bands.names.count;
    library->comm = context->comm;
    library->magnitude = hdf5_read_node_shared_rows(
        reader, "/Models", QUANTITY("magnitude"), ARRAY_SHAPE(slice_count, model_count, band_count),
        slices, error);
    return library->magnitude && check_magnitudes(context, reader, "magnitude", library->magnitude,
                                                  slices.count * model_count * band_count, error);
}

bool library_read_file(const struct context *context, const char *path, struct library *library,
                       struct error *error)
{
    *library = (struct library){};
    AUTO_RELEASE(hdf5_reader_close)
    struct hdf5_reader *reader =
        hdf5_reader_open(context, path, "library", LIBRARY_FORMAT_VERSION, error);
    return reader && library_read_groups(context, reader, true, library, error);
}
