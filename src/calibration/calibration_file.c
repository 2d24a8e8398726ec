#include "calibration_file.h"

#include <math.h>
#include <string.h>

#include "forest_inputs.h"
#include "galmap/io/hdf5_reader.h"

/* Returns nullptr unless every value is within [min, max]. The caller frees the result. */
static float *read_floats(struct hdf5_reader *reader, const char *group, const char *name,
                          struct array_shape shape, float min, float max, struct error *error)
{
    AUTO_FREE float *values =
        hdf5_read_array(reader, group, quantity_get(property_quantities, name), shape, error);
    size_t count = shape.extents[0] * (shape.dimension_count > 1 ? shape.extents[1] : 1);
    for (size_t i = 0; values && i < count; i++)
        if (!(values[i] >= min && values[i] <= max)) {
            hdf5_reader_set_corruption_error(reader, error,
                                             "%s/%s has the value %g, outside %g to %g", group,
                                             name, values[i], min, max);
            return nullptr;
        }
    return MOVE_POINTER(values);
}

static bool read_attributes(struct hdf5_reader *reader, struct calibration *calibration,
                            struct error *error)
{
    struct calibration_exponents *exponents = &calibration->exponents;
    if (!hdf5_read_int64_attribute(reader, "/Header", "MapFingerprint",
                                   &calibration->map_fingerprint, error) ||
        !hdf5_read_double_attribute(reader, "/Header", "ErrorFloor", &calibration->error_floor,
                                    error) ||
        !hdf5_read_int64_attribute(reader, "/Header", "PopulationPrior",
                                   &calibration->has_population_prior, error) ||
        !hdf5_read_int64_attribute(reader, "/Forest", "Seed", &calibration->seed, error) ||
        !hdf5_read_int64_attribute(reader, "/Forest", "Trees", &calibration->tree_count, error) ||
        !hdf5_read_int64_attribute(reader, "/Forest", "MinBands", &calibration->min_band_count,
                                   error) ||
        !hdf5_read_double_attribute(reader, "/Forest", "MaxDistance", &calibration->max_distance,
                                    error) ||
        !hdf5_read_double_attribute(reader, "/Forest", "TemplatePower", &exponents->template_power,
                                    error) ||
        !hdf5_read_double_attribute(reader, "/Forest", "Sharpening", &exponents->sharpening, error))
        return false;
    if (calibration->tree_count < 1 || calibration->tree_count > CALIBRATION_MAX_TREES ||
        !(exponents->template_power >= 0 && exponents->template_power <= 10) ||
        !(exponents->sharpening > 0 && exponents->sharpening <= 100) ||
        !(calibration->max_distance >= 0))
        return hdf5_reader_set_corruption_error(reader, error,
                                                "an attribute of /Forest is out of range");
    return true;
}

static bool read_corrections(struct hdf5_reader *reader, struct calibration *calibration,
                             struct error *error)
{
    if (!hdf5_read_strings(reader, "/ZeroPoints", "band", &calibration->band_names, error))
        return false;
    size_t band_count = calibration->band_names.count;
    if (band_count < 2 || band_count > LIBRARY_MAX_BANDS)
        return hdf5_reader_set_corruption_error(reader, error, "/ZeroPoints has %zu bands",
                                                band_count);
    calibration->zero_point_factors =
        read_floats(reader, "/ZeroPoints", "factor", ARRAY_SHAPE(band_count), 1e-6f, 1e6f, error);
    if (!calibration->zero_point_factors)
        return false;
    AUTO_FREE float *coefficients =
        read_floats(reader, "/Correction", "coefficient",
                    ARRAY_SHAPE(CORRECTION_TERM_COUNT, CORRECTION_KNOT_COUNT), -10, 10, error);
    if (coefficients)
        memcpy(calibration->correction.coefficients, coefficients,
               sizeof calibration->correction.coefficients);
    return coefficients != nullptr;
}

static bool read_rows(struct hdf5_reader *reader, struct calibration *calibration,
                      struct error *error)
{
    struct calibration_rows *rows = &calibration->rows;
    size_t band_count = calibration->band_names.count;
    struct array_shape shape = {};
    if (!hdf5_read_shape(reader, "/Forest", "cell", &shape, error))
        return false;
    rows->count = shape.extents[0];
    rows->input_count = calibration_count_inputs(band_count);
    if (rows->count < CALIBRATION_MIN_ROWS || rows->count > CALIBRATION_MAX_ROWS)
        return hdf5_reader_set_corruption_error(reader, error, "/Forest has %zu rows", rows->count);
    calibration->softening =
        read_floats(reader, "/Forest", "softening", ARRAY_SHAPE(band_count), 1e-30f, 1e30f, error);
    if (!calibration->softening)
        return false;
    rows->inputs = read_floats(reader, "/Forest", "inputs",
                               ARRAY_SHAPE(rows->count, rows->input_count), -1e3f, 1e3f, error);
    if (!rows->inputs)
        return false;
    rows->redshifts = read_floats(reader, "/Forest", "redshift", ARRAY_SHAPE(rows->count), 0,
                                  2 * LIBRARY_MAX_REDSHIFT, error);
    if (!rows->redshifts)
        return false;
    rows->cells = hdf5_read_array(reader, "/Forest", quantity_get(property_quantities, "cell"),
                                  ARRAY_SHAPE(rows->count), error);
    return rows->cells != nullptr;
}

bool calibration_read_file(const struct context *context, const char *path,
                           struct calibration *calibration, struct error *error)
{
    *calibration = (struct calibration){};
    AUTO_RELEASE(hdf5_reader_close)
    struct hdf5_reader *reader =
        hdf5_reader_open(context, path, CALIBRATION_KIND, CALIBRATION_FORMAT_VERSION, error);
    return reader && read_attributes(reader, calibration, error) &&
           read_corrections(reader, calibration, error) && read_rows(reader, calibration, error);
}
