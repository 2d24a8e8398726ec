/* A self-organising map of a library's models.
 *
 * A cell is a fixed set of models, and so the same galaxy type at every redshift. Its index is
 * row * column_count + column.
 */
#pragma once

#include "galmap/som/properties.h"

constexpr int SOM_MAX_CELLS = 250000;

/* The arrays of struct som_cells that a loaded map reads from its file on demand. */
enum som_cell_array {
    SOM_CELL_FLUX,
    SOM_CELL_CENTRE,
    SOM_CELL_HALF_WIDTH,
    SOM_CELL_ARRAY_COUNT,
};

/* Per slice and cell, a summary of the models that are no older than the Universe. Fluxes and
 * properties are normalised as by som_slice_interpolate_models, and are 0 for an empty cell. */
struct som_cells {
    struct double_array redshifts; /* of the slices */
    int32_t *model_counts;         /* [slice][cell], node-shared */
    float *weights; /* likewise, the sum of the models' weights; nullptr if they have none */

    /* Set by som_summarise_cells, node-shared; nullptr in a loaded map. */
    float *flux;                /* [slice][cell][band] */
    float *centre, *half_width; /* [slice][cell][property] */

    /* Set by som_map_load with SOM_LOAD_CELLS. */
    struct hdf5_dataset *datasets[SOM_CELL_ARRAY_COUNT];
    uint32_t *checksums;      /* [slice][array], of the file's contents at load time */
    float *slice_flux_change; /* [slice][band], mean squared fractional change to the next slice */

    /* [cell][property + 1] at the map's redshift; NaN for an empty cell. The last column is log10
     * of the stellar mass per uJy in the mass-to-light band. */
    float *median, *spread;
    double resolution; /* rms fractional scatter of model fluxes about their cell's mean */
};

struct som_map {
    const struct context *context; /* borrowed; set in any map that owns memory */
    struct library library;
    const char *path; /* of a loaded map; borrowed */
    struct som_properties properties;
    size_t row_count, column_count;
    double redshift;           /* the library redshift of `colours` and `quantisation_error` */
    float *colours;            /* [cell][band - 1], each neuron's adjacent-band colours, mag */
    double quantisation_error; /* mean distance from a model's colours to its neuron's, mag */
    double topographic_error;  /* fraction of models whose two nearest neurons are not adjacent */
    int32_t *model_cells;      /* [model], the cell index */
    struct som_cells cells;
};

static inline size_t som_map_count_cells(const struct som_map *map)
{
    return map->row_count * map->column_count;
}

static inline size_t som_map_count_bands(const struct som_map *map)
{
    return map->library.bands.names.count;
}

/* The total weight of a cell's models that are no older than the Universe at `slice`. */
static inline float som_map_get_cell_weight(const struct som_map *map, size_t slice, size_t cell)
{
    size_t index = slice * som_map_count_cells(map) + cell;
    return map->cells.weights ? map->cells.weights[index] : (float)map->cells.model_counts[index];
}

/* Collective. Also frees map->library. Accepts a zeroed or partly built map. */
void som_map_free(struct som_map *map);
