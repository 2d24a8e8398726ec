#include "verification.h"

#include <inttypes.h>
#include <math.h>

static double get_value(const struct column *column, size_t index)
{
    switch (column->quantity.type) {
    case TYPE_FLOAT:
        return ((const float *)column->data)[index];
    case TYPE_DOUBLE:
        return ((const double *)column->data)[index];
    case TYPE_INT32:
        return ((const int32_t *)column->data)[index];
    case TYPE_UINT32:
        return ((const uint32_t *)column->data)[index];
    case TYPE_INT64:
        return (double)((const int64_t *)column->data)[index];
    default:
        return ((const uint8_t *)column->data)[index];
    }
}

/* The devices' NaNs have different bits. */
static bool is_value_equal(const struct column *left, const struct column *right, size_t index)
{
    if (left->quantity.type == TYPE_INT64)
        return ((const int64_t *)left->data)[index] == ((const int64_t *)right->data)[index];
    const double left_value = get_value(left, index), right_value = get_value(right, index);
    return left_value == right_value || (isnan(left_value) && isnan(right_value));
}

static bool compare_column(const struct verifier *verifier, const struct executor_config *config,
                           void *workspace, size_t output, size_t column_index, struct error *error)
{
    const struct batch *expected = &verifier->expected.batch, *actual = &verifier->actual.batch;
    const struct column *cpu = &expected->outputs[output].columns[column_index];
    const struct column *gpu = &actual->outputs[output].columns[column_index];
    auto is_within_tolerance = config->operator_ops->is_within_tolerance;
    for (size_t row = 0; row < (size_t)expected->rows.count; row++) {
        size_t index = row * cpu->width;
        const size_t end = index + cpu->width;
        while (index < end && is_value_equal(cpu, gpu, index))
            index++;
        if (index < end &&
            !(is_within_tolerance && is_within_tolerance(config->model, workspace, expected, actual,
                                                         output, column_index, row)))
            return error_set_system(error, "row %" PRId64 ", column %s: GPU %.9g, CPU %.9g",
                                    expected->rows.first + (int64_t)row, cpu->quantity.name,
                                    get_value(gpu, index), get_value(cpu, index));
    }
    return true;
}

bool verifier_check_rows(struct verifier *verifier, const struct executor_config *config,
                         void *workspace, const struct batch *batch, struct range sample,
                         struct error *error)
{
    const size_t size = batch_compute_layout(config, sample.count).size;
    char *memory = scratch_reserve(&verifier->memory, 2, size);
    batch_buffer_map_rows(&verifier->expected, config, sample, memory);
    batch_buffer_map_rows(&verifier->actual, config, sample, memory + size);
    struct batch *expected = &verifier->expected.batch, *actual = &verifier->actual.batch;
    batch_copy_rows(expected, batch, config->output_count);
    batch_copy_rows(actual, batch, config->output_count);
    expected->is_cancelled = actual->is_cancelled = batch->is_cancelled;
    if (!verifier->accumulators)
        verifier->accumulators = NEW_ZEROED(int64_t, config->accumulator_count);
    expected->accumulators = verifier->accumulators;
    if (!config->operator_ops->process_batch(config->model, workspace, expected, error))
        return false;
    for (size_t output = 0; output < config->output_count; output++)
        for (size_t c = 0; c < config->schemas[output].column_count; c++)
            if (!compare_column(verifier, config, workspace, output, c, error))
                return false;
    return true;
}

void verifier_free(struct verifier *verifier)
{
    batch_buffer_free(&verifier->expected);
    batch_buffer_free(&verifier->actual);
    free(verifier->memory.data);
    free(verifier->accumulators);
}
