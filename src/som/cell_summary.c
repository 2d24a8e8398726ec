#include "galmap/som/cell_summary.h"

#include <math.h>
#include <string.h>

#include <gsl/gsl_statistics_float.h>

#include "galmap/core/memory.h"
#include "galmap/parallel/node.h"
#include "galmap/som/redshift_slices.h"

constexpr int MODELS_PER_CHUNK = 64;

/* Added in quadrature to the flux by which a band's scatter is divided, in units of the model's
 * mean flux, so that very faint bands do not dominate the resolution. */
constexpr double SCATTER_FLUX_FLOOR = 0.05;
/* Angstrom. Hemmati et al. give the mass-to-light ratio in the observed K band. */
constexpr double K_BAND_WAVELENGTH = 21500;
/* dex; see clamp_low_ssfr. */
constexpr float MAX_CELL_SSFR_RANGE = 5;

/* The models of cell c are models[offsets[c] .. offsets[c + 1]). */
struct cell_members {
    size_t *offsets;
    int32_t *models;
};

static struct cell_members group_models_by_cell(const struct som_map *map)
{
    size_t cell_count = som_map_count_cells(map), model_count = map->library.models.count;
    struct cell_members members = {NEW_ZEROED(size_t, cell_count + 2), NEW(int32_t, model_count)};
    for (size_t m = 0; m < model_count; m++)
        members.offsets[map->model_cells[m] + 2]++;
    for (size_t cell = 0; cell < cell_count; cell++)
        members.offsets[cell + 2] += members.offsets[cell + 1];
    for (size_t m = 0; m < model_count; m++)
        members.models[members.offsets[map->model_cells[m] + 1]++] = (int32_t)m;
    return members;
}

static inline void add_moments(double *sums, double *squares, const float *values, size_t count,
                               double weight)
{
    for (size_t i = 0; i < count; i++) {
        sums[i] += weight * values[i];
        squares[i] += weight * values[i] * values[i];
    }
}

/* Adds the slice's models to sums[cell][sums_per_cell] and model_counts[cell]. A cell's weighted
 * sums are of the fluxes, the properties, the squares of both, the squared half-widths, and 1. */
static void accumulate_models(const struct som_map *map, const struct som_slice *slice,
                              size_t sums_per_cell, double *sums, int32_t *model_counts)
{
    size_t band_count = som_map_count_bands(map), property_count = map->properties.count;
    size_t value_count = band_count + property_count;
    int32_t models[MODELS_PER_CHUNK] = {}, model_count = (int32_t)map->library.models.count;
    AUTO_FREE float *flux = NEW(float, MODELS_PER_CHUNK * band_count);
    AUTO_FREE float *centre = NEW(float, MODELS_PER_CHUNK * property_count);
    for (int32_t m = 0; m < model_count;) {
        size_t count = 0;
        for (; m < model_count && count < MODELS_PER_CHUNK; m++) {
            models[count] = m;
            count += som_slice_contains_model(slice, m);
        }
        som_slice_interpolate_models(slice, models, count, flux, centre);
        for (size_t i = 0; i < count; i++) {
            double *sum = sums + map->model_cells[models[i]] * sums_per_cell;
            double weight = library_get_weight(&map->library, models[i]);
            add_moments(sum, sum + value_count, flux + i * band_count, band_count, weight);
            add_moments(sum + band_count, sum + value_count + band_count,
                        centre + i * property_count, property_count, weight);
            const float *half_width = slice->values->half_width + models[i] * property_count;
            for (size_t p = 0; p < property_count; p++)
                sum[2 * value_count + p] += weight * (half_width[p] * half_width[p]);
            sum[sums_per_cell - 1] += weight;
            model_counts[map->model_cells[models[i]]]++;
        }
    }
}

/* Fills one slice of map->cells. Returns the weighted sum over models of the mean squared
 * fractional difference between their fluxes and their cell's. */
