/* Writes and opens galmap's halo catalogue file. */
#include "galmap/halo/catalogue_file.h"

#include <math.h>
#include <string.h>

#include "../transforms.h"
#include "formats.h"
#include "galmap/io/hdf5_reader.h"
#include "galmap/io/table_reader.h"

static const char FILE_KIND[] = "halo catalogue";
/* Version 2 adds /Header/Subset, and is written only for a subset. */
constexpr int FORMAT_VERSION = 2;

/* A double in a struct, and its HDF5 attribute, which is omitted if the value is NaN. */
struct attribute {
    const char *object, *name;
    size_t offset;
};

static const struct attribute info_attributes[] = {
    {"/Header", "BoxSize", offsetof(struct halo_info, box_size)},
    {"/Header", "Redshift", offsetof(struct halo_info, redshift)},
    {"/Header", "ParticleMass", offsetof(struct halo_info, particle_mass)},
    {"/Header", "DarkMatterFraction", offsetof(struct halo_info, dm_fraction)},
    {"/Cosmology", "h", offsetof(struct halo_info, h)},
    {"/Cosmology", "Omega_m", offsetof(struct halo_info, omega_m)},
    {"/Cosmology", "Omega_b", offsetof(struct halo_info, omega_b)},
    {},
};

static const struct attribute definition_attributes[] = {
    {"/Definitions", "EnvironmentSide", offsetof(struct halo_definitions, environment.side)},
    {"/Definitions", "EnvironmentMinMass", offsetof(struct halo_definitions, environment.min_mass)},
    {"/Definitions", "HistoryMajorRatio", offsetof(struct halo_definitions, history.major_ratio)},
    {"/Definitions", "HistoryMinMass", offsetof(struct halo_definitions, history.min_mass)},
    {},
};

static void write_attributes(struct hdf5_writer *writer, const struct attribute *attributes,
                             const void *values)
{
    for (const struct attribute *attribute = attributes; attribute->name; attribute++) {
        const double value = *(const double *)((const char *)values + attribute->offset);
        if (!isnan(value))
            hdf5_write_double_attribute(writer, attribute->object, attribute->name, value);
    }
}

static void write_cells(struct hdf5_writer *writer, const struct domain *domain)
{
    const size_t side = (size_t)domain->cells_per_side;
    AUTO_FREE int64_t *counts = NEW(int64_t, domain->cell_count);
    for (size_t cell = 0; cell < domain->cell_count; cell++)
        counts[cell] = domain->cell_offsets[cell + 1] - domain->cell_offsets[cell];
    AUTO_FREE double *centres = NEW(double, side);
    for (size_t i = 0; i < side; i++)
        centres[i] = ((double)i + 0.5) * domain->box_size / (double)side;

    const struct array_shape grid_shape = ARRAY_SHAPE(side, side, side);
    hdf5_write_array(writer, "/Cells", quantity_get(halo_quantities, "Counts"), counts, grid_shape);
    hdf5_write_array(writer, "/Cells", quantity_get(halo_quantities, "OffsetsInFile"),
                     domain->cell_offsets, grid_shape);
    hdf5_write_array(writer, "/Cells", quantity_get(halo_quantities, "Centres"), centres,
                     ARRAY_SHAPE(side));
    hdf5_write_double_attribute(writer, "/Cells", "CellSize", domain->box_size / (double)side);
}

void halo_catalogue_write_metadata(const struct halo_catalogue *catalogue,
                                   struct hdf5_writer *writer)
{
    const struct halo_info *info = &catalogue->info;
    write_attributes(writer, info_attributes, info);
    if (!isnan(info->redshift))
        hdf5_write_double_attribute(writer, "/Header", "Scale-factor", 1 / (1 + info->redshift));
    hdf5_write_int64_attribute(writer, "/Header", "DarkMatterOnly", info->is_dark_matter_only);
    hdf5_write_int64_attribute(writer, "/Header", "Synthetic", info->is_synthetic);
    if (info->is_subset)
        hdf5_write_int64_attribute(writer, "/Header", "Subset", true);
    if (catalogue->domain.cell_count > 0)
        write_cells(writer, &catalogue->domain);
}

