#include "statistics_output.h"

#include <math.h>

#include "galmap/core/log.h"
#include "galmap/core/range.h"
#include "galmap/io/hdf5_writer.h"
#include "statistics.h"

/* A warning is logged if, for more than MAX_AFFECTED_FRACTION of the galaxies, the library's oldest
 * model has less than MIN_AGE_FRACTION of the age of the Universe. */
constexpr double MIN_AGE_FRACTION = 0.6;
constexpr double MAX_AFFECTED_FRACTION = 0.1;

static const struct {
    const char *name, *description;
} flag_texts[FIT_FLAG_COUNT] = {
    {"few_bands", "have too few measured bands, and are not fitted"},
    {"no_redshift", "have no redshift, and are not fitted (see fit.free_redshift)"},
    {"off_grid", "have a redshift outside the grid, and are not fitted"},
    {"no_flux", "have no flux distinct from zero, and are not fitted"},
    {"poor_fit", "are poor fits"},
    {"grid_edge", "lie at an edge of the library's grid"},
    {"several_peaks", "have several peaks in redshift"},
    {"faint", "have a total signal-to-noise ratio below 3"},
    {"uncalibrated",
     "are outside the spectroscopic sample's coverage, and are fitted without the calibration"},
    {"star", "are fitted better by a star"},
    {"quasar", "are fitted better by a quasar"},
    {"implausible_mass", "have a stellar mass above 1e12 Msun, and may be stars or quasars"},
};

static void *add_column(struct table *table, const char *name)
{
    return table_add_column(table, quantity_get(property_quantities, name));
}

struct occupancy_summary {
    struct fit_cell_statistics total;
    int64_t empty_cell_count, edge_galaxy_count;
};

static struct occupancy_summary summarise_occupancy(const struct som_map *map,
                                                    const struct fit_cell_statistics *cells)
{
    struct occupancy_summary summary = {};
    for (size_t i = 0; i < som_map_count_cells(map); i++) {
        summary.total.galaxy_count += cells[i].galaxy_count;
        summary.total.poor_fit_count += cells[i].poor_fit_count;
        summary.total.log_mass_sum += cells[i].log_mass_sum;
        summary.empty_cell_count += cells[i].galaxy_count == 0;
        size_t row = i / map->column_count, column = i % map->column_count;
        if (row == 0 || row == map->row_count - 1 || column == 0 || column == map->column_count - 1)
            summary.edge_galaxy_count += cells[i].galaxy_count;
    }
    return summary;
}

static void write_occupancy(const struct som_map *map, const struct fit_cell_statistics *cells,
                            struct hdf5_writer *writer)
{
    AUTO_CLEANUP(table_free) struct table table = {.row_count = som_map_count_cells(map)};
    int64_t *galaxy_counts = add_column(&table, "galaxies");
    int64_t *poor_fit_counts = add_column(&table, "poor_fits");
    float *mean_log_masses = add_column(&table, "mean_log_stellar_mass");
    for (size_t i = 0; i < table.row_count; i++) {
        struct fit_cell_statistics cell = cells[i];
        galaxy_counts[i] = cell.galaxy_count;
        poor_fit_counts[i] = cell.poor_fit_count;
        mean_log_masses[i] = cell.galaxy_count
                                 ? (float)((double)cell.log_mass_sum / FIT_LOG_MASS_SCALE /
                                           (double)cell.galaxy_count)
                                 : NAN;
    }
    for (size_t c = 0; c < table.column_count; c++)
        hdf5_write_array(writer, "/Occupancy", &table.columns[c].quantity, table.columns[c].data,
                         ARRAY_SHAPE(map->row_count, map->column_count));
    const struct occupancy_summary summary = summarise_occupancy(map, cells);
    hdf5_write_int64_attribute(writer, "/Occupancy", "EmptyCells", summary.empty_cell_count);
    hdf5_write_int64_attribute(writer, "/Occupancy", "GalaxiesAtEdge", summary.edge_galaxy_count);
    hdf5_write_int64_attribute(writer, "/Occupancy", "MapFingerprint",
                               fit_compute_map_fingerprint(map));
}

static void write_redshift_distribution(const struct som_map *map, const int64_t *distribution,
                                        struct hdf5_writer *writer)
{
    AUTO_CLEANUP(table_free) struct table table = {.row_count = map->cells.redshifts.count};
    double *redshifts = add_column(&table, "slice_redshift");
    double *galaxy_counts = add_column(&table, "expected_galaxies");
    for (size_t s = 0; s < table.row_count; s++) {
        redshifts[s] = map->cells.redshifts.items[s];
        galaxy_counts[s] = (double)distribution[s] / (double)FIT_UNIT_PROBABILITY;
    }
    hdf5_write_table(writer, "/RedshiftDistribution", &table);
    hdf5_write_double_attribute(writer, "/Header", "RedshiftMin", redshifts[0]);
    hdf5_write_double_attribute(writer, "/Header", "RedshiftMax", redshifts[table.row_count - 1]);
    hdf5_write_int64_attribute(writer, "/Header", "RedshiftCount", (int64_t)table.row_count);
}

