/* The arithmetic that converts one halo to a forest's inputs, and the forest's outputs to a galaxy,
 * for CPU and GPU code. Values are scaled as in paint/model.h, unless they are called linear. */
#pragma once

#include "galmap/kernels/paint/mass_grid.h"
#include "galmap/kernels/paint/training_range.h"
#include "galmap/kernels/random.h"
#include "galmap/kernels/simd/scalar_math.h"

constexpr int PAINT_TRANSFORM_MAX_INPUTS = 55;
constexpr int PAINT_TRANSFORM_MAX_TARGETS = 16;
constexpr int PAINT_TRANSFORM_MAX_QUANTILES = 32;

/* Bits of the `flags` column. Bit 0 belongs to the halo catalogue. */
constexpr int PAINT_FLAG_ABOVE_MASS_RANGE = 2;
constexpr int PAINT_FLAG_BELOW_MASS_RANGE = 4;
constexpr int PAINT_FLAG_INPUT_OUT_OF_RANGE = 8;
constexpr int PAINT_FLAG_INPUT_MISSING = 16;
constexpr int PAINT_FLAG_UNRESOLVED_SATELLITE = 32;
constexpr int PAINT_FLAG_COMBINATION_COUNT = 64;

/* The output columns of one target. */
enum paint_estimate {
    PAINT_ESTIMATE_DRAW,
    PAINT_ESTIMATE_MEAN,
    PAINT_ESTIMATE_FIRST_QUANTILE,
    PAINT_MAX_ESTIMATES = PAINT_ESTIMATE_FIRST_QUANTILE + PAINT_TRANSFORM_MAX_QUANTILES,
};

struct paint_input_transform {
    struct training_range range;
    /* A user-defined input can be negative, which the logarithm does not distinguish from zero. */
    bool flags_negative_values;
    bool is_shifted;
    uint32_t out_of_range_flag;
    float inclusion_coefficient; /* in the logit of the selection function */
    float mass_exponent;         /* rescales a halo outside the mass range to the range's edge */
    float shifts[MASS_GRID_SIZE];
};

enum paint_mass_limit {
    PAINT_MASS_LIMIT_NONE,
    PAINT_MASS_LIMIT_GAS,
    PAINT_MASS_LIMIT_STELLAR,
};

struct paint_target_transform {
    bool is_forest_linear; /* the forest predicts linear values */
    bool is_logarithmic;
    bool can_be_missing; /* +infinity is written as NaN */
    bool rescales_draws; /* by paint_rescale_draw */
    enum paint_mass_limit mass_limit;
    float min_value, max_value;
    float empty_value;              /* in a halo without a galaxy */
    float slope_below, slope_above; /* against log10(dm_mass), outside its training range */
    float trend[PAINT_TRANSFORM_MAX_INPUTS];
};

/* The source of the probability that the training set would exclude a halo. */
enum paint_exclusion {
    PAINT_EXCLUSION_NONE,
    PAINT_EXCLUSION_COMPLETENESS,
    PAINT_EXCLUSION_LOGISTIC,
};

/* The parameters of a model and its matching. It has no pointers, so a GPU takes a plain copy. */
struct paint_transform {
    int input_count, target_count;
    int trend_input_count; /* input_count, or 0 without trends */
    bool has_mass;
    bool rescales_draws; /* of any target */
    struct training_range mass_range;
    enum paint_exclusion exclusion;
    float inclusion_intercept, inclusion_max_log_mass;
    float completeness[MASS_GRID_SIZE];
    float quantile_levels[PAINT_TRANSFORM_MAX_QUANTILES]; /* nominal, as in the column names */
    struct paint_input_transform inputs[PAINT_TRANSFORM_MAX_INPUTS];
    struct paint_target_transform targets[PAINT_TRANSFORM_MAX_TARGETS];
};

/* The distance in dex from the training range of dm_mass; negative below it. */
ELEMENTWISE float paint_compute_extrapolation_dex(const struct training_range *mass_range,
                                                  float log_mass)
{
    const float excess =
        (log_mass > 0 ? log_mass : 0) - training_range_clamp_value(mass_range, log_mass);
    return training_range_excludes_value(mass_range, log_mass) ? excess : 0;
}

