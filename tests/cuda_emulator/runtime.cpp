/* Emulates the worst-case behaviour that CUDA's rules allow. Enqueued work runs only when its
 * stream is synchronised. New memory is filled with NaN, and AddressSanitizer reports host accesses
 * to device memory. Environment variables, with the prefix CUDA_EMULATOR_:
 *
 *     GPU_COUNT       the number of GPUs (default 1)
 *     MEMORY_BYTES    the memory of each GPU (default 256 MiB)
 *     FAILING_CALL    the 1-based index of an API call that returns an error
 *     TRACE_CALLS     if 1, prints the index of each API call to stderr
 *     TRACE_COPIES    if 1, prints each asynchronous copy to stderr
 *     CORRUPT_BITS    a mask that is XORed into every 32-bit word of the downloaded results
 *     CORRUPT_WORD    restricts CORRUPT_BITS to this word, counted from 1 at the end of each batch
 *     CORRUPT_COUNT   the number of words from CORRUPT_WORD on that are corrupted; by default 1
 */
#include "cuda_runtime.h"

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include <sanitizer/asan_interface.h>

using cuda_emulator::check_rule;
using cuda_emulator::record_call;

struct stream {
    int device;
    std::vector<std::function<void()>> queue;
};

struct event {
    std::chrono::steady_clock::time_point time;
};

namespace
{
constexpr int PINNED = -1;

struct allocation {
    size_t byte_count;
    int device;
};

std::recursive_mutex state_mutex;
std::map<char *, allocation, std::less<>> allocations;
stream null_stream;
thread_local int current_device;

long read_setting(const char *name, long default_value)
{
    const char *text = getenv(name);
    return text ? strtol(text, nullptr, 10) : default_value;
}

bool is_allocated_on(const void *start, size_t byte_count, int device)
{
    std::lock_guard guard(state_mutex);
    auto entry = allocations.upper_bound((const char *)start);
    if (entry == allocations.begin())
        return false;
    --entry;
    return entry->second.device == device &&
           (const char *)start + byte_count <= entry->first + entry->second.byte_count;
}

size_t get_free_bytes()
{
    std::lock_guard guard(state_mutex);
    size_t free_bytes = read_setting("CUDA_EMULATOR_MEMORY_BYTES", 256 << 20);
    for (auto [start, block] : allocations)
        free_bytes -= block.device == current_device ? block.byte_count : 0;
    return free_bytes;
}

void set_device_memory_poisoned(bool is_poisoned)
{
    for (auto [start, block] : allocations) {
        size_t poisoned_bytes = is_poisoned && block.device != PINNED ? block.byte_count : 0;
        ASAN_POISON_MEMORY_REGION(start, poisoned_bytes);
        ASAN_UNPOISON_MEMORY_REGION(start, block.byte_count - poisoned_bytes);
    }
}

cudaError_t allocate_block(void **block, size_t byte_count, int device)
{
    std::lock_guard guard(state_mutex);
    if (device != PINNED && byte_count > get_free_bytes())
        return cudaErrorMemoryAllocation;
    check_rule(posix_memalign(block, 256, byte_count) == 0, "posix_memalign succeeds");
    memset(*block, 0xff, byte_count);
    allocations[(char *)*block] = {byte_count, device};
    set_device_memory_poisoned(true);
    return record_call();
}

cudaError_t free_block(void *block, int device)
{
    std::lock_guard guard(state_mutex);
    check_rule(is_allocated_on(block, 0, device) && allocations.erase((char *)block),
               "a block is freed by the API and device that allocated it");
    free(block);
    return record_call();
}

cudaError_t enqueue_work(cudaStream_t stream, const std::function<void()> &work)
{
    std::lock_guard guard(state_mutex);
    if (!stream) {
        stream = &null_stream;
        stream->device = current_device;
    }
    check_rule(stream->device == current_device, "a stream belongs to the current device");
    stream->queue.push_back(work);
    return record_call();
}

void download_bytes(void *destination, const void *source, size_t byte_count)
{
    memcpy(destination, source, byte_count);
    uint32_t *words = (uint32_t *)destination;
    size_t count = byte_count / sizeof *words;
    size_t bits = read_setting("CUDA_EMULATOR_CORRUPT_BITS", 0),
           word_from_end = read_setting("CUDA_EMULATOR_CORRUPT_WORD", 0);
    const size_t corrupt_count = read_setting("CUDA_EMULATOR_CORRUPT_COUNT", 1);
    for (size_t i = 0; i < count; i++)
        words[i] ^= !word_from_end || i + word_from_end - count < corrupt_count ? bits : 0;
}
} // namespace

void cuda_emulator::check_rule(bool condition, const char *rule)
{
    if (condition)
        return;
    fprintf(stderr, "CUDA emulator: violated rule: %s\n", rule);
    abort();
}

