/* What a survey's spectroscopic galaxies teach a fit: zero points, a template correction, and the
 * training set of a forest that refines each p(z). */
#pragma once

#include "galmap/fit/model.h"
#include "galmap/kernels/calibration/pdf_combination.h"
#include "galmap/sed/correction.h"

constexpr int CALIBRATION_MIN_ROWS = 100;
constexpr int CALIBRATION_MAX_ROWS = 100000;
constexpr int CALIBRATION_MAX_TREES = 2000;

/* The forest's training set. */
struct calibration_rows {
    size_t count, input_count;
    float *inputs;    /* [row][input] */
    float *redshifts; /* spectroscopic */
    int32_t *cells;   /* the best cell at a free redshift */
};

/* Owns its arrays. The trees are not stored: they are a function of `rows`, `tree_count` and
 * `seed`. */
struct calibration {
    /* The fit that it is valid for. */
    int64_t map_fingerprint;
    double error_floor;
    int64_t has_population_prior;  /* 0 or 1 */
    struct string_list band_names; /* the measured bands, in the map's order; one allocation */

    float *zero_point_factors; /* [band] */
    struct template_correction correction;

    float *softening; /* [band], uJy; the flux below which the forest's magnitudes are linear */
    struct calibration_rows rows;
    int64_t tree_count, seed;
    struct calibration_exponents exponents;

    /* The limits of the sample's coverage. */
    double max_distance; /* from the nearest training row, in standard deviations of the inputs */
    int64_t min_band_count; /* measured bands and upper limits */
};

/* Local. Accepts a zeroed calibration. */
void calibration_free(struct calibration *calibration);