ELEMENTWISE uint32_t paint_get_extrapolation_flags(float extrapolation_dex)
{
    return (extrapolation_dex > 0 ? PAINT_FLAG_ABOVE_MASS_RANGE : 0) |
           (extrapolation_dex < 0 ? PAINT_FLAG_BELOW_MASS_RANGE : 0);
}

ELEMENTWISE uint32_t paint_get_sign_flags(float linear)
{
    return linear < 0 ? PAINT_FLAG_INPUT_OUT_OF_RANGE : 0;
}

/* A scaled input as the selection function takes it: not clamped, unless it is zero or NaN. */
ELEMENTWISE float inclusion_get_feature(const struct training_range *range, float scaled)
{
    return fabsf(scaled) < INFINITY ? scaled : training_range_clamp_value(range, scaled);
}

ELEMENTWISE uint32_t paint_get_range_flags(const struct training_range *range,
                                           uint32_t out_of_range_flag, float scaled)
{
    return (training_range_excludes_value(range, scaled) ? out_of_range_flag : 0) |
           (scaled != scaled ? PAINT_FLAG_INPUT_MISSING : 0);
}

ELEMENTWISE float paint_compute_feature(const struct training_range *range, float mass_exponent,
                                        float extrapolation_dex, float scaled)
{
    return training_range_clamp_value(range, scaled - mass_exponent * extrapolation_dex);
}

/* The probability that a halo has no galaxy: the maximum of the training set's incompleteness and a
 * taper below the mass range. It is not clamped to 1. `logit` is the sum of the inputs' terms of
 * the selection function. Adds to `flags`. */
ELEMENTWISE float paint_compute_empty_probability(const struct paint_transform *transform,
                                                  enum paint_exclusion exclusion, float log_mass,
                                                  float extrapolation_dex, float logit,
                                                  uint32_t *flags)
{
    const float taper_width = 0.3f; /* dex */
    float probability = 0;
    if (exclusion == PAINT_EXCLUSION_LOGISTIC) {
        const float odds =
            portable_exp10f((logit + transform->inclusion_intercept) * (float)M_LOG10E);
        probability = log_mass > transform->inclusion_max_log_mass ? 0 : 1 / (1 + odds);
        *flags |= probability > 0.5f ? PAINT_FLAG_BELOW_MASS_RANGE : 0;
    } else if (exclusion == PAINT_EXCLUSION_COMPLETENESS) {
        probability = 1 - transform->completeness[mass_grid_find_bin(log_mass)];
        *flags |= probability > 0 ? PAINT_FLAG_BELOW_MASS_RANGE : 0;
    }
    const float taper = extrapolation_dex * (-1 / taper_width);
    return probability > taper ? probability : taper;
}

ELEMENTWISE float paint_clamp_value(float x, float min_value, float max_value)
{
    x = x > min_value ? x : min_value;
    return x < max_value ? x : max_value;
}

/* Limits a finite `value` to [min_value, max_value]: by clamping if reflection_factor is 0, and by
 * reflection if it is 1, so that draws do not accumulate at a limit. */
ELEMENTWISE float paint_limit_value(float value, float min_value, float max_value,
                                    float reflection_factor)
{
    float clamped = paint_clamp_value(value, min_value, max_value);
    clamped =
        paint_clamp_value(clamped + reflection_factor * (clamped - value), min_value, max_value);
    return fabsf(value) < INFINITY ? clamped : value;
}

/* The trend is that of the numerous dwarfs, and is far too steep for massive galaxies, whose leaves
 * are also wide. Their draws therefore follow slope_above instead, with a weight that rises from 0
 * to 1 with the mean log10(dm_mass) of the painted and the drawn halo. */
constexpr float PAINT_MIN_RESCALED_LOG_MASS = 11; /* of the painted halo */

struct paint_rescaling {
    float weight;
    float log_mass_ratio; /* painted, within the training range, over drawn */
};

ELEMENTWISE struct paint_rescaling paint_compute_rescaling(float log_mass, float extrapolation_dex,
                                                           float drawn_mass)
{
    const float start_log_mass = 11.5f, end_log_mass = 13;
    const float painted = log_mass - extrapolation_dex, drawn = portable_log10f(drawn_mass);
    const float weight =
        (0.5f * (painted + drawn) - start_log_mass) / (end_log_mass - start_log_mass);
    const struct paint_rescaling rescaling = {paint_clamp_value(weight, 0, 1), painted - drawn};
    return rescaling;
}