cudaError_t cuda_emulator::record_call()
{
    static std::atomic<long> call_count;
    long call_index = ++call_count;
    if (read_setting("CUDA_EMULATOR_TRACE_CALLS", 0))
        fprintf(stderr, "calls: %ld\n", call_index);
    return call_index == read_setting("CUDA_EMULATOR_FAILING_CALL", 0) ? cudaErrorUnknown
                                                                       : cudaSuccess;
}

cudaError_t cuda_emulator::enqueue_kernel(const cudaLaunchConfig_t &config,
                                          const std::function<void()> &thread)
{
    return enqueue_work(config.stream, [=] { run_grid(config, thread); });
}

const char *cudaGetErrorString(cudaError_t status)
{
    return status == cudaErrorMemoryAllocation ? "out of memory"
           : status == cudaErrorNoDevice       ? "no CUDA-capable device is detected"
                                               : "unknown error";
}

cudaError_t cudaDriverGetVersion(int *version)
{
    *version = 13000;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    *count = (int)read_setting("CUDA_EMULATOR_GPU_COUNT", 1);
    return *count ? record_call() : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device)
{
    *properties = {"CUDA emulator", {{(char)device}}};
    return record_call();
}

cudaError_t cudaSetDevice(int device)
{
    check_rule(device < read_setting("CUDA_EMULATOR_GPU_COUNT", 1),
               "the device index is below the GPU count");
    current_device = device;
    return record_call();
}

cudaError_t cudaSetDeviceFlags(unsigned)
{
    return record_call();
}

cudaError_t cudaDeviceSynchronize()
{
    return cudaStreamSynchronize(&null_stream);
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    *free_bytes = *total_bytes = get_free_bytes();
    return record_call();
}

cudaError_t cudaMalloc(void **block, size_t byte_count)
{
    return allocate_block(block, byte_count, current_device);
}

cudaError_t cudaMallocHost(void **block, size_t byte_count)
{
    return allocate_block(block, byte_count, PINNED);
}

cudaError_t cudaFree(void *block)
{
    return free_block(block, current_device);
}

cudaError_t cudaFreeHost(void *block)
{
    return free_block(block, PINNED);
}

cudaError_t cudaMemcpy(void *destination, const void *source, size_t byte_count,
                       cudaMemcpyKind kind)
{
    bool is_download = kind == cudaMemcpyDeviceToHost;
    check_rule(is_allocated_on(is_download ? source : destination, byte_count, current_device),
               "cudaMemcpy copies to or from memory of the current device");
    if (is_download) {
        cudaError_t status =
            enqueue_work(nullptr, [=] { download_bytes(destination, source, byte_count); });
        cudaError_t sync_status = cudaDeviceSynchronize();
        return status ? status : sync_status;
    }
    std::vector<char> staged((const char *)source, (const char *)source + byte_count);
    return enqueue_work(nullptr,
                        [=] { std::copy(staged.begin(), staged.end(), (char *)destination); });
}

cudaError_t cudaMemcpyAsync(void *destination, const void *source, size_t byte_count,
                            cudaMemcpyKind kind, cudaStream_t stream)
{
    bool is_download = kind == cudaMemcpyDeviceToHost;
    check_rule(is_allocated_on(destination, byte_count, is_download ? PINNED : current_device) &&
                   is_allocated_on(source, byte_count, is_download ? current_device : PINNED),
               "cudaMemcpyAsync copies between pinned memory and the current device");
    if (read_setting("CUDA_EMULATOR_TRACE_COPIES", 0))
        fprintf(stderr, "%s: %zu bytes\n", is_download ? "download" : "upload", byte_count);
    return enqueue_work(stream, [=] {
        if (is_download)
            download_bytes(destination, source, byte_count);
        else
            memcpy(destination, source, byte_count);
    });
}

cudaError_t cudaMemsetAsync(void *destination, int value, size_t byte_count, cudaStream_t stream)
{
    check_rule(is_allocated_on(destination, byte_count, current_device),
               "cudaMemsetAsync writes to memory of the current device");
    return enqueue_work(stream, [=] { memset(destination, value, byte_count); });
}

cudaError_t cudaEventCreate(cudaEvent_t *new_event)
{
    *new_event = new event;
    return record_call();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    return enqueue_work(stream, [=] { event->time = std::chrono::steady_clock::now(); });
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
    return record_call();
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    delete event;
    return record_call();
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *new_stream, unsigned)
{
    *new_stream = new stream{current_device, {}};
    return record_call();
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    std::lock_guard guard(state_mutex);
    set_device_memory_poisoned(false);
    for (const auto &work : stream->queue)
        work();
    stream->queue.clear();
    set_device_memory_poisoned(true);
    return record_call();
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    check_rule(stream->queue.empty(), "a destroyed stream has no pending work");
    delete stream;
    return record_call();
}
