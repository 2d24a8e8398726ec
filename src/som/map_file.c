#include "galmap/som/map_file.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "galmap/core/memory.h"
#include "galmap/io/hdf5_reader.h"
#include "galmap/parallel/node.h"
#include "galmap/sed/library_file.h"
#include "galmap/som/redshift_slices.h"

/* About this many cells are sampled for som_cells.slice_flux_change. */
constexpr int FLUX_CHANGE_SAMPLE_SIZE = 256;
constexpr float MAX_VALUE = 1e30f;
constexpr double MAX_RESOLUTION = 100;

static const char *const cell_array_names[SOM_CELL_ARRAY_COUNT] = {
    [SOM_CELL_FLUX] = "template",
    [SOM_CELL_CENTRE] = "centre",
    [SOM_CELL_HALF_WIDTH] = "half_width",
};

static const struct quantity *get_quantity(const char *name)
{
    return quantity_get(property_quantities, name);
}

/* Whether all values are in [min_value, MAX_VALUE]; NaN is not. */
static bool are_values_in_range(const float *values, size_t count, float min_value)
{
    int has_outlier = 0;
    for (size_t i = 0; i < count; i++)
        has_outlier |= !(values[i] >= min_value) | !(values[i] <= MAX_VALUE);
    return !has_outlier;
}

static bool read_neurons(struct hdf5_reader *reader, struct som_map *map, struct error *error)
{
    struct array_shape shape = {};
    if (!hdf5_read_shape(reader, "/Map", "colour", &shape, error))
        return false;
    size_t row_count = shape.extents[0], column_count = shape.extents[1];
    size_t band_count = som_map_count_bands(map);
    if (shape.dimension_count != 3 || MIN(row_count, column_count) < 1 ||
        MAX(row_count, column_count) > SOM_MAX_CELLS || row_count * column_count > SOM_MAX_CELLS ||
        band_count < 2)
        return hdf5_reader_set_corruption_error(
            reader, error,
            "/Map/colour has %d dimensions and %zu x %zu cells for %zu bands, but 3 dimensions, 1 "
            "to %d cells and at least 2 bands are required",
            shape.dimension_count, row_count, column_count, band_count, SOM_MAX_CELLS);
    map->row_count = row_count;
    map->column_count = column_count;
    map->colours = hdf5_read_array(reader, "/Map", get_quantity("colour"),
                                   ARRAY_SHAPE(row_count, column_count, band_count - 1), error);
    if (!map->colours)
        return false;
    if (!are_values_in_range(map->colours, row_count * column_count * (band_count - 1), -MAX_VALUE))
        return hdf5_reader_set_corruption_error(reader, error,
                                                "/Map/colour has a value that is not finite");
    return hdf5_read_double_attribute(reader, "/Map", "Redshift", &map->redshift, error) &&
           hdf5_read_double_attribute(reader, "/Map", "QuantisationError", &map->quantisation_error,
                                      error) &&
           hdf5_read_double_attribute(reader, "/Map", "TopographicError", &map->topographic_error,
                                      error);
}

static bool read_model_cells(struct hdf5_reader *reader, struct som_map *map, struct error *error)
{
    size_t model_count = map->library.models.count, cell_count = som_map_count_cells(map);
    map->model_cells =
        hdf5_read_array(reader, "/Models", get_quantity("cell"), ARRAY_SHAPE(model_count), error);
    if (!map->model_cells)
        return false;
    for (size_t m = 0; m < model_count; m++)
        if (map->model_cells[m] < 0 || (size_t)map->model_cells[m] >= cell_count)
            return hdf5_reader_set_corruption_error(
                reader, error, "model %zu has cell index %d, but the map has %zu cells", m,
                map->model_cells[m], cell_count);
    return true;
}

static bool read_slice_redshifts(struct hdf5_reader *reader, struct som_map *map,
                                 struct error *error)
{
    struct array_shape shape = {};
    if (!hdf5_read_shape(reader, "/Cells", "slice_redshift", &shape, error))
        return false;
    size_t slice_count = shape.extents[0];
    double *z = hdf5_read_array(reader, "/Cells", get_quantity("slice_redshift"),
                                ARRAY_SHAPE(slice_count), error);
    if (!z)
        return false;
    map->cells.redshifts = (struct double_array){slice_count, z};

