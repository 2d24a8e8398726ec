/* Launch configuration shared by the CUDA kernels. */
#pragma once

#include <cuda_runtime.h>

#include "galmap/kernels/gpu.h"

constexpr int THREADS_PER_BLOCK = 128;

constexpr size_t MAX_DEFAULT_SHARED_BYTES = 48 << 10;
constexpr size_t MAX_SHARED_BYTES = 96 << 10; /* sm_86 and sm_89 allow 99 kB */

struct launch_config {
    size_t block_count;
    int threads_per_block;
    size_t shared_bytes; /* dynamic */
    void *stream;
};

/* Blocks of THREADS_PER_BLOCK, with at least thread_count threads in all. */
static inline launch_config get_launch_config(size_t thread_count, void *stream)
{
    return {(thread_count + THREADS_PER_BLOCK - 1) / THREADS_PER_BLOCK, THREADS_PER_BLOCK, 0,
            stream};
}

/* Returns a cudaError_t. Does nothing if there are no blocks. */
template <class... Parameters, class... Arguments>
int launch_kernel(void (*kernel)(Parameters...), const launch_config &launch,
                  const Arguments &...arguments)
{
    if (launch.block_count == 0)
        return cudaSuccess;
    /* The attribute is shared by all host threads, so it must not depend on this launch. */
    if (launch.shared_bytes > MAX_DEFAULT_SHARED_BYTES)
        if (const cudaError_t status = cudaFuncSetAttribute(
                kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)MAX_SHARED_BYTES))
            return status;
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3((unsigned)launch.block_count);
    config.blockDim = dim3((unsigned)launch.threads_per_block);
    config.dynamicSmemBytes = launch.shared_bytes;
    config.stream = (cudaStream_t)launch.stream;
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

static __device__ inline size_t get_global_thread_index()
{
    return (size_t)blockIdx.x * blockDim.x + threadIdx.x;
}
