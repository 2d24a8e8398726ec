#include "nearest_gpu.h"

#include <inttypes.h>
#include <math.h>

#include "galmap/core/memory.h"
#include "galmap/device/memory.h"
#include "galmap/kernels/som/gpu.h"

#define TASK_NAME "finding nearest neurons"

static bool check_neuron_index(const struct nearest_task *task, int64_t row, int32_t neuron,
                               struct error *error)
{
    if (neuron >= 0 && neuron < task->neuron_count)
        return true;
    return error_set_system(error, "row %" PRId64 ": neuron index %" PRId32 " is outside [0, %d)",
                            row, neuron, task->neuron_count);
}

/* Checks that the two neurons' scores for `row` are equal to within single-precision rounding. */
static bool compare_neuron_scores(const struct nearest_task *task, int64_t row, int32_t gpu_neuron,
                                  int32_t cpu_neuron, struct error *error)
{
    double difference = 0, scale = 0;
    for (int d = 0; d <= task->dimension_count; d++) {
        const float *values = task->neurons + d * task->neuron_stride;
        double x = d < task->dimension_count ? task->points[d * task->point_stride + row] : -1;
        difference += x * ((double)values[gpu_neuron] - values[cpu_neuron]);
        scale += fabs(x * values[gpu_neuron]) + fabs(x * values[cpu_neuron]);
    }
    double tolerance = 2e-7 * (task->dimension_count + 1) * scale;
    if (fabs(difference) <= tolerance)
        return true;
    return error_set_system(error,
                            "row %" PRId64 ": GPU neuron %" PRId32 ", CPU neuron %" PRId32
                            ", score difference %g, tolerance %g",
                            row, gpu_neuron, cpu_neuron, fabs(difference), tolerance);
}

static bool verify_neurons(const struct context *context, const struct nearest_task *task,
                           const int32_t *nearest, struct error *error)
{
    for (size_t i = 0; i < task->point_count; i++)
        if (!check_neuron_index(task, (int64_t)i, nearest[i], error))
            return false;
    const struct range sample =
        device_select_sample(context->device, (struct range){0, (int64_t)task->point_count});
    struct nearest_task subtask = nearest_get_subtask(task, sample.first, sample.count);
    AUTO_FREE int32_t *expected = NEW(int32_t, sample.count);
    AUTO_FREE float *scratch = NEW(float, nearest_get_scratch_size(&subtask));
    KERNEL_CALL(context->isa, nearest_find_neurons)(&subtask, scratch, expected);
    for (int64_t i = 0; i < sample.count; i++)
        if (!compare_neuron_scores(task, sample.first + i, nearest[sample.first + i], expected[i],
                                   error))
            return false;
    return true;
}

/* `memory` can hold the points, two columns of indices and the neurons. */
static bool run_kernel(struct device *device, const struct nearest_task *task, float *memory,
                       size_t neuron_bytes, int32_t *nearest, struct error *error)
{
    const size_t count = task->point_count, column_bytes = count * sizeof(float);
    int32_t *indices = (int32_t *)(memory + task->dimension_count * count);
    float *neurons = (float *)(indices + 2 * count);
    const struct gpu_nearest_plan plan = {
        .points = memory,
        .neurons = neurons,
        .excluded_neurons = task->excluded_neurons ? indices + count : nullptr,
        .point_count = count,
        .neuron_stride = task->neuron_stride,
        .neuron_count = task->neuron_count,
        .dimension_count = task->dimension_count,
        .nearest = indices,
    };
    for (int d = 0; d < task->dimension_count; d++)
        if (!device_upload(device, memory + d * count, task->points + d * task->point_stride,
                           column_bytes, error))
            return false;
    return (!task->excluded_neurons ||
            device_upload(device, indices + count, task->excluded_neurons, column_bytes, error)) &&
           device_upload(device, neurons, task->neurons, neuron_bytes, error) &&
           device_check_launch(device, gpu_launch_nearest(&plan, nullptr), TASK_NAME,
                               (int64_t)count, error) &&
           device_download(device, nearest, plan.nearest, column_bytes, error);
}

bool som_find_nearest_on_gpu(const struct context *context, const struct nearest_task *task,
                             int32_t *nearest, struct error *error)
{
    struct device *device = context->device;
    if (task->point_count == 0)
        return true;
    const size_t neuron_bytes = task->neuron_stride * (task->dimension_count + 1) * sizeof(float);
    const size_t point_bytes = task->point_count * (task->dimension_count + 2) * sizeof(float);
    float *memory = device_allocate(device, point_bytes + neuron_bytes, error);
    const bool has_run = memory && run_kernel(device, task, memory, neuron_bytes, nearest, error);
    device_deallocate(device, memory);
    struct error mismatch = {};
    return has_run && (verify_neurons(context, task, nearest, &mismatch) ||
                       device_set_verification_error(device, TASK_NAME, &mismatch, error));
}
