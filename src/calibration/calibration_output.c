#include "galmap/calibration/calibration_output.h"

#include <math.h>

#include "calibration_file.h"
#include "galmap/calibration/zero_points_output.h"
#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "galmap/io/hdf5_writer.h"
#include "galmap/photometry/residual_statistics.h"
#include "galmap/sed/library_file.h"

#define QUANTITY(name) quantity_get(property_quantities, name)

constexpr double MAX_PLAUSIBLE_OUTLIER_FRACTION = 0.4;

static const struct {
    const char *name, *description;
} step_texts[CALIBRATION_STEP_COUNT] = {
    {"templates", "uncalibrated"},
    {"corrected", "with zero points and template correction"},
    {"calibrated", "with the forest, cross-validated"},
};

static void write_step(const struct context *context, const struct calibration_rows *rows,
                       enum calibration_step step, float *const *percentiles,
                       struct hdf5_writer *writer)
{
    const struct residual_config config = {.is_redshift = true, .outlier_threshold = 0.15};
    AUTO_FREE int64_t *accumulators = NEW_ZEROED(int64_t, residual_get_accumulator_count());
    struct residual_estimates estimates = {percentiles[0], percentiles[1], percentiles[2]};
    residual_convert_references(&config, rows->redshifts, rows->count);
    residual_accumulate_rows(&config, &estimates, rows->redshifts, rows->count, accumulators);
    struct residual_statistics statistics = residual_compute_statistics(accumulators);
    log_info(context, "%s: bias %+.4f, NMAD %.4f, outliers %.1f%%, coverage of 16-84 %.0f%%",
             step_texts[step].description, statistics.median, statistics.nmad,
             100 * statistics.outlier_fraction, 100 * statistics.coverage);
    if (step == CALIBRATION_STEP_TEMPLATES &&
        statistics.outlier_fraction > MAX_PLAUSIBLE_OUTLIER_FRACTION)
        log_warning(context,
                    "%.0f%% of the uncalibrated redshifts are outliers; check the redshift column, "
                    "the bands' "
                    "columns and the flux unit of calibrate.photometry",
                    100 * statistics.outlier_fraction);

    AUTO_FREE char *group = string_format("/Scores/%s", step_texts[step].name);
    residual_write_statistics(writer, group, &statistics);
    const char *const names[3] = {"redshift_p16", "redshift", "redshift_p84"};
    for (int q = 0; q < 3; q++) {
        struct quantity quantity = *QUANTITY("redshift");
        quantity.name = names[q];
        hdf5_write_array(writer, group, &quantity, percentiles[q], ARRAY_SHAPE(rows->count));
    }
}

static void write_correction(const struct template_correction *correction,
                             struct hdf5_writer *writer)
{
    double wavelengths[CORRECTION_KNOT_COUNT];
    for (int knot = 0; knot < CORRECTION_KNOT_COUNT; knot++)
        wavelengths[knot] =
            CORRECTION_MIN_WAVELENGTH * pow(CORRECTION_MAX_WAVELENGTH / CORRECTION_MIN_WAVELENGTH,
                                            knot / (CORRECTION_KNOT_COUNT - 1.0));
    hdf5_write_array(writer, "/Correction", QUANTITY("rest_wavelength"), wavelengths,
                     ARRAY_SHAPE(CORRECTION_KNOT_COUNT));
    hdf5_write_array(writer, "/Correction", QUANTITY("coefficient"), correction->coefficients,
                     ARRAY_SHAPE(CORRECTION_TERM_COUNT, CORRECTION_KNOT_COUNT));
}

static void write_forest(const struct calibration *calibration, const int64_t *ids,
                         struct hdf5_writer *writer)
{
    const struct calibration_rows *rows = &calibration->rows;
    const char *group = "/Forest";
    hdf5_write_array(writer, group, QUANTITY("softening"), calibration->softening,
                     ARRAY_SHAPE(calibration->band_names.count));
    hdf5_write_array(writer, group, QUANTITY("id"), ids, ARRAY_SHAPE(rows->count));
    hdf5_write_array(writer, group, QUANTITY("inputs"), rows->inputs,
                     ARRAY_SHAPE(rows->count, rows->input_count));
    hdf5_write_array(writer, group, QUANTITY("redshift"), rows->redshifts,
                     ARRAY_SHAPE(rows->count));
    hdf5_write_array(writer, group, QUANTITY("cell"), rows->cells, ARRAY_SHAPE(rows->count));
    hdf5_write_int64_attribute(writer, group, "Seed", calibration->seed);
    hdf5_write_int64_attribute(writer, group, "Trees", calibration->tree_count);
    hdf5_write_int64_attribute(writer, group, "MinBands", calibration->min_band_count);
    hdf5_write_double_attribute(writer, group, "MaxDistance", calibration->max_distance);
    hdf5_write_double_attribute(writer, group, "TemplatePower",
                                calibration->exponents.template_power);
    hdf5_write_double_attribute(writer, group, "Sharpening", calibration->exponents.sharpening);
}

bool calibration_write_file(const struct context *context, const char *path,
                            const struct library *library, const struct calibration *calibration,
                            const struct calibration_validation *validation, struct error *error)
{
    AUTO_RELEASE(hdf5_writer_free)
    struct hdf5_writer *writer =
        hdf5_writer_create(context, path, CALIBRATION_KIND, CALIBRATION_FORMAT_VERSION, error);
    if (!writer)
        return false;
    library_write_metadata(writer, library);
    hdf5_write_int64_attribute(writer, "/Header", "MapFingerprint", calibration->map_fingerprint);
    hdf5_write_double_attribute(writer, "/Header", "ErrorFloor", calibration->error_floor);
    hdf5_write_int64_attribute(writer, "/Header", "PopulationPrior",
                               calibration->has_population_prior);
    calibration_write_zero_points(context, &calibration->band_names,
                                  calibration->zero_point_factors, writer);
    hdf5_write_strings(writer, "/ZeroPoints", "band", &calibration->band_names);
    write_correction(&calibration->correction, writer);
    write_forest(calibration, validation->ids, writer);
    for (int step = 0; step < CALIBRATION_STEP_COUNT; step++)
        write_step(context, &calibration->rows, step, validation->percentiles[step], writer);
    log_info(context, "%zu of %zu galaxies were outside the coverage of the other folds",
             validation->uncovered_count, calibration->rows.count);
    hdf5_write_int64_attribute(writer, "/Scores", "Uncovered",
                               (int64_t)validation->uncovered_count);
    return hdf5_writer_commit(writer, error);
}