/* Returns the new residual of a draw, given the drawn galaxy's linear value. */
ELEMENTWISE float paint_rescale_draw(const struct paint_target_transform *target,
                                     struct paint_rescaling rescaling, float drawn_value,
                                     float trend, float residual)
{
    const float scaled = target->is_logarithmic ? portable_log10f(drawn_value) : drawn_value;
    const float rescaled = scaled + target->slope_above * rescaling.log_mass_ratio;
    return fabsf(residual) < INFINITY ? residual + rescaling.weight * (rescaled - trend - residual)
                                      : residual;
}

/* What the outputs of a halo depend on besides the forests. */
struct paint_halo {
    float log_mass, extrapolation_dex, empty_probability;
    uint32_t empty_word; /* random bits that decide whether the draw has no galaxy */
};

/* Whether paint_correct_estimate applies to the halo. */
ELEMENTWISE bool paint_needs_correction(float extrapolation_dex, float empty_probability)
{
    return (extrapolation_dex != 0) | (empty_probability > 0);
}

ELEMENTWISE bool paint_is_draw_empty(const struct paint_halo *halo)
{
    return random_get_uniform(halo->empty_word) < halo->empty_probability;
}

/* Whether an estimate is that of a halo without a galaxy. A mean is conditional on a galaxy. */
ELEMENTWISE bool paint_is_estimate_empty(const struct paint_transform *transform,
                                         const struct paint_target_transform *target,
                                         const struct paint_halo *halo, int estimate)
{
    if (estimate < PAINT_ESTIMATE_FIRST_QUANTILE)
        return estimate == PAINT_ESTIMATE_DRAW && paint_is_draw_empty(halo);
    const float level = transform->quantile_levels[estimate - PAINT_ESTIMATE_FIRST_QUANTILE];
    return (target->empty_value > 0 ? 1 - level : level) < halo->empty_probability;
}

/* Returns the empty value, or extrapolates `value` from the edge of the training range of dm_mass.
 * The part of a slope above 1, which only gas_mass can have, applies until the value reaches
 * 0.16 * dm_mass. */
ELEMENTWISE float paint_correct_estimate(const struct paint_transform *transform,
                                         const struct paint_target_transform *target,
                                         const struct paint_halo *halo, int estimate, float value)
{
    const float log_max_gas_ratio = -0.8f; /* below Omega_b / Omega_dm, to allow for stars */
    const float dex = halo->extrapolation_dex;
    if (paint_is_estimate_empty(transform, target, halo, estimate))
        return target->empty_value;
    if (dex <= 0 || target->slope_above <= 1)
        return value + dex * (dex < 0 ? target->slope_below : target->slope_above);
    return fminf(value + dex * target->slope_above,
                 fmaxf(value + dex, halo->log_mass + log_max_gas_ratio));
}

ELEMENTWISE float paint_convert_missing_value(float linear)
{
    const float missing_threshold = 9e37f; /* portable_exp10f limits +infinity to 1e38 */
    return linear < missing_threshold ? linear : NAN;
}

/* Trends can move a linear mass beyond what its halo can hold. Within the training range, draws and
 * quantiles of stellar_mass are not limited, because a stripped satellite can exceed dm_mass. */
ELEMENTWISE float paint_limit_mass(enum paint_mass_limit mass_limit, int estimate, float dm_mass,
                                   float extrapolation_dex, float mass)
{
    const float max_extrapolated_gas_ratio = 0.16f, cosmic_baryon_ratio = 0.187f;
    const float min_group_mass = 1e13f; /* Msun; lighter halos can be richer in gas */
    const bool is_gas = mass_limit == PAINT_MASS_LIMIT_GAS;
    const bool is_limited =
        is_gas ? (extrapolation_dex > 0) | (dm_mass > min_group_mass)
               : ((estimate == PAINT_ESTIMATE_MEAN) | (extrapolation_dex != 0)) & (dm_mass > 0);
    const float gas_ratio =
        extrapolation_dex > 0 ? max_extrapolated_gas_ratio : cosmic_baryon_ratio;
    const float max_mass = is_gas ? gas_ratio * dm_mass : dm_mass;
    return (is_limited & !(mass < max_mass)) ? max_mass : mass;
}
