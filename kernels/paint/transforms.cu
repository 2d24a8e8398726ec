/* A thread takes one halo through the steps that src/paint's *_transform.c apply by column. */
#include "galmap/kernels/paint/transforms_gpu.h"

#include "simd/launch.cuh"

static __global__ void transform_inputs(const paint_transform *__restrict__ transform,
                                        const __grid_constant__ gpu_paint_rows rows, uint64_t seed,
                                        uint32_t random_purpose)
{
    const size_t row = get_global_thread_index();
    if (row >= rows.count)
        return;
    float log_mass = 0, dex = 0, logit = 0;
    if (rows.dm_mass && transform->has_mass) {
        log_mass = portable_log10f(rows.dm_mass[row]);
        dex = paint_compute_extrapolation_dex(&transform->mass_range, log_mass);
    }
    uint32_t flags =
        (rows.halo_flags ? rows.halo_flags[row] : 0) | paint_get_extrapolation_flags(dex);
    for (int i = 0; i < transform->input_count; i++) {
        const paint_input_transform &input = transform->inputs[i];
        const float linear = rows.inputs[i][row];
        float scaled = input.range.is_logarithmic ? portable_log10f(linear) : linear;
        if (input.flags_negative_values)
            flags |= paint_get_sign_flags(linear);
        if (input.is_shifted)
            scaled += mass_grid_interpolate_value(input.shifts, log_mass);
        if (input.inclusion_coefficient != 0)
            logit += input.inclusion_coefficient * inclusion_get_feature(&input.range, scaled);
        flags |= paint_get_range_flags(&input.range, input.out_of_range_flag, scaled);
        rows.features[i][row] =
            paint_compute_feature(&input.range, input.mass_exponent, dex, scaled);
    }
    rows.empty_probability[row] = paint_compute_empty_probability(transform, transform->exclusion,
                                                                  log_mass, dex, logit, &flags);
    rows.log_mass[row] = log_mass;
    rows.extrapolation_dex[row] = dex;
    rows.flags[row] = flags;
    if (rows.draw_bits)
        rows.draw_bits[row] = random_generate_bits(seed, random_purpose, rows.ids[row], 0);
}

/* Returns the linear value, before the limit on masses. */
static __device__ float transform_estimate(const paint_transform *transform,
                                           const paint_target_transform &target,
                                           const paint_halo &halo, int estimate, float trend,
                                           float value)
{
    if (target.is_forest_linear)
        value = portable_log10f(value);
    value = paint_limit_value(value + trend, target.min_value, target.max_value,
                              estimate == PAINT_ESTIMATE_DRAW);
    if (paint_needs_correction(halo.extrapolation_dex, halo.empty_probability))
        value = paint_correct_estimate(transform, &target, &halo, estimate, value);
    if (target.is_logarithmic)
        value = portable_exp10f(value);
    return target.can_be_missing ? paint_convert_missing_value(value) : value;
}

static __global__ void transform_outputs(const paint_transform *__restrict__ transform,
                                         const __grid_constant__ gpu_paint_rows rows,
                                         const __grid_constant__ gpu_paint_galaxies galaxies)
{
    const size_t row = get_global_thread_index();
    if (row >= rows.count)
        return;
    const paint_halo halo = {rows.log_mass[row], rows.extrapolation_dex[row],
                             rows.empty_probability[row],
                             rows.draw_bits ? rows.draw_bits[row].word[2] : 0};
    const int32_t satellite_row = rows.satellite_rows ? rows.satellite_rows[row] : -1;
    paint_rescaling rescaling = {};
    if (transform->rescales_draws && halo.log_mass > PAINT_MIN_RESCALED_LOG_MASS)
        rescaling = paint_compute_rescaling(halo.log_mass, halo.extrapolation_dex,
                                            galaxies.dm_mass[rows.drawn_rows[row]]);
    for (int t = 0; t < transform->target_count; t++) {
        const paint_target_transform &target = transform->targets[t];
        float trend = 0;
        for (int i = 0; i < transform->trend_input_count; i++)
            trend += target.trend[i] * rows.features[i][row];
        for (int e = 0; e < GPU_PAINT_MAX_ESTIMATES; e++) {
            float *values = rows.estimates[t][e];
            if (!values)
                continue;
            float value = values[row];
            if (e == PAINT_ESTIMATE_DRAW && target.rescales_draws && rescaling.weight > 0)
                value = paint_rescale_draw(&target, rescaling,
                                           galaxies.values[t][rows.drawn_rows[row]], trend, value);
            value = transform_estimate(transform, target, halo, e, trend, value);
            if (target.mass_limit != PAINT_MASS_LIMIT_NONE && rows.dm_mass)
                value = paint_limit_mass(target.mass_limit, e, rows.dm_mass[row],
                                         halo.extrapolation_dex, value);
            values[row] = e == PAINT_ESTIMATE_DRAW && satellite_row >= 0
                              ? galaxies.values[t][satellite_row]
                              : value;
        }
    }
    if (satellite_row >= 0)
        rows.flags[row] = PAINT_FLAG_UNRESOLVED_SATELLITE;
    if (rows.source_ids)
        rows.source_ids[row] = satellite_row >= 0           ? galaxies.ids[satellite_row]
                               : paint_is_draw_empty(&halo) ? -1
                                                            : galaxies.ids[rows.drawn_rows[row]];
}

int gpu_launch_paint_inputs(const paint_transform *transform, const gpu_paint_rows *rows,
                            uint64_t seed, uint32_t random_purpose, void *stream)
{
    return launch_kernel(transform_inputs, get_launch_config(rows->count, stream), transform, *rows,
                         seed, random_purpose);
}

int gpu_launch_paint_outputs(const paint_transform *transform, const gpu_paint_rows *rows,
                             const gpu_paint_galaxies *galaxies, void *stream)
{
    return launch_kernel(transform_outputs, get_launch_config(rows->count, stream), transform,
                         *rows, *galaxies);
}