struct hdf5_writer *halo_catalogue_create_file(const struct context *context, const char *path,
                                               const struct halo_catalogue *catalogue,
                                               struct error *error)
{
    struct hdf5_writer *writer = hdf5_writer_create(
        context, path, FILE_KIND, catalogue->info.is_subset ? FORMAT_VERSION : 1, error);
    if (!writer)
        return nullptr;
    halo_catalogue_write_metadata(catalogue, writer);
    hdf5_write_int64_attribute(writer, "/Header", "DarkMatterFractionAssumed",
                               catalogue->info.is_dm_fraction_assumed);
    write_attributes(writer, definition_attributes, &catalogue->definitions);
    return writer;
}

static bool has_attribute(struct hdf5_reader *reader, const char *object, const char *name)
{
    return hdf5_has_object(reader, object) && hdf5_has_attribute(reader, object, name);
}

static bool read_attributes(struct hdf5_reader *reader, const struct attribute *attributes,
                            void *values, struct error *error)
{
    for (const struct attribute *attribute = attributes; attribute->name; attribute++)
        if (has_attribute(reader, attribute->object, attribute->name) &&
            !hdf5_read_double_attribute(reader, attribute->object, attribute->name,
                                        (double *)((char *)values + attribute->offset), error))
            return false;
    return true;
}

/* An absent attribute is false. */
static bool read_header_flag(struct hdf5_reader *reader, const char *name, bool *flag,
                             struct error *error)
{
    int64_t value = 0;
    if (has_attribute(reader, "/Header", name) &&
        !hdf5_read_int64_attribute(reader, "/Header", name, &value, error))
        return false;
    *flag = value != 0;
    return true;
}

/* Collective. Opens a galaxy catalogue, a light cone or a halo catalogue, and stores the name of
 * its table in `group`. */
static struct hdf5_reader *open_catalogue(const struct halo_source *source, const char **group,
                                          struct error *error)
{
    const char *path = source_get_path(source);
    struct hdf5_reader *reader = hdf5_reader_open(source->context, path, GALAXY_CATALOGUE_KIND,
                                                  GALAXY_CATALOGUE_VERSION, &(struct error){});
    if (!reader)
        reader = hdf5_reader_open(source->context, path, LIGHTCONE_KIND, LIGHTCONE_VERSION,
                                  &(struct error){});
    *group = reader ? "Galaxies" : "Halos";
    return reader ? reader
                  : hdf5_reader_open(source->context, path, FILE_KIND, FORMAT_VERSION, error);
}

static bool read_metadata(struct halo_source *source, const char **group, struct error *error)
{
    struct halo_info *info = &source->info;
    AUTO_RELEASE(hdf5_reader_close)
    struct hdf5_reader *reader = open_catalogue(source, group, error);
    if (!reader || !read_attributes(reader, info_attributes, info, error) ||
        !read_attributes(reader, definition_attributes, &source->stored_definitions, error) ||
        !read_header_flag(reader, "DarkMatterOnly", &info->is_dark_matter_only, error) ||
        !read_header_flag(reader, "Synthetic", &info->is_synthetic, error) ||
        !read_header_flag(reader, "Subset", &info->is_subset, error) ||
        !read_header_flag(reader, "DarkMatterFractionAssumed", &info->is_dm_fraction_assumed,
                          error))
        return false;
    info->is_dm_fraction_assumed &= isnan(source->options->dm_fraction) != 0;
    if (!(info->dm_fraction > 0 && info->dm_fraction <= 1))
        return hdf5_reader_set_corruption_error(
            reader, error, "DarkMatterFraction is %g, but must be in (0, 1]", info->dm_fraction);
    source->applied_dm_fraction = info->dm_fraction;
    return true;
}

bool format_open_galmap(struct halo_source *source, struct error *error)
{
    if (source->paths.count > 1)
        return param_set_error(source->context->settings, &source->options->path, error,
                               "a galmap catalogue is one file, not %zu", source->paths.count);
    const char *group;
    if (!read_metadata(source, &group, error))
        return false;

    static const char *const expected_names[] = {"id"};
    source->reader =
        table_reader_open(source->context, &source->paths,
                          &(struct table_reader_options){expected_names, 1, group}, error);
    if (!source->reader)
        return false;
    const struct string_list *names = table_reader_get_column_names(source->reader);
    for (size_t i = 0; i < names->count; i++) {
        const char *slash = strrchr(names->items[i], '/');
        const char *name = slash ? slash + 1 : names->items[i];
        source_register_identity(source, name, name);
    }
    return true;
}