static double summarise_slice(const struct context *context, struct som_map *map,
                              const struct som_model_values *values, size_t slice_index)
{
    struct som_cells *cells = &map->cells;
    size_t cell_count = som_map_count_cells(map);
    size_t band_count = som_map_count_bands(map), property_count = map->properties.count;
    size_t value_count = band_count + property_count;
    size_t sums_per_cell = 2 * value_count + property_count + 1;
    struct som_slice slice = som_make_slice(context, &map->library, &map->properties, values,
                                            cells->redshifts.items[slice_index]);
    AUTO_FREE double *sums = NEW_ZEROED(double, cell_count * sums_per_cell);
    int32_t *model_counts =
        memset(cells->model_counts + slice_index * cell_count, 0, cell_count * sizeof(int32_t));
    accumulate_models(map, &slice, sums_per_cell, sums, model_counts);

    double scatter = 0;
    for (size_t cell = 0, row = slice_index * cell_count; cell < cell_count; cell++, row++) {
        const double *sum = sums + cell * sums_per_cell;
        double weight = sum[sums_per_cell - 1], inverse_weight = weight > 0 ? 1 / weight : 1;
        if (cells->weights)
            cells->weights[row] = (float)weight;
        for (size_t i = 0; i < value_count; i++) {
            double mean = sum[i] * inverse_weight;
            double variance = MAX(sum[value_count + i] * inverse_weight - mean * mean, 0);
            if (i < band_count) {
                cells->flux[row * band_count + i] = (float)mean;
                scatter +=
                    weight * variance / (mean * mean + SCATTER_FLUX_FLOOR * SCATTER_FLUX_FLOOR);
            } else {
                size_t p = i - band_count;
                cells->centre[row * property_count + p] = (float)mean;
                cells->half_width[row * property_count + p] =
                    (float)sqrt(SOM_UNIFORM_VARIANCE_FACTOR * variance +
                                sum[2 * value_count + p] * inverse_weight);
            }
        }
    }
    return scatter / (double)band_count;
}

/* `spread` is half the distance between the 16th and 84th percentiles. Reorders `values`. */
static void compute_median_and_spread(float *values, size_t count, float *median, float *spread)
{
    if (count == 0) {
        *median = *spread = NAN;
        return;
    }
    *median = (float)gsl_stats_float_median(values, 1, count);
    size_t tail_count = (size_t)(0.16 * (double)count);
    float low = gsl_stats_float_select(values, 1, count, tail_count);
    *spread = (gsl_stats_float_select(values, 1, count, count - 1 - tail_count) - low) / 2;
}

size_t som_find_mass_to_light_band(const struct som_map *map)
{
    const double *wavelengths = map->library.bands.wavelength;
    size_t band_count = som_map_count_bands(map), nearest = band_count - 1;
    for (size_t b = 0; b < band_count; b++)
        if (fabs(log(wavelengths[b] / K_BAND_WAVELENGTH)) <
            fabs(log(wavelengths[nearest] / K_BAND_WAVELENGTH)))
            nearest = b;
    return nearest;
}

/* Collective. Sets map->cells.median and map->cells.spread. */
static void compute_cell_medians(const struct context *context, struct som_map *map,
                                 const struct cell_members *members,
                                 const struct som_model_values *values)
{
    size_t property_count = map->properties.count, column_count = property_count + 1;
    size_t cell_count = som_map_count_cells(map), band_count = som_map_count_bands(map);
    size_t light_band = som_find_mass_to_light_band(map);
    float *median = map->cells.median = NEW(float, cell_count * column_count);
    float *spread = map->cells.spread = NEW(float, cell_count * column_count);
    struct som_slice slice =
        som_make_slice(context, &map->library, &map->properties, values, map->redshift);
    struct range local_cells = comm_get_local_range(context->comm, (int64_t)cell_count);
    size_t end_cell = local_cells.first + local_cells.count;
#pragma omp parallel for schedule(dynamic, 16) num_threads(context->thread_count)
    for (size_t cell = local_cells.first; cell < end_cell; cell++) {
        AUTO_FREE int32_t *models =
            NEW(int32_t, members->offsets[cell + 1] - members->offsets[cell]);
        size_t count = 0;
        for (size_t i = members->offsets[cell]; i < members->offsets[cell + 1]; i++) {
            models[count] = members->models[i];
            count += som_slice_contains_model(&slice, models[count]);
        }
        AUTO_FREE float *flux = NEW(float, count * band_count);
        AUTO_FREE float *centre = NEW(float, count * property_count);
        AUTO_FREE float *column = NEW(float, count);
        som_slice_interpolate_models(&slice, models, count, flux, centre);
        for (size_t p = 0, index = cell * column_count; p < column_count; p++, index++) {
            for (size_t i = 0; i < count; i++)
                column[i] = p < property_count ? centre[i * property_count + p]
                                               : centre[i * property_count + SOM_PROPERTY_MASS] -
                                                     log10f(flux[i * band_count + light_band]);
            compute_median_and_spread(column, count, &median[index], &spread[index]);
        }
    }
    comm_allgather_in_place(context->comm, median, local_cells.count, column_count * sizeof(float));
    comm_allgather_in_place(context->comm, spread, local_cells.count, column_count * sizeof(float));
}

