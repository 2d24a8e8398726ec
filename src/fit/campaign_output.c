#include "galmap/fit/campaign_output.h"

#include <math.h>

#include "diagnostics_output.h"
#include "galmap/core/log.h"
#include "galmap/io/hdf5_writer.h"
#include "galmap/photometry/band_counts.h"
#include "galmap/sed/library_file.h"
#include "mass_comparison.h"
#include "method.h"
#include "posterior_output.h"
#include "statistics_output.h"

constexpr double LARGE_MASS_SHIFT = 0.3; /* dex */

static void log_method(const struct context *context, const struct fit_model *model)
{
    if (model->error_floor > (float)model->config.error_floor)
        log_info(context,
                 "the error floor was raised to %.3f, the scatter within the map's cells; method "
                 "exact has no such limit",
                 model->error_floor);
    if (!model->method->uses_index && model->config.free_redshift == FIT_FREE_REDSHIFT_ALL)
        log_warning(context,
                    "method %s fits no redshift, so every galaxy is at the map's, %g; set "
                    "photometry.redshift to use each galaxy's distance",
                    fit_method_names[model->config.method], model->map->redshift);
}

void fit_campaign_log_summary(const struct fit_campaign *campaign, size_t map_index,
                              const struct photometry_options *photometry_options)
{
    const struct context *context = campaign->context;
    const struct map_fit *map_fit = &campaign->map_fits[map_index];
    if (map_index == 0)
        photometry_log_band_counts(context, photometry_options, &campaign->band_names,
                                   campaign->accumulators + campaign->band_counts_offset);
    log_method(context, map_fit->model);
    fit_log_statistics(context, map_fit->model, campaign->accumulators + map_fit->statistics_offset,
                       photometry_options);
}

static void write_mass_comparison(const struct context *context, const int64_t *histogram,
                                  const char *first_map_path, const char *map_path,
                                  struct hdf5_writer *writer)
{
    double shifts[MASS_COMPARISON_BIN_COUNT];
    int64_t total_count = 0, large_count = 0;
    for (int bin = 0; bin < MASS_COMPARISON_BIN_COUNT; bin++) {
        shifts[bin] = mass_comparison_get_bin_centre(bin);
        total_count += histogram[bin];
        large_count += fabs(shifts[bin]) > LARGE_MASS_SHIFT ? histogram[bin] : 0;
    }
    double p16 = mass_comparison_compute_quantile(histogram, total_count, 0.16);
    double median = mass_comparison_compute_quantile(histogram, total_count, 0.5);
    double p84 = mass_comparison_compute_quantile(histogram, total_count, 0.84);
    double large_fraction = (double)large_count / (double)total_count;
    log_info(context,
             "from %s to %s, log_stellar_mass changes by %+.3f (16-84: %+.3f to %+.3f); %.1f%% of "
             "%lld galaxies change by over %g dex",
             first_map_path, map_path, median, p16, p84, 100 * large_fraction,
             (long long)total_count, LARGE_MASS_SHIFT);

    struct array_shape shape = ARRAY_SHAPE(MASS_COMPARISON_BIN_COUNT);
    hdf5_write_array(writer, "/Campaign", quantity_get(property_quantities, "mass_shift"), shifts,
                     shape);
    hdf5_write_array(writer, "/Campaign", quantity_get(property_quantities, "galaxies"), histogram,
                     shape);
    hdf5_write_string_attribute(writer, "/Campaign", "FirstMap", first_map_path);
    hdf5_write_double_attribute(writer, "/Campaign", "MedianShift", median);
    hdf5_write_double_attribute(writer, "/Campaign", "ShiftP16", p16);
    hdf5_write_double_attribute(writer, "/Campaign", "ShiftP84", p84);
    hdf5_write_double_attribute(writer, "/Campaign", "LargeShiftFraction", large_fraction);
}

bool fit_campaign_write_summary(const struct fit_campaign *campaign, size_t map_index,
                                struct photometry_reader *reader, struct hdf5_writer *writer,
                                struct error *error)
{
    const struct context *context = campaign->context;
    const struct map_fit *map_fit = &campaign->map_fits[map_index];
    int64_t *accumulators = campaign->accumulators;
    library_write_metadata(writer, &map_fit->map.library);
    hdf5_write_string_attribute(writer, "/Header", "Method",
                                fit_method_names[map_fit->model->config.method]);
    hdf5_write_double_attribute(writer, "/Header", "ErrorFloor", map_fit->model->error_floor);
    fit_write_statistics(&map_fit->map, accumulators + map_fit->statistics_offset, writer);
    fit_write_diagnostics(map_fit->model, accumulators + map_fit->diagnostics_offset, writer);
    comparison_write_statistics(map_fit->comparison, accumulators + map_fit->comparison_offset,
                                writer);
    if (map_index > 0)
        write_mass_comparison(context, accumulators + map_fit->mass_comparison_offset,
                              campaign->map_fits[0].options->map_path, map_fit->options->map_path,
                              writer);
    return fit_write_posteriors(campaign, map_fit, reader, writer, error);
}
