#include "occupancy_file.h"

#include <math.h>

#include "galmap/fit/campaign.h"
#include "galmap/io/hdf5_reader.h"
#include "statistics.h"

static void *read_array(struct hdf5_reader *reader, const char *group, const char *name,
                        struct array_shape shape, struct error *error)
{
    return hdf5_read_array(reader, group, quantity_get(property_quantities, name), shape, error);
}

/* Distributes each slice's galaxies over the cells in proportion to their model counts. */
static double *compute_expected_counts(const struct som_map *map, const double *slice_galaxy_counts)
{
    size_t cell_count = som_map_count_cells(map);
    double *expected = NEW_ZEROED(double, cell_count);
    for (size_t s = 0; s < map->cells.redshifts.count; s++) {
        const int32_t *model_counts = map->cells.model_counts + s * cell_count;
        double model_count = 0, galaxy_count = slice_galaxy_counts[s];
        for (size_t cell = 0; cell < cell_count; cell++)
            model_count += model_counts[cell];
        for (size_t cell = 0; model_count > 0 && galaxy_count > 0 && cell < cell_count; cell++)
            expected[cell] += galaxy_count * model_counts[cell] / model_count;
    }
    return expected;
}

bool fit_read_occupancy(const struct context *context, const char *path, const struct som_map *map,
                        struct fit_occupancy *occupancy, struct error *error)
{
    *occupancy = (struct fit_occupancy){};
    AUTO_RELEASE(hdf5_reader_close)
    struct hdf5_reader *reader =
        hdf5_reader_open(context, path, FIT_CATALOGUE_KIND, FIT_CATALOGUE_FORMAT_VERSION, error);
    int64_t fingerprint;
    if (!reader ||
        !hdf5_read_int64_attribute(reader, "/Occupancy", "MapFingerprint", &fingerprint, error))
        return false;
    if (fingerprint != fit_compute_map_fingerprint(map))
        return error_set(error,
                         "%s: was fitted with another map than %s; fit with that map and without a "
                         "prior first",
                         path, map->path);

    struct array_shape shape = ARRAY_SHAPE(map->row_count, map->column_count);
    AUTO_FREE int64_t *galaxy_counts = read_array(reader, "/Occupancy", "galaxies", shape, error);
    if (!galaxy_counts)
        return false;
    AUTO_FREE int64_t *poor_fit_counts =
        read_array(reader, "/Occupancy", "poor_fits", shape, error);
    if (!poor_fit_counts)
        return false;
    AUTO_FREE double *slice_galaxy_counts =
        read_array(reader, "/RedshiftDistribution", "expected_galaxies",
                   ARRAY_SHAPE(map->cells.redshifts.count), error);
    if (!slice_galaxy_counts)
        return false;

    size_t cell_count = som_map_count_cells(map);
    occupancy->observed = NEW(double, cell_count);
    occupancy->expected = compute_expected_counts(map, slice_galaxy_counts);
    double observed_sum = 0, expected_sum = 0;
    for (size_t cell = 0; cell < cell_count; cell++) {
        occupancy->observed[cell] =
            fmax((double)galaxy_counts[cell] - (double)poor_fit_counts[cell], 0);
        observed_sum += occupancy->observed[cell];
        expected_sum += occupancy->expected[cell];
    }
    if (!(observed_sum > 0 && expected_sum > 0 && isfinite(expected_sum)))
        return error_set(
            error,
            "%s: has no well-fitted galaxy from which to compute a prior (%g in "
            "/Occupancy, %g fitted in /RedshiftDistribution); use another fit's output",
            path, observed_sum, expected_sum);
    for (size_t cell = 0; cell < cell_count; cell++)
        occupancy->expected[cell] *= observed_sum / expected_sum;
    return true;
}

void fit_occupancy_free(struct fit_occupancy *occupancy)
{
    free(occupancy->observed);
    free(occupancy->expected);
}
