#include "galmap/kernels/paint/transforms.h"

#include "simd/simd.h"

void KERNEL(paint_compute_extrapolation)(const struct paint_rows *rows,
                                         struct training_range mass_range)
{
    const float *restrict log_mass = rows->log_mass;
    float *restrict extrapolation_dex = rows->extrapolation_dex;
    uint32_t *restrict flags = rows->flags;
    for (size_t i = 0, count = rows->count; i < count; i++) {
        const float dex = paint_compute_extrapolation_dex(&mass_range, log_mass[i]);
        extrapolation_dex[i] = dex;
        flags[i] |= paint_get_extrapolation_flags(dex);
    }
}

void KERNEL(paint_shift_input)(const struct paint_rows *rows, const float shifts[MASS_GRID_SIZE],
                               float *restrict scaled)
{
    for (size_t i = 0; i < rows->count; i++)
        scaled[i] += mass_grid_interpolate_value(shifts, rows->log_mass[i]);
}

void KERNEL(paint_clamp_input)(const struct paint_rows *rows, struct training_range range,
                               uint32_t out_of_range_flag, float mass_exponent,
                               float *restrict scaled)
{
    const float *restrict extrapolation_dex = rows->extrapolation_dex;
    uint32_t *restrict flags = rows->flags;
    for (size_t i = 0, count = rows->count; i < count; i++) {
        flags[i] |= paint_get_range_flags(&range, out_of_range_flag, scaled[i]);
        scaled[i] = paint_compute_feature(&range, mass_exponent, extrapolation_dex[i], scaled[i]);
    }
}

INLINE void compute_empty_probabilities(const struct paint_transform *restrict transform,
                                        enum paint_exclusion exclusion,
                                        const struct paint_rows *rows, float *restrict values)
{
    const float *restrict log_mass = rows->log_mass;
    const float *restrict extrapolation_dex = rows->extrapolation_dex;
    uint32_t *restrict flags = rows->flags;
    for (size_t i = 0, count = rows->count; i < count; i++)
        values[i] = paint_compute_empty_probability(transform, exclusion, log_mass[i],
                                                    extrapolation_dex[i], values[i], &flags[i]);
}

void KERNEL(paint_compute_empty_probabilities)(const struct paint_transform *transform,
                                               const struct paint_rows *rows, float *values)
{
    /* A constant `exclusion` lets each loop vectorise. */
    if (transform->exclusion == PAINT_EXCLUSION_LOGISTIC)
        compute_empty_probabilities(transform, PAINT_EXCLUSION_LOGISTIC, rows, values);
    else if (transform->exclusion == PAINT_EXCLUSION_COMPLETENESS)
        compute_empty_probabilities(transform, PAINT_EXCLUSION_COMPLETENESS, rows, values);
    else
        compute_empty_probabilities(transform, PAINT_EXCLUSION_NONE, rows, values);
}

void KERNEL(paint_generate_random_bits)(uint64_t seed, uint32_t purpose, const int64_t *ids,
                                        size_t count, struct random_bits *restrict output)
{
    for (size_t i = 0; i < count; i++) {
        struct random_bits bits = random_generate_bits(seed, purpose, (uint64_t)ids[i], 0);
        for (int word = 0; word < 4; word++) /* a struct assignment would prevent vectorisation */
            output[i].word[word] = bits.word[word];
    }
}

void KERNEL(paint_compute_trend)(const float *slopes, float *const *inputs, size_t input_count,
                                 size_t count, float *trend)
{
    constexpr size_t VECTOR_COUNT = 16 * sizeof(float) / sizeof(vfloat);
    for (size_t first = 0; first < count; first += 16) {
        vfloat sums[VECTOR_COUNT] = {};
        for (size_t k = 0; k < input_count; k++)
            for (size_t v = 0; v < VECTOR_COUNT; v++)
                sums[v] += slopes[k] * vfloat_load(inputs[k] + first + v * LANE_COUNT);
        for (size_t v = 0; v < VECTOR_COUNT; v++)
            vfloat_store(trend + first + v * LANE_COUNT, sums[v]);
    }
}

void KERNEL(paint_add_trend)(const float *trend, size_t count, float min_value, float max_value,
                             bool reflect, float *restrict values)
{
    const float reflection_factor = reflect;
    for (size_t i = 0; i < count; i++)
        values[i] =
            paint_limit_value(values[i] + trend[i], min_value, max_value, reflection_factor);
}

void KERNEL(paint_limit_masses)(const struct paint_rows *rows, const float *dm_mass,
                                enum paint_mass_limit mass_limit, int estimate,
                                float *restrict masses)
{
    for (size_t i = 0; i < rows->count; i++)
        masses[i] = paint_limit_mass(mass_limit, estimate, dm_mass[i], rows->extrapolation_dex[i],
                                     masses[i]);
}
