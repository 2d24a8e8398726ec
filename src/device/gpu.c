/* Every CUDA call except the launches. */
#include "gpu.h"

#include <stdio.h>

#include <cuda_runtime_api.h>

#include "galmap/core/log.h"
#include "galmap/core/memory.h"

#define REMEDY "set `device: cpu` to run without the GPU"

enum memory_kind {
    MEMORY_DEVICE,
    MEMORY_PINNED,
};

/* `action` and `object` complete the phrase "failed while ...". */
static bool check_cuda_status(const struct device *device, cudaError_t status, const char *action,
                              const char *object, struct error *error)
{
    return status == cudaSuccess ||
           error_set_system(error, "rank %d, GPU %d: CUDA failed while %s %s: %s; " REMEDY,
                            device->rank, device->gpu_index, action, object,
                            cudaGetErrorString(status));
}

/* CUDA's current device is thread-local. */
static bool bind_thread(struct device *device, struct error *error)
{
    gpu_wait_for_start(device);
    const cudaError_t status =
        (cudaError_t)device->start_status ?: cudaSetDevice(device->gpu_index);
    return check_cuda_status(device, status, "selecting", "the device", error);
}

static cudaError_t query_free_memory(struct device *device)
{
    size_t total_bytes;
    return cudaMemGetInfo(&device->free_bytes, &total_bytes);
}

/* Formats the UUID as nvidia-smi does. */
static void copy_gpu_identity(const struct cudaDeviceProp *properties, struct gpu_status *gpu)
{
    snprintf(gpu->model_name, sizeof gpu->model_name, "%s", properties->name);
    char *end = gpu->uuid + sprintf(gpu->uuid, "GPU");
    for (int i = 0; i < 16; i++)
        end += sprintf(end, i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x",
                       (unsigned char)properties->uuid.bytes[i]);
}

static void *create_cuda_context(void *argument)
{
    struct device *device = argument;
    cudaError_t status = cudaSetDevice(device->gpu_index);
    status = status ?: cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync);
    status = status ?: query_free_memory(device);
    device->start_status = status ? (int)status : gpu_launch_probe();
    return nullptr;
}

void gpu_open(struct device *device, int node_rank)
{
    if (!gpu_launch_probe)
        fatal("the CUDA kernels are not linked; link their objects directly, not from an archive");
    int visible_count = 0;
    cudaError_t status = cudaGetDeviceCount(&visible_count);
    if (status == cudaSuccess && visible_count == 0)
        status = cudaErrorNoDevice;
    struct gpu_status *gpu = &device->status;
    gpu->is_present = status == cudaSuccess;
    if (gpu->is_present) {
        gpu->index = device->gpu_index = node_rank % visible_count;
        struct cudaDeviceProp properties;
        if (!(status = cudaGetDeviceProperties(&properties, gpu->index)))
            copy_gpu_identity(&properties, gpu);
    }

    /* CUDA returns cudaErrorInsufficientDriver for a missing driver as well as for an old one. */
    int driver_version = 0;
    const bool has_driver =
        cudaDriverGetVersion(&driver_version) != cudaSuccess || driver_version > 0;
    gpu->is_present |= has_driver && status == cudaErrorInsufficientDriver;
    device->is_starting = status == cudaSuccess;
    if (!device->is_starting)
        snprintf(gpu->failure_reason, sizeof gpu->failure_reason, "%s",
                 has_driver ? cudaGetErrorString(status) : "there is no NVIDIA driver");
    else if (pthread_create(&device->start_thread, nullptr, create_cuda_context, device) != 0)
        fatal("cannot create the thread that starts CUDA");
}

void gpu_wait_for_start(struct device *device)
{
    pthread_mutex_lock(&device->start_mutex);
    if (device->is_starting) {
        pthread_join(device->start_thread, nullptr);
        device->is_starting = false;
        if (device->start_status != cudaSuccess)
            snprintf(device->status.failure_reason, sizeof device->status.failure_reason, "%s",
                     cudaGetErrorString((cudaError_t)device->start_status));
    }
    pthread_mutex_unlock(&device->start_mutex);
}

