/* The inputs of the redshift forest (a magnitude, the templates' percentiles, and colours), and the
 * part of their range that the spectroscopic sample covers. */
#pragma once

#include "galmap/kernels/fit/result.h"

constexpr size_t CALIBRATION_MAX_INPUTS = 63;

/* The input that increases with the mean flux, as its natural logarithm does when it is large. */
constexpr int CALIBRATION_INPUT_BRIGHTNESS = 0;
constexpr int CALIBRATION_INPUT_PERCENTILES = 1; /* the first of three */

/* A missing flux is replaced by the best template's. */
ELEMENTWISE double calibration_get_flux(const struct fit_parameters *parameters,
                                        const struct fit_photometry *photometry, size_t row,
                                        const struct fit_result *result, int band)
{
    struct fit_measurement measurement = fit_get_measurement(photometry, row, band);
    if (measurement.flux_error > 0)
        return measurement.flux;
    float template_flux = fit_get_template_flux(parameters, result, band);
    return measurement.flux_error < 0 ? fminf(template_flux, measurement.flux) : template_flux;
}

/* Writes the finite inputs of a row that was fitted at a free redshift. `softening` has one flux in
 * uJy per band of the index. */
ELEMENTWISE void calibration_compute_inputs(const struct fit_parameters *parameters,
                                            const struct fit_photometry *photometry, size_t row,
                                            const struct fit_result *result, const float *softening,
                                            float *inputs)
{
    const size_t band_count = parameters->band_count;
    double magnitudes[CALIBRATION_MAX_INPUTS], flux_sum = 0, softening_sum = 0;
    for (size_t b = 0; b < band_count; b++) {
        double flux = calibration_get_flux(parameters, photometry, row, result, (int)b);
        if (b < CALIBRATION_MAX_INPUTS) /* the colours of later bands are left out */
            magnitudes[b] = asinh(flux / softening[b]);
        flux_sum += flux;
        softening_sum += softening[b];
    }
    size_t count = 0;
    inputs[count++] = (float)asinh(flux_sum / softening_sum);
    for (int q = 0; q < 3; q++)
        inputs[count++] = log1pf(result->redshift[q]);
    for (size_t step = 1; step <= 2; step++)
        for (size_t b = 0; b + step < band_count && count < CALIBRATION_MAX_INPUTS; b++)
            inputs[count++] = (float)(magnitudes[b + step] - magnitudes[b]);
    for (size_t b = 0; b + 2 < band_count && count < CALIBRATION_MAX_INPUTS; b++)
        inputs[count++] = (float)(magnitudes[b] - 2 * magnitudes[b + 1] + magnitudes[b + 2]);
}

/* The number of a row's measured bands and upper limits. */
ELEMENTWISE int64_t calibration_count_bands(const float *record)
{
    return (int64_t)(record[FIT_RECORD_MEASURED_COUNT] + record[FIT_RECORD_LIMIT_COUNT]);
}

constexpr size_t MAP_COVERAGE_MAX_SIDE = 8;

/* The map, of row_count x column_count cells, is divided into side x side regions. */
struct map_coverage {
    size_t row_count, column_count, side;
    float min_brightness[MAP_COVERAGE_MAX_SIDE * MAP_COVERAGE_MAX_SIDE]; /* infinite if empty */
};

ELEMENTWISE size_t map_coverage_find_region(const struct map_coverage *coverage, size_t cell)
{
    const size_t side = coverage->side, column_count = coverage->column_count;
    return cell / column_count * side / coverage->row_count * side +
           cell % column_count * side / column_count;
}

/* Whether a galaxy in `cell`, with these forest inputs, is as bright as its region's limit. */
ELEMENTWISE bool map_coverage_contains(const struct map_coverage *coverage, int32_t cell,
                                       const float *inputs)
{
    return inputs[CALIBRATION_INPUT_BRIGHTNESS] >=
           coverage->min_brightness[map_coverage_find_region(coverage, cell)];
}
