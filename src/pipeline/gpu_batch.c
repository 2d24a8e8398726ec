#include "gpu_batch.h"

#include "galmap/parallel/comm.h"

/* Page locking is slow, but a small batch cannot fill the GPU. */
constexpr size_t MAX_PINNED_BYTES_PER_RANK = 256 << 20;
constexpr size_t MAX_PINNED_BYTES_PER_WORKER = 64 << 20;

/* One row on the CPU can take 0.3 ms, which is then about 1 ns for each row on the GPU. */
constexpr int64_t VERIFICATION_INTERVAL_ROWS = 1 << 18;

static size_t get_scratch_size(const struct executor_config *config, int64_t row_count)
{
    auto get_size = config->operator_ops->get_scratch_size;
    return get_size ? get_size(config->model, (size_t)row_count) : 0;
}

int64_t gpu_choose_batch_row_count(const struct context *context,
                                   const struct executor_config *config, int worker_count)
{
    const size_t max_pinned_bytes =
        MIN(MAX_PINNED_BYTES_PER_RANK / (size_t)worker_count, MAX_PINNED_BYTES_PER_WORKER);
    const size_t max_device_bytes = device_get_batch_budget(context->device) / (size_t)worker_count;
    int64_t row_count = MIN(config->max_batch_row_count, MAX(config->row_count, 1));
    for (; row_count > 1; row_count = row_count * 7 / 8) {
        const struct batch_layout layout = batch_compute_layout(config, row_count);
        if (layout.size <= max_pinned_bytes &&
            layout.source_offset + get_scratch_size(config, row_count) <= max_device_bytes)
            break;
    }
    double min_row_count = (double)row_count;
    comm_allreduce_min_array(context->comm, &min_row_count, 1);
    return (int64_t)min_row_count;
}

char *gpu_worker_open(struct gpu_worker *worker, struct device *device,
                      const struct executor_config *config, int64_t max_row_count,
                      struct error *error)
{
    const struct batch_layout layout = batch_compute_layout(config, max_row_count);
    const struct device_stream_sizes sizes = {layout.size + MEMORY_PADDING, layout.source_offset,
                                              get_scratch_size(config, max_row_count),
                                              config->accumulator_count * sizeof(int64_t)};
    worker->stream = device_stream_new(device, sizes, error);
    return worker->stream ? worker->stream->pinned_block : nullptr;
}

struct batch_launch {
    const struct executor_config *config;
    const struct batch *batch;
};

static int launch_operator(const void *argument)
{
    const struct batch_launch *launch = argument;
    return launch->config->operator_ops->launch_batch(launch->config->model, launch->batch);
}

bool gpu_worker_run_batch(struct gpu_worker *worker, const struct executor_config *config,
                          const struct batch_buffer *host, struct error *error)
{
    struct batch *batch = &worker->buffer.batch;
    batch_buffer_map_rows(&worker->buffer, config, host->batch.rows, worker->stream->device_block);
    for (size_t i = 0; i < config->output_count; i++)
        for (size_t c = 0; c < batch->outputs[i].column_count; c++)
            if (batch_is_source_column(config, &batch->outputs[i].columns[c]))
                batch->outputs[i].columns[c].data = nullptr;
    batch->is_cancelled = host->batch.is_cancelled;
    batch->accumulators = worker->stream->accumulators;
    batch->scratch = worker->stream->scratch;
    batch->stream = worker->stream->handle;
    const struct device_batch work = {
        .task_name = config->task_name,
        .row_count = batch->rows.count,
        .input_end = host->layout.computed_offset,
        .output_end = host->layout.source_offset,
        .launch = launch_operator,
        .argument = &(struct batch_launch){config, batch},
    };
    return device_stream_run_batch(worker->stream, &work, error);
}

bool gpu_worker_verify_batch(struct gpu_worker *worker, struct device *device,
                             const struct executor_config *config, void *workspace,
                             const struct batch *batch, struct error *error)
{
    worker->rows_until_verification -= batch->rows.count;
    if (worker->rows_until_verification > 0)
        return true;
    worker->rows_until_verification = VERIFICATION_INTERVAL_ROWS;
    const struct range sample = device_select_sample(device, batch->rows);
    struct error cause = {};
    if (verifier_check_rows(&worker->verifier, config, workspace, batch, sample, &cause))
        return true;
    if (cause.status == STATUS_FAILED)
        return device_set_verification_error(device, config->task_name, &cause, error);
    return error_merge(error, &cause);
}

void gpu_worker_free(struct gpu_worker *worker)
{
    device_stream_free(worker->stream);
    batch_buffer_free(&worker->buffer);
    verifier_free(&worker->verifier);
}
