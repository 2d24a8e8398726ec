#include "galmap/calibration/calibrator.h"

#include <math.h>
#include <string.h>

#include "calibration_file.h"
#include "refiner.h"

/* In ln(flux). Smaller zero-point factors may only absorb the templates' errors for the
 * spectroscopic galaxies, and are not applied to others. */
constexpr float MIN_SIGNIFICANT_ZERO_POINT = 0.05f;

struct calibrator {
    struct calibration calibration;
    struct calibration_refiner refiner;
};

static bool check_bands(const struct calibration *calibration, const char *path,
                        const struct map_fit *map_fit, struct error *error)
{
    const struct string_list *map_names = &map_fit->map.library.bands.names;
    const struct string_list *observed_names = &map_fit->model->config.observed_band_names;
    for (size_t b = 0; b < map_names->count; b++) {
        bool is_calibrated = string_list_contains(&calibration->band_names, map_names->items[b]);
        if (is_calibrated != string_list_contains(observed_names, map_names->items[b]))
            return error_set(error,
                             "%s: was calibrated %s the band `%s`, but fit.photometry.bands %s it; "
                             "name the same bands in both stages",
                             path, is_calibrated ? "with" : "without", map_names->items[b],
                             is_calibrated ? "lacks" : "has");
    }
    const struct template_index_bands *bands = &map_fit->index->bands;
    for (size_t b = 0; b < calibration->band_names.count; b++)
        if (b >= bands->count ||
            strcmp(calibration->band_names.items[b], map_names->items[bands->map_bands[b]]) != 0)
            return error_set(
                error,
                "%s: its band `%s` does not match those of %s; run `calibrate` with this map", path,
                calibration->band_names.items[b], map_fit->map.path);
    return true;
}

static bool check_calibration(const struct calibration *calibration, const char *path,
                              const struct map_fit *map_fit, struct error *error)
{
    const struct som_map *map = &map_fit->map;
    const struct fit_config *config = &map_fit->model->config;
    bool is_same_map = calibration->map_fingerprint == fit_compute_map_fingerprint(map) &&
                       map->cells.redshifts.count > 1;
    for (size_t row = 0; row < calibration->rows.count; row++)
        is_same_map &= (size_t)calibration->rows.cells[row] < som_map_count_cells(map);
    if (!is_same_map)
        return error_set(error,
                         "%s: was learnt with another map than %s; run `calibrate` with this map",
                         path, map->path);
    if (calibration->error_floor != config->error_floor)
        return error_set(error,
                         "%s: was learnt with an error_floor of %g, but fit.error_floor is %g; use "
                         "the same value in both stages",
                         path, calibration->error_floor, config->error_floor);
    if (calibration->has_population_prior != (map_fit->index->prior == TEMPLATE_PRIOR_POPULATION))
        return error_set(error,
                         "%s: was learnt with `population_prior: %s`; use the same value in fit",
                         path, calibration->has_population_prior ? "true" : "false");
    return check_bands(calibration, path, map_fit, error);
}

struct calibrator *calibrator_attach(const struct context *context, const char *path,
                                     struct map_fit *map_fit, struct error *error)
{
    AUTO_RELEASE(calibrator_free) struct calibrator *calibrator = NEW_ZEROED(struct calibrator, 1);
    struct calibration *calibration = &calibrator->calibration;
    if (!calibration_read_file(context, path, calibration, error) ||
        !check_calibration(calibration, path, map_fit, error))
        return nullptr;
    const struct template_index_bands *bands = &map_fit->index->bands;
    bool is_significant = false;
    for (size_t b = 0; b < bands->count; b++) {
        float factor = calibration->zero_point_factors[b];
        map_fit->band_mapping.zero_point_factors[bands->map_bands[b]] = factor;
        is_significant |= fabsf(logf(factor)) > MIN_SIGNIFICANT_ZERO_POINT;
    }
    map_fit->index->correction = &calibration->correction;
    if (map_fit->fallback) {
        if (is_significant)
            map_fit->fallback->band_mapping = map_fit->band_mapping;
        calibration_refiner_init(&calibrator->refiner, context, &map_fit->map, calibration);
        map_fit->model->redshift_refiner = &calibrator->refiner.interface;
    }
    return MOVE_POINTER(calibrator);
}

void calibrator_free(struct calibrator *calibrator)
{
    if (!calibrator)
        return;
    redshift_forest_free(calibrator->refiner.forest);
    calibration_free(&calibrator->calibration);
    free(calibrator);
}
