#include "galmap/calibration/zero_points_output.h"

#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "galmap/io/hdf5_writer.h"

void calibration_write_zero_points(const struct context *context,
                                   const struct string_list *band_names, const float *factors,
                                   struct hdf5_writer *writer)
{
    AUTO_FREE char *list = nullptr;
    for (size_t b = 0; b < band_names->count; b++)
        string_append(&list, "%s%s %.3f", b ? ", " : "", band_names->items[b], factors[b]);
    log_info(context, "fluxes were multiplied by: %s", list);
    hdf5_write_array(writer, "/ZeroPoints", quantity_get(property_quantities, "factor"), factors,
                     ARRAY_SHAPE(band_names->count));
}
