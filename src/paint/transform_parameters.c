/* Resolves a model and its matching to the plain parameters that both devices read. */
#include "painter_internal.h"
#include "scaling.h"

static_assert(PAINT_TRANSFORM_MAX_INPUTS == PAINT_MAX_INPUTS);
static_assert(PAINT_TRANSFORM_MAX_TARGETS == PAINT_MAX_TARGETS);
static_assert(PAINT_TRANSFORM_MAX_QUANTILES == FOREST_MAX_QUANTILES);

static struct paint_input_transform resolve_input(const struct paint_model *model,
                                                  const struct paint_matching *matching,
                                                  size_t input_index)
{
    const struct paint_input *input = &model->inputs[input_index];
    struct paint_input_transform transform = {
        .range = input->range,
        .flags_negative_values = input->range.has_zeros && !halo_find_quantity(input->name),
        .is_shifted = matching && matching->is_shifted[input_index],
        .out_of_range_flag = strcmp(input->name, "dm_mass") ? PAINT_FLAG_INPUT_OUT_OF_RANGE : 0,
        .inclusion_coefficient = matching ? matching->inclusion.coefficients[input_index] : 0,
        .mass_exponent = model->has_trends ? scaling_get_virial_exponent(input->name) : 0,
    };
    if (transform.is_shifted)
        memcpy(transform.shifts, matching->shifts[input_index], sizeof transform.shifts);
    return transform;
}

static enum paint_mass_limit select_mass_limit(const struct paint_model *model, const char *name)
{
    if (model->format_version == 1 || !model->has_trends)
        return PAINT_MASS_LIMIT_NONE;
    return !strcmp(name, "gas_mass")       ? PAINT_MASS_LIMIT_GAS
           : !strcmp(name, "stellar_mass") ? PAINT_MASS_LIMIT_STELLAR
                                           : PAINT_MASS_LIMIT_NONE;
}

static bool rescales_draws(const struct paint_model *model)
{
    bool is_mass_an_input = false;
    for (size_t i = 0; i < model->input_count; i++)
        is_mass_an_input |= !strcmp(model->inputs[i].name, "dm_mass");
    return model->format_version > 1 && model->has_trends && model->has_mass && is_mass_an_input;
}

/* A value is at least the training minimum, such as the black hole seed mass, except for
 * magnitudes. Metallicity and user-defined targets are also at most the training maximum. In a halo
 * without a galaxy it is zero, unless the target has only missing values. */
static struct paint_target_transform resolve_target(const struct paint_model *model,
                                                    const struct paint_target *target)
{
    const struct training_range *range = &target->range;
    const bool has_maximum = target->is_user_defined || !strcmp(target->name, "metallicity");
    const bool is_zero_if_empty =
        range->is_logarithmic && (range->has_zeros || !target->has_missing_values);
    struct paint_target_transform transform = {
        .is_logarithmic = range->is_logarithmic,
        .can_be_missing = target->has_missing_values || !range->is_logarithmic,
        .rescales_draws = rescales_draws(model) && !target->is_user_defined,
        .mass_limit = select_mass_limit(model, target->name),
        .min_value = target->is_magnitude ? -FLT_MAX : range->min,
        .max_value = has_maximum ? range->max : FLT_MAX,
        .empty_value = is_zero_if_empty ? -INFINITY : INFINITY,
        .slope_below = target->slope_below,
        .slope_above = target->slope_above,
    };
    memcpy(transform.trend, target->trend, sizeof transform.trend);
    return transform;
}

static void resolve_exclusion(const struct paint_matching *matching,
                              struct paint_transform *transform)
{
    if (matching->inclusion.is_fitted) {
        transform->exclusion = PAINT_EXCLUSION_LOGISTIC;
        transform->inclusion_intercept = matching->inclusion.intercept;
        transform->inclusion_max_log_mass = matching->inclusion.max_log_mass;
    } else if (matching->complete_log_mass > -INFINITY) {
        transform->exclusion = PAINT_EXCLUSION_COMPLETENESS;
        memcpy(transform->completeness, matching->completeness, sizeof matching->completeness);
    }
}

void painter_resolve_transform(struct painter *painter)
{
    const struct paint_model *model = painter->model;
    const struct paint_matching *matching = painter->options.matching;
    struct paint_transform *transform = &painter->transform;
    transform->input_count = (int)model->input_count;
    transform->target_count = (int)model->painted_target_count;
    transform->trend_input_count = model->has_trends ? transform->input_count : 0;
    transform->has_mass = model->has_mass;
    transform->rescales_draws = painter->options.has_draws && rescales_draws(model);
    transform->mass_range = model->mass_range;
    if (matching)
        resolve_exclusion(matching, transform);
    const size_t raw_count = painter->options.raw_quantile_count;
    for (size_t q = 0; q < painter->quantile_count; q++)
        transform->quantile_levels[q] =
            raw_count ? painter_get_raw_level(q, raw_count) : paint_quantile_levels[q];
    for (size_t i = 0; i < model->input_count; i++)
        transform->inputs[i] = resolve_input(model, matching, i);
    for (size_t t = 0; t < model->painted_target_count; t++)
        transform->targets[t] = resolve_target(model, &model->targets[t]);
    for (size_t f = 0; f < model->forest_count; f++)
        for (size_t k = 0; k < model->forests[f].target_count; k++)
            transform->targets[model->forests[f].target_indices[k]].is_forest_linear |=
                model->forests[f].is_linear;
}
