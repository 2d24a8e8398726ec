/* Converts catalogue values to corrected fluxes in uJy. The CPU converts a block of rows at a time,
 * so that each step's loop vectorises, and a GPU thread converts one row. */
#pragma once

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "galmap/kernels/isa.h"

/* Catalogues mark missing values with 99, -99 or similar, sometimes rescaled. A value whose
 * magnitude exceeds this threshold may be such a sentinel. */
constexpr float PHOTOMETRY_SENTINEL_THRESHOLD = 90;
constexpr float PHOTOMETRY_LN_FLUX_PER_MAG = 0.921034037f;

/* The range of AB magnitudes in which the error of a non-detection is a depth. */
constexpr float PHOTOMETRY_MIN_DEPTH = 10;
constexpr float PHOTOMETRY_MAX_DEPTH = 40;

constexpr int PHOTOMETRY_NO_COLUMN = -1;

/* Column c starts at data + c * stride. A column of doubles takes two indices. */
struct photometry_raw_columns {
    float *data;
    size_t stride;
};

/* A column is an index into struct photometry_raw_columns, or PHOTOMETRY_NO_COLUMN. */
struct photometry_band_conversion {
    int flux_column, error_column, limit_column;
    bool is_magnitude, has_aperture;
    float scale;     /* to uJy, including the zero-point correction */
    float milky_way; /* mag per unit E(B-V) */
};

struct photometry_conversion {
    size_t band_count;
    const struct photometry_band_conversion *bands;
    int redshift_column, redshift_error_column, aperture_column, ebv_column;
    bool is_aperture_factor;    /* instead of a magnitude */
    bool has_inverse_variances; /* as doubles, since in cgs they exceed FLT_MAX */
    bool negative_error_is_limit;
    float limit_sigma, depth_sigma;
};

/* As in struct photometry_batch. */
struct photometry_arrays {
    size_t stride;
    float *redshift, *redshift_error, *flux, *flux_error;
};

/* The rows [first, first + count) of `raw`, and scratch arrays of `count` values. */
struct photometry_block {
    struct photometry_raw_columns raw;
    size_t first, count;
    float *aperture, *ebv;
};

/* The accumulators of one band. */
struct photometry_band_counts {
    int64_t row_count, measurement_count, limit_count;
};

/* Returns nullptr for PHOTOMETRY_NO_COLUMN. */
ELEMENTWISE const float *photometry_get_floats(const struct photometry_block *block, int column)
{
    return column < 0 ? nullptr : block->raw.data + column * block->raw.stride + block->first;
}

/* Replaces sentinels and values <= 0 by NaN; all values if `input` is nullptr. */
ELEMENTWISE void photometry_copy_positive(const float *input, float *output, size_t row_count)
{
    for (size_t i = 0; i < row_count; i++)
        output[i] =
            input && input[i] > 0 && input[i] < PHOTOMETRY_SENTINEL_THRESHOLD ? input[i] : NAN;
}

/* Fills block->aperture with factors, and block->ebv. Invalid corrections become NaN. */
ELEMENTWISE void photometry_prepare_corrections(const struct photometry_conversion *conversion,
                                                const struct photometry_block *block)
{
    const float *aperture = photometry_get_floats(block, conversion->aperture_column);
    const float *ebv = photometry_get_floats(block, conversion->ebv_column);
    if (aperture && conversion->is_aperture_factor)
        photometry_copy_positive(aperture, block->aperture, block->count);
    else if (aperture)
        for (size_t i = 0; i < block->count; i++)
            block->aperture[i] = fabsf(aperture[i]) < PHOTOMETRY_SENTINEL_THRESHOLD
                                     ? expf(-PHOTOMETRY_LN_FLUX_PER_MAG * aperture[i])
                                     : NAN;
    for (size_t i = 0; ebv && i < block->count; i++)
        block->ebv[i] = ebv[i] >= 0 && ebv[i] < PHOTOMETRY_SENTINEL_THRESHOLD ? ebv[i] : NAN;
}

