#include "spectrum_inputs_file.h"

#include <math.h>

#include "galmap/core/string.h"
#include "galmap/io/hdf5_reader.h"
#include "galmap/io/hdf5_writer.h"
#include "galmap/parallel/comm.h"

#define QUANTITY(name) quantity_get(model_quantities, name)
#define GROUP "/SpectrumInputs"
#define SSP_GROUP GROUP "/Populations/%zu"
#define FILTER_GROUP GROUP "/Filters/%zu"
#define CORRECTION_SHAPE ARRAY_SHAPE(CORRECTION_TERM_COUNT, CORRECTION_KNOT_COUNT)

constexpr size_t MAX_AXIS_LENGTH = 10'000'000;

static void write_ssp(struct hdf5_writer *writer, const struct library *library, size_t index)
{
    const struct ssp *ssp = &library->spectrum_inputs.ssps[index];
    AUTO_FREE char *group = string_format(SSP_GROUP, index);
    hdf5_write_double_attribute(writer, group, "Metallicity", ssp->metallicity);
    hdf5_write_array(writer, group, QUANTITY("age"), ssp->age, ARRAY_SHAPE(ssp->age_count));
    hdf5_write_array(writer, group, QUANTITY("wavelength_grid"), ssp->wavelength,
                     ARRAY_SHAPE(ssp->wavelength_count));
    hdf5_write_array(writer, group, QUANTITY("luminosity"), ssp->luminosity,
                     ARRAY_SHAPE(ssp->age_count, ssp->wavelength_count));
    hdf5_write_array(writer, group, QUANTITY("dust_curve"),
                     library->spectrum_inputs.dust_curves[index],
                     ARRAY_SHAPE(library->dust_names.count, ssp->wavelength_count));
}

void spectrum_inputs_write_group(struct hdf5_writer *writer, const struct library *library)
{
    const struct spectrum_inputs *inputs = &library->spectrum_inputs;
    if (inputs->ssp_count == 0)
        return;
    hdf5_write_double_attribute(writer, GROUP, "BirthCloudRatio", inputs->birth_cloud_ratio);
    hdf5_write_int64_attribute(writer, GROUP, "IGMModel", inputs->igm);
    if (inputs->correction)
        hdf5_write_array(writer, GROUP, quantity_get(property_quantities, "coefficient"),
                         inputs->correction->coefficients, CORRECTION_SHAPE);
    for (size_t i = 0; i < inputs->ssp_count; i++)
        write_ssp(writer, library, i);
    for (size_t i = 0; i < inputs->filter_count; i++) {
        const struct sed_curve *filter = &inputs->filters[i];
        AUTO_FREE char *group = string_format(FILTER_GROUP, i);
        const struct array_shape shape = ARRAY_SHAPE(filter->point_count);
        hdf5_write_array(writer, group, QUANTITY("wavelength_grid"), filter->wavelength, shape);
        hdf5_write_array(writer, group, QUANTITY("response"), filter->value, shape);
    }
}

/* Reads at least two finite values in non-decreasing order. The caller frees *values. */
static bool read_axis(struct hdf5_reader *reader, const char *group, const char *name,
                      double **values, int *count, struct error *error)
{
    struct array_shape shape = {};
    if (!hdf5_read_shape(reader, group, name, &shape, error))
        return false;
    *count = (int)MIN(shape.extents[0], MAX_AXIS_LENGTH);
    const double *axis = *values =
        hdf5_read_array(reader, group, QUANTITY(name), ARRAY_SHAPE(*count), error);
    if (!axis)
        return false;
    bool is_valid = *count >= 2 && axis[0] >= 0 && isfinite(axis[*count - 1]);
    for (int i = 1; i < *count; i++)
        is_valid &= axis[i] >= axis[i - 1];
    return is_valid ||
           hdf5_reader_set_corruption_error(
               reader, error, "%s/%s must have at least 2 values, which ascend", group, name);
}

