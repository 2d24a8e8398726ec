/* Converts a batch's inputs to the scaled, clamped values that the forests take, on the CPU. */
#include "galmap/kernels/simd/column_math.h"
#include "painter_internal.h"

static void scale_masses(const struct painter *painter, const float *masses,
                         const struct paint_rows *rows)
{
    if (!masses || !painter->transform.has_mass) {
        memset(rows->log_mass, 0, rows->count * sizeof(float));
        memset(rows->extrapolation_dex, 0, rows->count * sizeof(float));
        return;
    }
    KERNEL_CALL(painter->isa, column_compute_log10)(masses, rows->count, rows->log_mass);
    KERNEL_CALL(painter->isa, paint_compute_extrapolation)(rows, painter->transform.mass_range);
}

/* Adds the input's term of the selection function to `logits`. */
static void scale_input(enum isa isa, const struct paint_input_transform *input,
                        const float *linear, const struct paint_rows *rows, float *scaled,
                        float *logits)
{
    const size_t count = rows->count;
    if (input->range.is_logarithmic)
        KERNEL_CALL(isa, column_compute_log10)(linear, count, scaled);
    else
        memcpy(scaled, linear, count * sizeof *linear);
    if (input->flags_negative_values)
        for (size_t i = 0; i < count; i++)
            rows->flags[i] |= paint_get_sign_flags(linear[i]);
    if (input->is_shifted)
        KERNEL_CALL(isa, paint_shift_input)(rows, input->shifts, scaled);
    const float coefficient = input->inclusion_coefficient;
    if (coefficient != 0)
        for (size_t i = 0; i < count; i++)
            logits[i] += coefficient * inclusion_get_feature(&input->range, scaled[i]);
    KERNEL_CALL(isa, paint_clamp_input)(rows, input->range, input->out_of_range_flag,
                                        input->mass_exponent, scaled);
}

void painter_transform_inputs(const struct painter *painter, const struct paint_batch *batch,
                              const struct paint_buffers *buffers)
{
    const struct paint_rows *rows = &buffers->rows;
    if (batch->halo_flags)
        memcpy(rows->flags, batch->halo_flags, rows->count * sizeof *rows->flags);
    else
        memset(rows->flags, 0, rows->count * sizeof *rows->flags);
    scale_masses(painter, batch->dm_mass, rows);
    memset(buffers->empty_probability, 0, rows->count * sizeof(float));
    for (int i = 0; i < painter->transform.input_count; i++)
        scale_input(painter->isa, &painter->transform.inputs[i], batch->inputs[i], rows,
                    buffers->features[i], buffers->empty_probability);
    KERNEL_CALL(painter->isa, paint_compute_empty_probabilities)(&painter->transform, rows,
                                                                 buffers->empty_probability);
}
