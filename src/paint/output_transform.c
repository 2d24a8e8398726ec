/* Converts the forests' predictions to the linear values of the catalogue, on the CPU. */
#include "galmap/kernels/simd/column_math.h"
#include "painter_internal.h"

/* Lists the rows that are outside the mass range or may be empty, and returns their count. */
static size_t find_corrected_rows(const struct paint_buffers *buffers)
{
    size_t count = 0;
    for (size_t i = 0; i < buffers->rows.count; i++) {
        buffers->corrected_rows[count] = (uint32_t)i;
        count += paint_needs_correction(buffers->rows.extrapolation_dex[i],
                                        buffers->empty_probability[i]);
    }
    return count;
}

/* Fills buffers->rescaled_rows and rescalings, and returns their count. */
static size_t find_rescaled_rows(const struct paint_model *model,
                                 const struct paint_buffers *buffers)
{
    const float *training_masses = table_get_floats(&model->training_set, "dm_mass");
    const struct paint_rows *rows = &buffers->rows;
    size_t count = 0;
    for (size_t i = 0; i < rows->count; i++)
        if (rows->log_mass[i] > PAINT_MIN_RESCALED_LOG_MASS) {
            buffers->rescaled_rows[count] = (uint32_t)i;
            buffers->rescalings[count] =
                paint_compute_rescaling(rows->log_mass[i], rows->extrapolation_dex[i],
                                        training_masses[buffers->drawn_rows[i]]);
            count += buffers->rescalings[count].weight > 0;
        }
    return count;
}

static void rescale_draws(const struct painter *painter, int target_index,
                          const struct paint_buffers *buffers, size_t rescaled_count,
                          float *residuals)
{
    const struct paint_model *model = painter->model;
    const float *training_values =
        table_get_floats(&model->training_set, model->targets[target_index].name);
    for (size_t i = 0; i < rescaled_count; i++) {
        const size_t row = buffers->rescaled_rows[i];
        residuals[row] = paint_rescale_draw(
            &painter->transform.targets[target_index], buffers->rescalings[i],
            training_values[buffers->drawn_rows[row]], buffers->trend[row], residuals[row]);
    }
}

static inline struct paint_halo get_halo(const struct paint_buffers *buffers, size_t row)
{
    return (struct paint_halo){buffers->rows.log_mass[row], buffers->rows.extrapolation_dex[row],
                               buffers->empty_probability[row],
                               buffers->draw_bits ? buffers->draw_bits[row].word[2] : 0};
}

static void transform_estimate(const struct painter *painter,
                               const struct paint_target_transform *target,
                               const struct paint_buffers *buffers, size_t corrected_count,
                               int estimate, float *values)
{
    const size_t count = buffers->rows.count;
    if (target->is_forest_linear)
        KERNEL_CALL(painter->isa, column_compute_log10)(values, count, values);
    KERNEL_CALL(painter->isa, paint_add_trend)(buffers->trend, count, target->min_value,
                                               target->max_value, estimate == PAINT_ESTIMATE_DRAW,
                                               values);
    for (size_t i = 0; i < corrected_count; i++) {
        const size_t row = buffers->corrected_rows[i];
        const struct paint_halo halo = get_halo(buffers, row);
        values[row] =
            paint_correct_estimate(&painter->transform, target, &halo, estimate, values[row]);
    }
    if (target->is_logarithmic)
        KERNEL_CALL(painter->isa, column_compute_exp10)(values, count, values);
    if (target->can_be_missing)
        for (size_t i = 0; i < count; i++)
            values[i] = paint_convert_missing_value(values[i]);
}

/* With a match table, `id` is that of the dark-matter-only halo, and `source_id` the galaxy's. */
static void find_source_ids(const struct paint_model *model, const struct paint_batch *batch,
                            const struct paint_buffers *buffers, size_t corrected_count)
{
    const int64_t *ids = paint_model_get_source_ids(model);
    for (size_t i = 0; i < batch->row_count; i++)
        batch->source_ids[i] = ids[buffers->drawn_rows[i]];
    for (size_t i = 0; i < corrected_count; i++) {
        const struct paint_halo halo = get_halo(buffers, buffers->corrected_rows[i]);
        if (paint_is_draw_empty(&halo))
            batch->source_ids[buffers->corrected_rows[i]] = -1;
    }
}

void painter_transform_outputs(const struct painter *painter, const struct paint_batch *batch,
                               const struct paint_buffers *buffers)
{
    const size_t corrected_count = find_corrected_rows(buffers);
    const struct paint_transform *transform = &painter->transform;
    const size_t rescaled_count =
        transform->rescales_draws ? find_rescaled_rows(painter->model, buffers) : 0;
    for (int t = 0; t < transform->target_count; t++) {
        const struct paint_target_transform *target = &transform->targets[t];
        KERNEL_CALL(painter->isa, paint_compute_trend)(target->trend, buffers->features,
                                                       transform->trend_input_count,
                                                       batch->row_count, buffers->trend);
        if (target->rescales_draws)
            rescale_draws(painter, t, buffers, rescaled_count,
                          batch->estimates[t][PAINT_ESTIMATE_DRAW]);
        for (int e = 0; e < PAINT_MAX_ESTIMATES; e++) {
            float *values = batch->estimates[t][e];
            if (values)
                transform_estimate(painter, target, buffers, corrected_count, e, values);
            if (values && target->mass_limit != PAINT_MASS_LIMIT_NONE && batch->dm_mass)
                KERNEL_CALL(painter->isa, paint_limit_masses)(&buffers->rows, batch->dm_mass,
                                                              target->mass_limit, e, values);
        }
    }
    if (batch->source_ids)
        find_source_ids(painter->model, batch, buffers, corrected_count);
}