    const struct double_array *grid = &map->library.redshifts;
    double min_redshift = grid->items[0], max_redshift = grid->items[grid->count - 1];
    bool is_valid = slice_count > 0 && z[0] == min_redshift && z[slice_count - 1] == max_redshift;
    for (size_t s = 1; s < slice_count; s++)
        is_valid &= z[s] > z[s - 1];
    if (!is_valid)
        return hdf5_reader_set_corruption_error(
            reader, error,
            "/Cells/slice_redshift is not ascending over the library's redshift range, %g to %g",
            min_redshift, max_redshift);
    if (!(map->redshift >= min_redshift && map->redshift <= max_redshift))
        return hdf5_reader_set_corruption_error(
            reader, error, "Redshift of /Map, %g, is outside the library's range, %g to %g",
            map->redshift, min_redshift, max_redshift);
    return true;
}

static bool read_resolution(struct hdf5_reader *reader, struct som_cells *cells,
                            struct error *error)
{
    if (!hdf5_read_double_attribute(reader, "/Cells", "Resolution", &cells->resolution, error))
        return false;
    if (!(cells->resolution >= 0 && cells->resolution < MAX_RESOLUTION))
        return hdf5_reader_set_corruption_error(reader, error,
                                                "Resolution of /Cells, %g, is outside [0, %g)",
                                                cells->resolution, MAX_RESOLUTION);
    return true;
}

static bool read_model_counts(struct hdf5_reader *reader, struct som_map *map, struct error *error)
{
    size_t slice_count = map->cells.redshifts.count, cell_count = som_map_count_cells(map);
    const int32_t *counts = map->cells.model_counts = hdf5_read_node_shared_array(
        reader, "/Cells", get_quantity("models"), ARRAY_SHAPE(slice_count, cell_count), error);
    if (!counts)
        return false;
    for (size_t i = 0; i < slice_count * cell_count; i++)
        if (counts[i] < 0)
            return hdf5_reader_set_corruption_error(
                reader, error, "/Cells/models has the negative count %d at slice %zu, cell %zu",
                counts[i], i / cell_count, i % cell_count);
    return true;
}

static bool read_cell_weights(struct hdf5_reader *reader, struct som_map *map, struct error *error)
{
    if (!library_has_weights(&map->library))
        return true;
    size_t slice_count = map->cells.redshifts.count, cell_count = som_map_count_cells(map);
    map->cells.weights = hdf5_read_node_shared_array(reader, "/Cells", get_quantity("weight"),
                                                     ARRAY_SHAPE(slice_count, cell_count), error);
    if (!map->cells.weights)
        return false;
    for (size_t i = 0; i < slice_count * cell_count; i++) {
        float weight = map->cells.weights[i];
        if (!(map->cells.model_counts[i] > 0 ? weight > 0 && weight < MAX_VALUE : weight == 0))
            return hdf5_reader_set_corruption_error(
                reader, error, "/Cells/weight is %g at slice %zu, cell %zu, which has %d models",
                weight, i / cell_count, i % cell_count, map->cells.model_counts[i]);
    }
    return true;
}

static size_t count_cell_values(const struct som_map *map, enum som_cell_array array)
{
    return array == SOM_CELL_FLUX ? som_map_count_bands(map) : (size_t)map->properties.count;
}

static size_t count_slice_values(const struct som_map *map, enum som_cell_array array)
{
    return som_map_count_cells(map) * count_cell_values(map, array);
}

static uint32_t compute_checksum(const float *values, size_t count)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, values + i, sizeof bits);
        sum += bits;
    }
    return sum;
}