/* Raises each model's sSFR and SFR until its sSFR is within MAX_CELL_SSFR_RANGE of its cell's
 * maximum. A cell's properties are modelled as uniform distributions, which one model with SFR = 0
 * would otherwise widen to 100 dex. */
static void clamp_low_ssfr(const struct context *context, const struct som_map *map,
                           const struct cell_members *members, struct som_model_values *values)
{
    const size_t property_count = map->properties.count, cell_count = som_map_count_cells(map);
#pragma omp parallel for schedule(dynamic, 16) num_threads(context->thread_count)
    for (size_t cell = 0; cell < cell_count; cell++) {
        const size_t first = members->offsets[cell], end = members->offsets[cell + 1];
        float max_log_ssfr = -INFINITY;
        for (size_t i = first; i < end; i++)
            max_log_ssfr =
                MAX(max_log_ssfr,
                    values->centre[members->models[i] * property_count + SOM_PROPERTY_SSFR]);
        for (size_t i = first; i < end; i++) {
            float *centre = values->centre + members->models[i] * property_count;
            float min_log_ssfr = max_log_ssfr - MAX_CELL_SSFR_RANGE;
            float increase = MAX(min_log_ssfr - centre[SOM_PROPERTY_SSFR], 0);
            centre[SOM_PROPERTY_SSFR] += increase;
            centre[SOM_PROPERTY_SFR] += increase;
        }
    }
}

bool som_summarise_cells(const struct context *context, struct som_map *map, struct error *error)
{
    AUTO_CLEANUP(som_model_values_free)
    struct som_model_values values = som_model_values_new(context, &map->properties, &map->library);
    struct cell_members members = group_models_by_cell(map);
    compute_cell_medians(context, map, &members, &values);
    clamp_low_ssfr(context, map, &members, &values);
    free(members.offsets);
    free(members.models);

    struct comm *comm = context->comm;
    struct som_cells *cells = &map->cells;
    cells->redshifts = som_refine_redshifts(&map->library.redshifts);
    size_t slice_count = cells->redshifts.count, property_count = map->properties.count;
    size_t row_count = slice_count * som_map_count_cells(map);
    if (library_has_weights(&map->library))
        cells->weights = node_memory_new(comm, row_count * sizeof(float), error);
    cells->model_counts = node_memory_new(comm, row_count * sizeof(int32_t), error);
    cells->flux =
        node_memory_new(comm, row_count * som_map_count_bands(map) * sizeof(float), error);
    cells->centre = node_memory_new(comm, row_count * property_count * sizeof(float), error);
    cells->half_width = node_memory_new(comm, row_count * property_count * sizeof(float), error);

    double *scatter = node_memory_new(comm, slice_count * sizeof(double), error);
    if (!scatter)
        return false;
    size_t node_rank = node_get_rank(comm), node_size = node_get_size(comm);
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count)
    for (size_t s = node_rank; s < slice_count; s += node_size)
        scatter[s] = summarise_slice(context, map, &values, s);
    node_synchronise_memory(comm);

    double total_scatter = 0, total_weight = 0;
    for (size_t s = 0; s < slice_count; s++)
        total_scatter += scatter[s];
    for (size_t s = 0; s < slice_count; s++)
        for (size_t cell = 0; cell < som_map_count_cells(map); cell++)
            total_weight += som_map_get_cell_weight(map, s, cell);
    cells->resolution = total_weight > 0 ? sqrt(total_scatter / total_weight) : 0;
    node_synchronise_memory(comm);
    node_memory_free(comm, scatter);
    return true;
}

size_t som_count_occupied_cells(const struct som_map *map)
{
    AUTO_FREE bool *is_occupied = NEW_ZEROED(bool, som_map_count_cells(map));
    size_t occupied_count = 0;
    for (size_t m = 0; m < map->library.models.count; m++) {
        occupied_count += !is_occupied[map->model_cells[m]];
        is_occupied[map->model_cells[m]] = true;
    }
    return occupied_count;
}
