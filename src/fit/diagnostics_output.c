#include "diagnostics_output.h"

#include "diagnostics.h"
#include "galmap/io/hdf5_writer.h"

#define QUANTITY(name) quantity_get(property_quantities, name)

static void write_residuals(const struct som_map *map, const int64_t *counts,
                            struct hdf5_writer *writer)
{
    double centres[FIT_RESIDUAL_BIN_COUNT];
    for (int bin = 0; bin < FIT_RESIDUAL_BIN_COUNT; bin++)
        centres[bin] = (bin - (FIT_RESIDUAL_BIN_COUNT - 1) / 2.0) * FIT_RESIDUAL_BIN_WIDTH;
    hdf5_write_array(writer, "/Residuals", QUANTITY("flux_residual"), centres,
                     ARRAY_SHAPE(FIT_RESIDUAL_BIN_COUNT));
    hdf5_write_array(writer, "/Residuals", QUANTITY("galaxies"), counts,
                     ARRAY_SHAPE(som_map_count_bands(map), FIT_RESIDUAL_BIN_COUNT));
}

void fit_write_diagnostics(const struct fit_model *model, int64_t *accumulators,
                           struct hdf5_writer *writer)
{
    struct fit_diagnostics diagnostics =
        fit_diagnostics_view_accumulators(model->map, accumulators);
    write_residuals(model->map, diagnostics.residual_counts, writer);

    int64_t galaxy_count = 0;
    for (int bin = 0; bin < FIT_PIT_BIN_COUNT; bin++)
        galaxy_count += diagnostics.pit_counts[bin];
    if (galaxy_count == 0)
        return;
    size_t slice_count = model->index->slice_count;
    AUTO_FREE double *expected_counts = NEW(double, slice_count);
    for (size_t s = 0; s < slice_count; s++)
        expected_counts[s] =
            (double)diagnostics.fitted_distribution[s] / (double)FIT_UNIT_PROBABILITY;
    const char *group = "/RedshiftDiagnostics";
    hdf5_write_array(writer, group, QUANTITY("pit_galaxies"), diagnostics.pit_counts,
                     ARRAY_SHAPE(FIT_PIT_BIN_COUNT));
    hdf5_write_array(writer, group, QUANTITY("expected_galaxies"), expected_counts,
                     ARRAY_SHAPE(slice_count));
    hdf5_write_array(writer, group, QUANTITY("reference_galaxies"),
                     diagnostics.reference_distribution, ARRAY_SHAPE(slice_count));
}
