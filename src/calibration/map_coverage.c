#include "map_coverage.h"

#include <math.h>

#include <gsl/gsl_statistics_float.h>

#include "galmap/core/range.h"

constexpr double MEAN_ROWS_PER_REGION = 400;
/* The faintest rows of a region are ignored in this proportion, so that a few stray objects do not
 * stand for a whole population. */
constexpr double IGNORED_FRACTION = 0.005;
/* In ln(flux), about magnitudes: how far the forest may extrapolate. */
constexpr float BRIGHTNESS_MARGIN = 0.3f;

struct map_coverage map_coverage_compute(const struct som_map *map,
                                         const struct calibration_rows *rows)
{
    size_t side = (size_t)sqrt((double)rows->count / MEAN_ROWS_PER_REGION);
    struct map_coverage coverage = {map->row_count, map->column_count,
                                    MIN(MAX(side, 2), MAP_COVERAGE_MAX_SIDE)};
    AUTO_FREE float *values = NEW(float, rows->count);
    AUTO_FREE uint32_t *regions = NEW(uint32_t, rows->count);
    for (size_t row = 0; row < rows->count; row++)
        regions[row] = (uint32_t)map_coverage_find_region(&coverage, rows->cells[row]);
    for (size_t region = 0; region < coverage.side * coverage.side; region++) {
        size_t count = 0;
        for (size_t row = 0; row < rows->count; row++)
            if (regions[row] == region)
                values[count++] =
                    rows->inputs[row * rows->input_count + CALIBRATION_INPUT_BRIGHTNESS];
        size_t ignored_count = (size_t)(IGNORED_FRACTION * (double)count);
        coverage.min_brightness[region] =
            count > 0 ? gsl_stats_float_select(values, 1, count, ignored_count) - BRIGHTNESS_MARGIN
                      : INFINITY;
    }
    return coverage;
}