static void *allocate_memory(const struct device *device, size_t byte_count, enum memory_kind kind,
                             struct error *error)
{
    void *block = nullptr;
    byte_count = MAX(byte_count, 1);
    const cudaError_t status =
        kind == MEMORY_PINNED ? cudaMallocHost(&block, byte_count) : cudaMalloc(&block, byte_count);
    if (status == cudaSuccess)
        return block;
    char size_text[32];
    snprintf(size_text, sizeof size_text, "%.3g GB", 1e-9 * (double)byte_count);
    check_cuda_status(device, status, kind == MEMORY_PINNED ? "pinning" : "allocating", size_text,
                      error);
    return nullptr;
}

static bool free_memory(const struct device *device, void *block, enum memory_kind kind,
                        struct error *error)
{
    return !block ||
           check_cuda_status(device, kind == MEMORY_PINNED ? cudaFreeHost(block) : cudaFree(block),
                             "freeing", "memory", error);
}

void *device_allocate(struct device *device, size_t byte_count, struct error *error)
{
    if (!bind_thread(device, error))
        return nullptr;
    void *block = allocate_memory(device, byte_count, MEMORY_DEVICE, error);
    if (block &&
        !check_cuda_status(device, query_free_memory(device), "querying", "free memory", error)) {
        free_memory(device, block, MEMORY_DEVICE, error);
        return nullptr;
    }
    return block;
}

bool device_upload(struct device *device, void *destination, const void *source, size_t byte_count,
                   struct error *error)
{
    if (!bind_thread(device, error))
        return false;
    const cudaError_t copy_status =
        cudaMemcpy(destination, source, byte_count, cudaMemcpyHostToDevice);
    /* cudaMemcpy may return before the transfer ends, and non-blocking streams do not wait for it.
     */
    const cudaError_t sync_status = cudaDeviceSynchronize();
    return check_cuda_status(device, copy_status ? copy_status : sync_status, "uploading",
                             "a model", error);
}

void *device_upload_copy(struct device *device, const void *source, size_t byte_count,
                         struct error *error)
{
    void *copy = device_allocate(device, byte_count, error);
    if (copy && !device_upload(device, copy, source, byte_count, error)) {
        free_memory(device, copy, MEMORY_DEVICE, error);
        return nullptr;
    }
    return copy;
}

bool device_download(struct device *device, void *destination, const void *source,
                     size_t byte_count, struct error *error)
{
    return bind_thread(device, error) &&
           check_cuda_status(device,
                             cudaMemcpy(destination, source, byte_count, cudaMemcpyDeviceToHost),
                             "downloading", "results", error);
}

void device_deallocate(struct device *device, const void *block)
{
    if (!block)
        return;
    bind_thread(device, &device->deferred_error);
    free_memory(device, (void *)block, MEMORY_DEVICE, &device->deferred_error);
}

bool device_check_launch(struct device *device, int status, const char *task_name,
                         int64_t row_count, struct error *error)
{
    device->statistics.row_count += row_count;
    return check_cuda_status(device, status, "launching kernels for", task_name, error);
}

bool device_set_verification_error(const struct device *device, const char *task_name,
                                   const struct error *mismatch, struct error *error)
{
    return error_set_system(error, "rank %d, GPU %d: verification failed while %s: %s; " REMEDY,
                            device->rank, device->gpu_index, task_name, mismatch->message);
}

static cudaError_t reset_accumulators(const struct device_stream *stream)
{
    const cudaError_t enqueue_status =
        cudaMemsetAsync(stream->accumulators, 0, stream->sizes.accumulators, stream->handle);
    const cudaError_t status = cudaStreamSynchronize(stream->handle);
    return enqueue_status ?: status;
}

