#include "galmap/som/map_output.h"

#include <math.h>

#include "galmap/core/memory.h"
#include "galmap/io/hdf5_writer.h"
#include "galmap/sed/library_file.h"
#include "galmap/som/cell_summary.h"
#include "galmap/som/redshift_slices.h"

static void write_array(struct hdf5_writer *writer, const char *group, const char *name,
                        const void *data, struct array_shape shape)
{
    hdf5_write_array(writer, group, quantity_get(property_quantities, name), data, shape);
}

static void write_cells(struct hdf5_writer *writer, const struct som_map *map)
{
    const struct som_cells *cells = &map->cells;
    size_t slice_count = cells->redshifts.count, cell_count = som_map_count_cells(map);
    size_t band_count = som_map_count_bands(map), property_count = map->properties.count;
    struct array_shape property_shape = ARRAY_SHAPE(slice_count, cell_count, property_count);
    write_array(writer, "/Cells", "slice_redshift", cells->redshifts.items,
                ARRAY_SHAPE(slice_count));
    write_array(writer, "/Cells", "models", cells->model_counts,
                ARRAY_SHAPE(slice_count, cell_count));
    if (cells->weights)
        write_array(writer, "/Cells", "weight", cells->weights,
                    ARRAY_SHAPE(slice_count, cell_count));
    write_array(writer, "/Cells", "template", cells->flux,
                ARRAY_SHAPE(slice_count, cell_count, band_count));
    write_array(writer, "/Cells", "centre", cells->centre, property_shape);
    write_array(writer, "/Cells", "half_width", cells->half_width, property_shape);
    write_array(writer, "/Cells", "median", cells->median,
                ARRAY_SHAPE(cell_count, property_count + 1));
    hdf5_write_double_attribute(writer, "/Cells", "Resolution", cells->resolution);

    const char *names[FIT_MAX_PROPERTIES];
    for (int p = 0; p < map->properties.count; p++)
        names[p] = som_properties_get_quantity(&map->properties, p).name;
    hdf5_write_strings(writer, "/Cells", "properties",
                       &(struct string_list){property_count, names});
}

void som_map_write(struct hdf5_writer *writer, const struct som_map *map)
{
    library_write_groups(map->context, writer, &map->library);
    write_array(writer, "/Models", "cell", map->model_cells,
                ARRAY_SHAPE(map->library.models.count));
    write_array(writer, "/Map", "colour", map->colours,
                ARRAY_SHAPE(map->row_count, map->column_count, som_map_count_bands(map) - 1));
    hdf5_write_double_attribute(writer, "/Map", "Redshift", map->redshift);
    hdf5_write_double_attribute(writer, "/Map", "QuantisationError", map->quantisation_error);
    hdf5_write_double_attribute(writer, "/Map", "TopographicError", map->topographic_error);
    write_cells(writer, map);
}

/* log10(nu L_nu / Lsun) of 1 uJy at 10 pc, for `wavelength` in Angstrom; NaN if that is NaN. */
static double compute_log_luminosity(double wavelength)
{
    const double ten_parsecs = 3.0856776e19;     /* cm */
    const double speed_of_light = 2.99792458e18; /* Angstrom/s */
    const double solar_luminosity = 3.826e33;    /* erg/s */
    return log10(4 * M_PI * ten_parsecs * ten_parsecs * 1e-29 * speed_of_light / wavelength /
                 solar_luminosity);
}

/* Writes table[cell][column] + offset as an image of the map. */
static void write_cell_image(struct hdf5_writer *writer, const struct som_map *map,
                             const char *name, const float *table, size_t column, double offset)
{
    size_t cell_count = som_map_count_cells(map);
    AUTO_FREE float *image = NEW(float, cell_count);
    for (size_t cell = 0; cell < cell_count; cell++)
        image[cell] = (float)(table[cell * (map->properties.count + 1) + column] + offset);
    write_array(writer, "/Map", name, image, ARRAY_SHAPE(map->row_count, map->column_count));
}

void som_map_write_cell_statistics(struct hdf5_writer *writer, const struct som_map *map)
{
    const struct library_bands *bands = &map->library.bands;
    size_t light_band = som_find_mass_to_light_band(map);
    const struct {
        const char *median_name, *spread_name;
        size_t column;
        double offset;
    } images[] = {
        {"log_age_median", "log_age_spread", SOM_PROPERTY_AGE},
        {"log_ssfr_median", "log_ssfr_spread", SOM_PROPERTY_SSFR},
        {"ebv_median", "ebv_spread", SOM_PROPERTY_EBV},
        {"log_mass_to_light_median", "log_mass_to_light_spread", map->properties.count,
         -compute_log_luminosity(bands->wavelength[light_band])},
    };
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        write_cell_image(writer, map, images[i].median_name, map->cells.median, images[i].column,
                         images[i].offset);
        write_cell_image(writer, map, images[i].spread_name, map->cells.spread, images[i].column,
                         0);
    }
    size_t slice = som_find_nearest_redshift(&map->cells.redshifts, map->redshift);
    write_array(writer, "/Map", "models",
                map->cells.model_counts + slice * som_map_count_cells(map),
                ARRAY_SHAPE(map->row_count, map->column_count));
    hdf5_write_string_attribute(writer, "/Map", "MassToLightBand", bands->names.items[light_band]);
}
