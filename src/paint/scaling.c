#include "scaling.h"

#include "galmap/core/range.h"
#include "galmap/kernels/simd/column_math.h"

static struct training_range measure_range(const float *scaled, size_t count, bool is_logarithmic)
{
    struct training_range range = {is_logarithmic, .min = INFINITY, .max = -INFINITY};
    for (size_t i = 0; i < count; i++) {
        range.has_zeros |= is_logarithmic && scaled[i] == -INFINITY;
        if (isfinite(scaled[i])) {
            range.min = MIN(range.min, scaled[i]);
            range.max = MAX(range.max, scaled[i]);
        }
    }
    if (range.min > range.max)
        range.min = range.max = 0;
    return range;
}

static bool has_negative_values(const float *values, size_t count)
{
    bool has_negative = false;
    for (size_t i = 0; i < count; i++)
        has_negative |= values[i] < 0;
    return has_negative;
}

struct paint_input scaling_create_input(enum isa isa, const struct column *column, size_t row_count)
{
    const float *linear = column->data;
    const bool is_logarithmic = !has_negative_values(linear, row_count);
    struct paint_input input = {column->quantity.name, .values = NEW(float, row_count)};
    if (is_logarithmic)
        KERNEL_CALL(isa, column_compute_log10)(linear, row_count, input.values);
    else
        memcpy(input.values, linear, row_count * sizeof *linear);
    input.range = measure_range(input.values, row_count, is_logarithmic);
    for (size_t i = 0; i < row_count; i++)
        input.values[i] = training_range_clamp_value(&input.range, input.values[i]);
    return input;
}

float *scaling_convert_target(enum isa isa, const struct paint_target *target, const float *linear,
                              size_t count)
{
    float *scaled = NEW(float, count);
    const bool is_logarithmic = target->range.is_logarithmic;
    if (is_logarithmic)
        KERNEL_CALL(isa, column_compute_log10)(linear, count, scaled);
    for (size_t i = 0; i < count; i++)
        scaled[i] = !isfinite(linear[i]) ? INFINITY : is_logarithmic ? scaled[i] : linear[i];
    return scaled;
}

struct paint_target scaling_create_target(enum isa isa, const struct column *column,
                                          size_t row_count)
{
    const char *name = column->quantity.name;
    const float *linear = column->data;
    const struct string_list standard_targets = {HALO_TARGET_COUNT, (const char **)halo_targets};
    struct paint_target target = {name, paint_is_magnitude(name)};
    target.is_user_defined = !target.is_magnitude && !string_list_contains(&standard_targets, name);
    target.range.is_logarithmic = !target.is_magnitude && !has_negative_values(linear, row_count);
    target.values = scaling_convert_target(isa, &target, linear, row_count);
    target.range = measure_range(target.values, row_count, target.range.is_logarithmic);
    for (size_t i = 0; i < row_count; i++)
        target.has_missing_values |= target.values[i] == INFINITY;
    return target;
}

float scaling_get_virial_exponent(const char *input_name)
{
    static const struct {
        const char *name;
        float exponent;
    } exponents[] = {
        {"dm_mass", 1},     {"peak_mass", 1},        {"spin", 2.0f / 3},
        {"vmax", 1.0f / 3}, {"peak_vmax", 1.0f / 3}, {"velocity_dispersion", 1.0f / 3},
    };
    for (size_t i = 0; i < COUNT_OF(exponents); i++)
        if (!strcmp(input_name, exponents[i].name))
            return exponents[i].exponent;
    return 0;
}

bool scaling_is_structural_input(const char *input_name)
{
    const float exponent = scaling_get_virial_exponent(input_name);
    return exponent > 0 && exponent < 1;
}