bool som_map_read_slice(const struct som_map *map, size_t slice, float *flux, float *centre,
                        float *half_width, struct error *error)
{
    float *const outputs[SOM_CELL_ARRAY_COUNT] = {flux, centre, half_width};
    const uint32_t *checksums = map->cells.checksums + slice * SOM_CELL_ARRAY_COUNT;
    for (int array = 0; array < SOM_CELL_ARRAY_COUNT; array++)
        if (outputs[array] &&
            !(hdf5_dataset_read_rows(map->cells.datasets[array], (struct range){(int64_t)slice, 1},
                                     outputs[array], &(struct error){}) &&
              compute_checksum(outputs[array], count_slice_values(map, array)) == checksums[array]))
            return error_set_system(error,
                                    "%s: was overwritten during the fit, or became unreadable, at "
                                    "slice %zu of /Cells/%s; run the fit again",
                                    map->path, slice, cell_array_names[array]);
    return true;
}

/* Writes change[band] from the fluxes of `slice` and the next, using cells that have the same
 * number of models in both. Writes 1 if there are none. */
static void measure_flux_change(const struct som_map *map, size_t slice, const float *flux,
                                const float *next_flux, float *change)
{
    size_t band_count = som_map_count_bands(map), cell_count = som_map_count_cells(map);
    const int32_t *model_counts = map->cells.model_counts + slice * cell_count;
    float sums[LIBRARY_MAX_BANDS] = {}, sample_size = 0;
    for (size_t cell = 0; cell < cell_count; cell += (cell_count / FLUX_CHANGE_SAMPLE_SIZE) | 1) {
        if (model_counts[cell] == 0 || model_counts[cell] != model_counts[cell + cell_count])
            continue;
        for (size_t b = 0, i = cell * band_count; b < band_count; b++, i++) {
            float fraction = 2 * (next_flux[i] - flux[i]) / (next_flux[i] + flux[i] + FLT_MIN);
            sums[b] += fraction * fraction;
        }
        sample_size++;
    }
    for (size_t b = 0; b < band_count; b++)
        change[b] = sample_size > 0 ? sums[b] / sample_size : 1;
}

/* Local. Reads one slice of one array into `values`, validates it and records its checksum. */
static bool validate_slice(const struct hdf5_reader *reader, struct som_map *map, size_t slice,
                           enum som_cell_array array, float *values, struct error *error)
{
    size_t count = count_slice_values(map, array);
    bool is_signed = array == SOM_CELL_CENTRE;
    if (!hdf5_dataset_read_rows(map->cells.datasets[array], (struct range){(int64_t)slice, 1},
                                values, error))
        return false;
    if (!are_values_in_range(values, count, is_signed ? -MAX_VALUE : 0))
        return hdf5_reader_set_corruption_error(
            reader, error, "slice %zu of /Cells/%s has a value that is %snot finite", slice,
            cell_array_names[array], is_signed ? "" : "negative or ");
    map->cells.checksums[slice * SOM_CELL_ARRAY_COUNT + array] = compute_checksum(values, count);
    return true;
}

/* Collective. Validates all slices, divided among the ranks, and sets the cells' checksums and
 * slice_flux_change. */
static bool scan_slices(const struct hdf5_reader *reader, struct som_map *map, struct error *error)
{
    const struct comm *comm = map->context->comm;
    struct som_cells *cells = &map->cells;
    size_t band_count = som_map_count_bands(map), slice_count = cells->redshifts.count;
    size_t flux_count = count_slice_values(map, SOM_CELL_FLUX);
    struct range local_slices = comm_get_local_range(comm, (int64_t)slice_count);
    AUTO_FREE float *flux_buffers = NEW(float, 2 * flux_count);
    AUTO_FREE float *values = NEW(float, count_slice_values(map, SOM_CELL_CENTRE));
    cells->slice_flux_change = NEW_ZEROED(float, slice_count * band_count);
    cells->checksums = NEW_ZEROED(uint32_t, slice_count * SOM_CELL_ARRAY_COUNT);

    /* The flux change of the last local slice needs the fluxes of slice `end`. */
    size_t first = local_slices.first, end = first + local_slices.count;
    bool is_valid = true;
    for (size_t s = first; is_valid && s <= end && s < slice_count; s++) {
        float *flux = flux_buffers + s % 2 * flux_count;
        const float *previous_flux = flux_buffers + (s + 1) % 2 * flux_count;
        is_valid = validate_slice(reader, map, s, SOM_CELL_FLUX, flux, error);
        for (int array = SOM_CELL_CENTRE; is_valid && s < end && array < SOM_CELL_ARRAY_COUNT;
             array++)
            is_valid = validate_slice(reader, map, s, array, values, error);
        if (is_valid && s > first)
            measure_flux_change(map, s - 1, previous_flux, flux,
                                cells->slice_flux_change + (s - 1) * band_count);
    }
    if (!comm_check_error(comm, error))
        return false;
    comm_allgather_in_place(comm, cells->slice_flux_change, local_slices.count,
                            band_count * sizeof *cells->slice_flux_change);
    comm_allgather_in_place(comm, cells->checksums, local_slices.count,
                            SOM_CELL_ARRAY_COUNT * sizeof *cells->checksums);
    return true;
}

