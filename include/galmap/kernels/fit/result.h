/* The result of one row. */
#pragma once

#include <string.h>

#include "galmap/kernels/fit/galaxy.h"
#include "galmap/kernels/fit/parameters.h"
#include "galmap/kernels/fit/properties.h"

enum fit_flag {
    FIT_FLAG_FEW_BANDS = 1 << 0,
    FIT_FLAG_NO_REDSHIFT = 1 << 1,
    FIT_FLAG_OFF_GRID = 1 << 2,
    FIT_FLAG_NO_FLUX = 1 << 3,
    FIT_FLAG_POOR_FIT = 1 << 4,
    FIT_FLAG_GRID_EDGE = 1 << 5,
    FIT_FLAG_SEVERAL_PEAKS = 1 << 6,
    FIT_FLAG_FAINT = 1 << 7,
    FIT_FLAG_UNCALIBRATED = 1 << 8,
    FIT_FLAG_STAR = 1 << 9,
    FIT_FLAG_QUASAR = 1 << 10,
    FIT_FLAG_IMPLAUSIBLE_MASS = 1 << 11,
    /* A row with any of these has no values. */
    FIT_FLAGS_UNFITTED =
        FIT_FLAG_FEW_BANDS | FIT_FLAG_NO_REDSHIFT | FIT_FLAG_OFF_GRID | FIT_FLAG_NO_FLUX,
};

constexpr int FIT_FLAG_COUNT = 12;

/* The fixed-point representation of probability 1. */
constexpr int64_t FIT_UNIT_PROBABILITY = 1 << 24;

struct fit_result {
    uint32_t flags;
    int32_t cell; /* negative if the row is not fitted */
    float chi2;
    float redshift[3];   /* 16th, 50th and 84th percentiles */
    int32_t fixed_slice; /* the slice of the redshift; negative if it has a distribution */
    int32_t slice, slot; /* of the best template; the slot is negative for method paper and
                            FIT_FLAG_UNCALIBRATED */
    float amplitude;     /* the best template's mean flux, uJy */
    float redshift_mode; /* the median if fixed_slice is not negative */
    float point_source_chi2[FIT_POINT_SOURCE_KIND_COUNT]; /* valid if the library has those
                                                             templates */
    float values[]; /* [property][percentile_count], in output units */
};

/* Values of a row's slice that are not slice indices. */
constexpr int FIT_SLICE_FREE = -1; /* the method selects the slice */
constexpr int FIT_SLICE_NONE = -2; /* the row cannot be fitted */

/* The median of a property, or its only value. */
ELEMENTWISE float fit_get_median(const struct fit_parameters *parameters,
                                 const struct fit_result *result, int property)
{
    return result
        ->values[property * parameters->percentile_count + parameters->percentile_count / 2];
}

/* The best template's flux in uJy, in a band of the index. result->slot must not be negative. */
ELEMENTWISE float fit_get_template_flux(const struct fit_parameters *parameters,
                                        const struct fit_result *result, size_t band)
{
    const struct fit_bvh *bvh = &parameters->bvhs[result->slice];
    size_t tile = result->slot / FIT_TILE_SIZE, lane = result->slot % FIT_TILE_SIZE;
    return result->amplitude * bvh->flux[(tile * bvh->band_count + band) * FIT_TILE_SIZE + lane];
}

/* Sets the flags to `flags`, the indices to -1 and the values to NaN. */
ELEMENTWISE void fit_mark_unfitted(const struct fit_parameters *parameters,
                                   struct fit_result *result, uint32_t flags)
{
    result->flags = flags;
    result->cell = result->fixed_slice = result->slice = result->slot = -1;
    result->chi2 = result->amplitude = result->redshift_mode = NAN;
    result->redshift[0] = result->redshift[1] = result->redshift[2] = NAN;
    for (int kind = 0; kind < FIT_POINT_SOURCE_KIND_COUNT; kind++)
        result->point_source_chi2[kind] = NAN;
    for (int i = 0; i < parameters->property_count * parameters->percentile_count; i++)
        result->values[i] = NAN;
}

/* `source` is from the fit without a calibration, so its slot is in another index. */
ELEMENTWISE void fit_copy_uncalibrated_result(const struct fit_parameters *parameters,
                                              struct fit_result *result,
                                              const struct fit_result *source)
{
    memcpy(result, source, parameters->result_size);
    result->flags |= FIT_FLAG_UNCALIBRATED;
    result->slot = -1;
}

/* The element `slice` of a row's p(z) in the catalogue. `pdf` is read only if the row has a
 * redshift distribution. */
ELEMENTWISE float fit_get_output_probability(const struct fit_result *result, const float *pdf,
                                             size_t slice)
{
    return result->cell < 0           ? NAN
           : result->fixed_slice >= 0 ? (float)(slice == (size_t)result->fixed_slice)
                                      : pdf[slice];
}