/* The functions below are the steps of photometry_convert_band. Before
 * photometry_scale_to_microjansky, a flux of NaN marks a missing measurement. */

/* An inverse variance of 0 gives an infinite error, which marks a missing measurement. */
ELEMENTWISE void photometry_convert_inverse_variances(const double *inverse_variances,
                                                      float *flux_error, size_t row_count)
{
    for (size_t i = 0; i < row_count; i++)
        flux_error[i] = (float)copysign(1 / sqrt(fabs(inverse_variances[i])), inverse_variances[i]);
}

/* A magnitude of 99 whose error is a depth is a non-detection: a flux of 0. */
ELEMENTWISE void photometry_convert_magnitudes(float depth_sigma, float *__restrict flux,
                                               float *__restrict flux_error, size_t row_count)
{
    for (size_t i = 0; i < row_count; i++) {
        if (flux[i] >= 99 && flux[i] < 100 && flux_error[i] > PHOTOMETRY_MIN_DEPTH &&
            flux_error[i] < PHOTOMETRY_MAX_DEPTH) {
            flux[i] = 0;
            flux_error[i] = expf(-PHOTOMETRY_LN_FLUX_PER_MAG * flux_error[i]) / depth_sigma;
            continue;
        }
        flux[i] = fabsf(flux[i]) < PHOTOMETRY_SENTINEL_THRESHOLD
                      ? expf(-PHOTOMETRY_LN_FLUX_PER_MAG * flux[i])
                      : NAN;
        flux_error[i] = fabsf(flux_error[i]) < PHOTOMETRY_SENTINEL_THRESHOLD
                            ? PHOTOMETRY_LN_FLUX_PER_MAG * flux_error[i] * flux[i]
                            : NAN;
    }
}

/* Noise can give any negative flux, whatever the unit. A sentinel is therefore a conventional
 * value, or else a value that its error cannot explain: below -3 sigma if it is near -99, as after
 * a zero-point correction, and otherwise below -20 sigma. */
ELEMENTWISE void photometry_mask_flux_sentinels(float *__restrict flux,
                                                const float *__restrict flux_error,
                                                size_t row_count)
{
    for (size_t i = 0; i < row_count; i++) {
        float value = flux[i];
        bool is_conventional = (value == -99) | (value == -99.9f) | (value == -99.99f) |
                               (value == -99.999f) | (value == -999) | (value == -999.9f) |
                               (value == -999.99f) | (value == -9999) | (value == -9999.9f) |
                               (value == -9999.99f) | (value == -99999);
        float min_flux = (value > -110 ? -3.f : -20.f) * flux_error[i];
        bool is_outlier = (value < -PHOTOMETRY_SENTINEL_THRESHOLD) & (value < min_flux);
        flux[i] = (is_conventional | is_outlier) ? NAN : value;
    }
}

/* Makes flux_error negative for upper limits, and only for them. `limit_flags` may be nullptr. */
ELEMENTWISE void photometry_mark_upper_limits(const struct photometry_conversion *conversion,
                                              const struct photometry_band_conversion *band,
                                              const float *limit_flags, const float *flux,
                                              float *flux_error, size_t row_count)
{
    float limit_sigma = conversion->limit_sigma;
    for (size_t i = 0; i < row_count; i++) {
        bool is_non_detection = band->is_magnitude && flux[i] == 0;
        bool is_flagged = limit_flags && !is_non_detection && limit_flags[i] > 0 &&
                          limit_flags[i] < PHOTOMETRY_SENTINEL_THRESHOLD;
        if (is_flagged && flux_error[i] > 0)
            flux_error[i] = -flux_error[i];
        else if (is_flagged || flux_error[i] < 0)
            flux_error[i] = (is_flagged || conversion->negative_error_is_limit) && flux[i] > 0
                                ? -flux[i] / limit_sigma
                                : NAN;
    }
}