static bool open_cell_arrays(struct hdf5_reader *reader, struct som_map *map, struct error *error)
{
    struct som_cells *cells = &map->cells;
    for (int array = 0; array < SOM_CELL_ARRAY_COUNT; array++) {
        struct array_shape shape = ARRAY_SHAPE(cells->redshifts.count, som_map_count_cells(map),
                                               count_cell_values(map, array));
        cells->datasets[array] = hdf5_dataset_open(
            reader, "/Cells", get_quantity(cell_array_names[array]), shape, error);
        if (!cells->datasets[array])
            return false;
    }
    return true;
}

static bool read_medians(struct hdf5_reader *reader, struct som_map *map, struct error *error)
{
    struct som_cells *cells = &map->cells;
    size_t cell_count = som_map_count_cells(map), property_count = map->properties.count;
    cells->median = hdf5_read_array(reader, "/Cells", get_quantity("median"),
                                    ARRAY_SHAPE(cell_count, property_count + 1), error);
    if (!cells->median)
        return false;
    size_t slice = som_find_nearest_redshift(&cells->redshifts, map->redshift);
    for (size_t cell = 0; cell < cell_count; cell++)
        if (cells->model_counts[slice * cell_count + cell] != 0 &&
            !are_values_in_range(cells->median + cell * (property_count + 1), property_count,
                                 -MAX_VALUE))
            return hdf5_reader_set_corruption_error(
                reader, error, "cell %zu of /Cells/median has a value that is not finite", cell);
    return true;
}

bool som_map_load(const struct context *context, const char *path, enum som_load_mode mode,
                  struct som_map *map, struct error *error)
{
    *map = (struct som_map){.context = context, .path = path};
    AUTO_RELEASE(hdf5_reader_close)
    struct hdf5_reader *reader = hdf5_reader_open(context, path, "map", SOM_FORMAT_VERSION, error);
    if (!reader ||
        !library_read_groups(context, reader, mode == SOM_LOAD_MODELS, &map->library, error) ||
        !som_properties_init(context, &map->properties, &map->library, error) ||
        !read_neurons(reader, map, error) || !read_model_cells(reader, map, error) ||
        !read_slice_redshifts(reader, map, error) || !read_resolution(reader, &map->cells, error) ||
        !read_model_counts(reader, map, error) || !read_cell_weights(reader, map, error))
        return false;
    if (mode == SOM_LOAD_MODELS)
        return true;
    return open_cell_arrays(reader, map, error) && read_medians(reader, map, error) &&
           scan_slices(reader, map, error);
}

void som_map_free(struct som_map *map)
{
    if (!map->context)
        return;
    struct comm *comm = map->context->comm;
    struct som_cells *cells = &map->cells;
    node_memory_free(comm, cells->model_counts);
    node_memory_free(comm, cells->weights);
    node_memory_free(comm, cells->flux);
    node_memory_free(comm, cells->centre);
    node_memory_free(comm, cells->half_width);
    for (int array = 0; array < SOM_CELL_ARRAY_COUNT; array++)
        hdf5_dataset_close(cells->datasets[array]);
    free(cells->checksums);
    free(cells->slice_flux_change);
    free(cells->median);
    free(cells->spread);
    free(cells->redshifts.items);
    free(map->colours);
    free(map->model_cells);
    som_properties_free(&map->properties);
    library_free(&map->library);
    *map = (struct som_map){};
}