/* Appends the SSP in `group` to library->spectrum_inputs. */
static bool read_ssp(const struct context *context, struct hdf5_reader *reader, const char *group,
                     struct library *library, struct error *error)
{
    struct spectrum_inputs *inputs = &library->spectrum_inputs;
    const size_t index = inputs->ssp_count++;
    RESIZE(inputs->ssps, inputs->ssp_count);
    RESIZE(inputs->dust_curves, inputs->ssp_count);
    struct ssp *ssp = &inputs->ssps[index];
    *ssp = (struct ssp){};
    inputs->dust_curves[index] = nullptr;
    if (!hdf5_read_double_attribute(reader, group, "Metallicity", &ssp->metallicity, error) ||
        !read_axis(reader, group, "age", &ssp->age, &ssp->age_count, error) ||
        !read_axis(reader, group, "wavelength_grid", &ssp->wavelength, &ssp->wavelength_count,
                   error))
        return false;
    AUTO_FREE float *luminosity =
        hdf5_read_array(reader, group, QUANTITY("luminosity"),
                        ARRAY_SHAPE(ssp->age_count, ssp->wavelength_count), error);
    if (!luminosity)
        return false;
    if (comm_is_root(context->comm))
        ssp->luminosity = MOVE_POINTER(luminosity);
    inputs->dust_curves[index] =
        hdf5_read_array(reader, group, QUANTITY("dust_curve"),
                        ARRAY_SHAPE(library->dust_names.count, ssp->wavelength_count), error);
    return inputs->dust_curves[index] != nullptr;
}

static bool read_filter(struct hdf5_reader *reader, size_t band, struct sed_curve *filter,
                        struct error *error)
{
    AUTO_FREE char *group = string_format(FILTER_GROUP, band);
    if (!read_axis(reader, group, "wavelength_grid", &filter->wavelength, &filter->point_count,
                   error))
        return false;
    filter->value = hdf5_read_array(reader, group, QUANTITY("response"),
                                    ARRAY_SHAPE(filter->point_count), error);
    return filter->value != nullptr;
}

static bool read_parameters(struct hdf5_reader *reader, struct spectrum_inputs *inputs,
                            struct error *error)
{
    int64_t igm;
    if (!hdf5_read_double_attribute(reader, GROUP, "BirthCloudRatio", &inputs->birth_cloud_ratio,
                                    error) ||
        !hdf5_read_int64_attribute(reader, GROUP, "IGMModel", &igm, error))
        return false;
    if (igm < 0 || igm > IGM_NONE)
        return hdf5_reader_set_corruption_error(reader, error,
                                                "IGMModel of " GROUP " is %lld, outside 0 to %d",
                                                (long long)igm, IGM_NONE);
    inputs->igm = (enum igm_model)igm;
    if (!hdf5_has_object(reader, GROUP "/coefficient"))
        return true;
    inputs->correction = hdf5_read_array(
        reader, GROUP, quantity_get(property_quantities, "coefficient"), CORRECTION_SHAPE, error);
    return inputs->correction != nullptr;
}

bool spectrum_inputs_read_group(const struct context *context, struct hdf5_reader *reader,
                                struct library *library, struct error *error)
{
    struct spectrum_inputs *inputs = &library->spectrum_inputs;
    if (!hdf5_has_object(reader, GROUP))
        return true;
    if (!read_parameters(reader, inputs, error))
        return false;
    inputs->filter_count = library->bands.names.count;
    inputs->filters = NEW_ZEROED(struct sed_curve, inputs->filter_count);
    for (size_t band = 0; band < inputs->filter_count; band++)
        if (!read_filter(reader, band, &inputs->filters[band], error))
            return false;
    while (true) {
        AUTO_FREE char *group = string_format(SSP_GROUP, inputs->ssp_count);
        if (!hdf5_has_object(reader, group))
            return true;
        if (!read_ssp(context, reader, group, library, error))
            return false;
    }
}
