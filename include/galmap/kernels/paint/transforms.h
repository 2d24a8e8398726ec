/* The CPU's loops over the arithmetic of row_transform.h. */
#pragma once

#include <stddef.h>

#include "galmap/kernels/paint/row_transform.h"

/* Per-halo arrays of `count` elements. */
struct paint_rows {
    size_t count;
    uint32_t *flags;
    float *log_mass;          /* log10(dm_mass / Msun) */
    float *extrapolation_dex; /* distance from the training range of dm_mass; negative below it */
};

/* Sets extrapolation_dex from log_mass, and flags the halos for which it is not 0. */
KERNEL_DECLARE(void, paint_compute_extrapolation,
               (const struct paint_rows *rows, struct training_range mass_range));

/* scaled[i] += `shifts` interpolated at log_mass[i]. */
KERNEL_DECLARE(void, paint_shift_input,
               (const struct paint_rows *rows, const float shifts[MASS_GRID_SIZE], float *scaled));

/* Flags NaN as PAINT_FLAG_INPUT_MISSING, and values outside `range` with `out_of_range_flag`.
 * Then clamps scaled[i] - mass_exponent * extrapolation_dex[i] to `range`. */
KERNEL_DECLARE(void, paint_clamp_input,
               (const struct paint_rows *rows, struct training_range range,
                uint32_t out_of_range_flag, float mass_exponent, float *scaled));

/* Replaces each logit in `values` by the result of paint_compute_empty_probability. */
KERNEL_DECLARE(void, paint_compute_empty_probabilities,
               (const struct paint_transform *transform, const struct paint_rows *rows,
                float *values));

/* output[i] = the random bits of (seed, purpose, ids[i]) with counter 0. */
KERNEL_DECLARE(void, paint_generate_random_bits,
               (uint64_t seed, uint32_t purpose, const int64_t *ids, size_t count,
                struct random_bits *output));

/* trend[i] = the sum, in order, of slopes[k] * inputs[k][i]. It may access 64 bytes past the ends.
 */
KERNEL_DECLARE(void, paint_compute_trend,
               (const float *slopes, float *const *inputs, size_t input_count, size_t count,
                float *trend));

/* Adds trend[i] to values[i], and applies paint_limit_value. */
KERNEL_DECLARE(void, paint_add_trend,
               (const float *trend, size_t count, float min_value, float max_value, bool reflect,
                float *values));

/* Applies paint_limit_mass to `masses`. */
KERNEL_DECLARE(void, paint_limit_masses,
               (const struct paint_rows *rows, const float *dm_mass,
                enum paint_mass_limit mass_limit, int estimate, float *masses));