/* `ebv` may be nullptr. */
ELEMENTWISE void photometry_apply_corrections(const struct photometry_band_conversion *band,
                                              const float *aperture, const float *ebv,
                                              float *__restrict flux, float *__restrict flux_error,
                                              size_t row_count)
{
    for (size_t i = 0; i < row_count; i++) {
        float factor = band->has_aperture ? aperture[i] : 1;
        if (ebv)
            factor *= expf(PHOTOMETRY_LN_FLUX_PER_MAG * band->milky_way * ebv[i]);
        flux[i] *= factor;
        flux_error[i] *= factor;
    }
}

/* Also encodes every invalid measurement as flux = 0 and flux_error = NaN. */
ELEMENTWISE void photometry_scale_to_microjansky(float scale, bool has_limits,
                                                 float *__restrict flux,
                                                 float *__restrict flux_error, size_t row_count)
{
    float min_error = has_limits ? -FLT_MAX : 0;
    for (size_t i = 0; i < row_count; i++) {
        float scaled_flux = flux[i] * scale, scaled_error = flux_error[i] * scale;
        bool is_valid = (fabsf(scaled_flux) <= FLT_MAX) & (scaled_error >= min_error) &
                        (scaled_error <= FLT_MAX) & (fabsf(scaled_error) >= FLT_MIN);
        flux[i] = is_valid ? scaled_flux : 0;
        flux_error[i] = is_valid ? scaled_error : NAN;
    }
}

ELEMENTWISE void photometry_convert_band(const struct photometry_conversion *conversion,
                                         const struct photometry_band_conversion *band,
                                         const struct photometry_block *block,
                                         float *__restrict flux, float *__restrict flux_error)
{
    const size_t row_count = block->count;
    if (band->flux_column == PHOTOMETRY_NO_COLUMN) {
        for (size_t i = 0; i < row_count; i++) {
            flux[i] = 0;
            flux_error[i] = NAN;
        }
        return;
    }
    const float *raw_flux = block->raw.data + band->flux_column * block->raw.stride;
    const float *raw_error = block->raw.data + band->error_column * block->raw.stride;
    for (size_t i = 0; i < row_count; i++)
        flux[i] = raw_flux[block->first + i];
    if (conversion->has_inverse_variances)
        photometry_convert_inverse_variances((const double *)raw_error + block->first, flux_error,
                                             row_count);
    else
        for (size_t i = 0; i < row_count; i++)
            flux_error[i] = raw_error[block->first + i];

    if (band->is_magnitude)
        photometry_convert_magnitudes(conversion->depth_sigma, flux, flux_error, row_count);
    else
        photometry_mask_flux_sentinels(flux, flux_error, row_count);
    const float *limit_flags = photometry_get_floats(block, band->limit_column);
    bool has_limits = limit_flags || conversion->negative_error_is_limit;
    if (has_limits)
        photometry_mark_upper_limits(conversion, band, limit_flags, flux, flux_error, row_count);
    bool has_extinction = conversion->ebv_column != PHOTOMETRY_NO_COLUMN;
    if (band->has_aperture || has_extinction)
        photometry_apply_corrections(band, block->aperture, has_extinction ? block->ebv : nullptr,
                                     flux, flux_error, row_count);
    photometry_scale_to_microjansky(band->scale, has_limits, flux, flux_error, row_count);
}

ELEMENTWISE void photometry_convert_block(const struct photometry_conversion *conversion,
                                          const struct photometry_block *block,
                                          const struct photometry_arrays *output)
{
    photometry_copy_positive(photometry_get_floats(block, conversion->redshift_column),
                             output->redshift + block->first, block->count);
    photometry_copy_positive(photometry_get_floats(block, conversion->redshift_error_column),
                             output->redshift_error + block->first, block->count);
    photometry_prepare_corrections(conversion, block);
    for (size_t b = 0; b < conversion->band_count; b++) {
        size_t offset = b * output->stride + block->first;
        photometry_convert_band(conversion, &conversion->bands[b], block, output->flux + offset,
                                output->flux_error + offset);
    }
}