static bool create_stream_resources(struct device_stream *stream, struct error *error)
{
    const struct device *device = stream->device;
    const struct device_stream_sizes sizes = stream->sizes;
    cudaStream_t handle = nullptr;
    cudaEvent_t start_event = nullptr, end_event = nullptr;
    cudaError_t status = cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking);
    status = status ?: cudaEventCreate(&start_event);
    status = status ?: cudaEventCreate(&end_event);
    *stream =
        (struct device_stream){stream->device, handle, start_event, end_event, .sizes = sizes};
    return check_cuda_status(device, status, "creating", "a stream", error) &&
           (stream->pinned_block = allocate_memory(device, sizes.pinned, MEMORY_PINNED, error)) &&
           (stream->device_block = allocate_memory(device, sizes.device, MEMORY_DEVICE, error)) &&
           (stream->scratch = allocate_memory(device, sizes.scratch, MEMORY_DEVICE, error)) &&
           (stream->accumulators =
                allocate_memory(device, sizes.accumulators, MEMORY_DEVICE, error)) &&
           check_cuda_status(device, reset_accumulators(stream), "resetting", "sums", error);
}

struct device_stream *device_stream_new(struct device *device, struct device_stream_sizes sizes,
                                        struct error *error)
{
    struct device_stream *stream = NEW(struct device_stream, 1);
    *stream = (struct device_stream){device, .sizes = sizes};
    if (bind_thread(device, error) && create_stream_resources(stream, error))
        return stream;
    device_stream_free(stream);
    return nullptr;
}

static cudaError_t enqueue_batch(const struct device_stream *stream,
                                 const struct device_batch *batch)
{
    char *host = stream->pinned_block, *memory = stream->device_block;
    const size_t offset = batch->input_end;
    cudaError_t status = cudaSuccess;
    if (offset > 0)
        status = cudaMemcpyAsync(memory, host, offset, cudaMemcpyHostToDevice, stream->handle);
    status = status ?: cudaEventRecord(stream->start_event, stream->handle);
    status = status ?: (cudaError_t)batch->launch(batch->argument);
    status = status ?: cudaEventRecord(stream->end_event, stream->handle);
    return status
               ?: cudaMemcpyAsync(host + offset, memory + offset, batch->output_end - offset,
                                  cudaMemcpyDeviceToHost, stream->handle);
}

bool device_stream_run_batch(struct device_stream *stream, const struct device_batch *batch,
                             struct error *error)
{
    struct device *device = stream->device;
    const double start_time = clock_get_thread_seconds();
    const cudaError_t enqueue_status = enqueue_batch(stream, batch);
    stream->timings.host_seconds += clock_get_thread_seconds() - start_time;
    cudaError_t status = cudaStreamSynchronize(stream->handle);
    float milliseconds = 0;
    status = enqueue_status ?: status;
    status = status ?: cudaEventElapsedTime(&milliseconds, stream->start_event, stream->end_event);
    stream->timings.kernel_seconds += 1e-3 * milliseconds;
    stream->timings.batch_count++;
#pragma omp critical(device)
    device->statistics.row_count += batch->row_count;
    return check_cuda_status(device, status, batch->task_name, "a batch", error);
}

bool device_stream_collect_accumulators(struct device_stream *stream, int64_t *sums,
                                        struct error *error)
{
    const size_t count = stream->sizes.accumulators / sizeof *sums;
    if (count == 0)
        return true;
    AUTO_FREE int64_t *values = NEW(int64_t, count);
    if (!device_download(stream->device, values, stream->accumulators, count * sizeof *sums, error))
        return false;
    for (size_t i = 0; i < count; i++)
        sums[i] += values[i];
    return check_cuda_status(stream->device, reset_accumulators(stream), "resetting", "sums",
                             error);
}

void device_stream_free(struct device_stream *stream)
{
    if (!stream)
        return;
    struct device *device = stream->device;
    struct error error = {};
    bind_thread(device, &error);
    free_memory(device, stream->pinned_block, MEMORY_PINNED, &error);
    free_memory(device, stream->device_block, MEMORY_DEVICE, &error);
    free_memory(device, stream->scratch, MEMORY_DEVICE, &error);
    free_memory(device, stream->accumulators, MEMORY_DEVICE, &error);
    const cudaError_t statuses[] = {
        stream->start_event ? cudaEventDestroy(stream->start_event) : cudaSuccess,
        stream->end_event ? cudaEventDestroy(stream->end_event) : cudaSuccess,
        stream->handle ? cudaStreamDestroy(stream->handle) : cudaSuccess,
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        check_cuda_status(device, statuses[i], "destroying", "a stream", &error);
#pragma omp critical(device)
    error_merge(&device->deferred_error, &error);
    free(stream);
}