void fit_write_statistics(const struct som_map *map, int64_t *accumulators,
                          struct hdf5_writer *writer)
{
    const struct fit_statistics statistics = fit_statistics_view_accumulators(map, accumulators);
    write_occupancy(map, statistics.cells, writer);
    for (int flag = 0; flag < FIT_FLAG_COUNT; flag++)
        hdf5_write_int64_attribute(writer, "/Flags", flag_texts[flag].name,
                                   statistics.flag_counts[flag]);
    write_redshift_distribution(map, statistics.redshift_distribution, writer);
}

static void warn_if_models_are_young(const struct context *context, const struct som_map *map,
                                     const int64_t *distribution, int64_t fitted_count)
{
    double max_model_age = pow(10, map->properties.log_age.max);
    double affected_count = 0, max_universe_age = 0;
    for (size_t s = 0; s < map->cells.redshifts.count; s++) {
        if (distribution[s] <= 0)
            continue;
        double universe_age =
            cosmology_compute_age(&map->library.cosmology, map->cells.redshifts.items[s]);
        if (max_model_age < MIN_AGE_FRACTION * universe_age) {
            affected_count += (double)distribution[s] / (double)FIT_UNIT_PROBABILITY;
            max_universe_age = fmax(max_universe_age, universe_age);
        }
    }
    if (affected_count > MAX_AFFECTED_FRACTION * (double)fitted_count)
        log_warning(context,
                    "the library's oldest model is %.2g Gyr old, far younger than the Universe (up "
                    "to %.1f Gyr) for %.0f%% of the galaxies, whose masses may be underestimated; "
                    "extend library.age",
                    max_model_age / 1e9, max_universe_age / 1e9,
                    100 * affected_count / (double)fitted_count);
}

static void warn_nothing_fitted(const struct context *context, const struct fit_model *model,
                                const int64_t *flag_counts)
{
    int commonest_flag = 0;
    for (int flag = 1; flag < FIT_FLAG_COUNT; flag++)
        if (flag_counts[flag] > flag_counts[commonest_flag])
            commonest_flag = flag;
    if (1 << commonest_flag == FIT_FLAG_OFF_GRID)
        log_warning(context,
                    "no galaxy could be fitted; the map covers redshifts from %.3f to %.3f",
                    fmax(model->min_redshift, 0), model->max_redshift);
    else if (flag_counts[commonest_flag] > 0)
        log_warning(context, "no galaxy could be fitted; %lld %s",
                    (long long)flag_counts[commonest_flag], flag_texts[commonest_flag].description);
}

void fit_log_statistics(const struct context *context, const struct fit_model *model,
                        int64_t *accumulators, const struct photometry_options *photometry_options)
{
    const struct som_map *map = model->map;
    const struct fit_statistics statistics = fit_statistics_view_accumulators(map, accumulators);
    const struct occupancy_summary occupancy = summarise_occupancy(map, statistics.cells);
    const struct fit_cell_statistics total = occupancy.total;
    log_info(
        context,
        "fitted %lld galaxies: %lld of %zu cells are empty, and %lld galaxies are in the map's "
        "edge cells",
        (long long)total.galaxy_count, (long long)occupancy.empty_cell_count,
        som_map_count_cells(map), (long long)occupancy.edge_galaxy_count);
    for (int flag = 0; flag < FIT_FLAG_COUNT; flag++)
        if (statistics.flag_counts[flag] > 0)
            log_info(context, "flag %d, %s: %lld %s", 1 << flag, flag_texts[flag].name,
                     (long long)statistics.flag_counts[flag], flag_texts[flag].description);
    warn_if_models_are_young(context, map, statistics.redshift_distribution, total.galaxy_count);
    if (total.galaxy_count == 0) {
        warn_nothing_fitted(context, model, statistics.flag_counts);
        return;
    }
    double galaxy_count = (double)total.galaxy_count;
    photometry_warn_if_mass_is_implausible(context, photometry_options,
                                           (double)total.log_mass_sum / FIT_LOG_MASS_SCALE /
                                               galaxy_count);
    if (2 * total.poor_fit_count > total.galaxy_count)
        log_warning(
            context,
            "%.0f%% of the fits are poor; check the flux unit, the bands' columns, the zero "
            "points and the redshifts, and that fit.error_floor covers the models' errors",
            100.0 * (double)total.poor_fit_count / galaxy_count);
}
