/* Emulates the subset of CUDA C++ that galmap's kernels use, so that g++ can compile them. */
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <numeric>
#include <utility>

#include "cuda_runtime_api.h"

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __shared__ thread_local /* all fibres of a block run on one thread */
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
    unsigned x;
    constexpr dim3(unsigned size = 1) noexcept : x(size)
    {
    }
};
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

struct alignas(16) float4 {
    float x, y, z, w;
};

struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
};

struct cudaFuncAttributes {
};

enum cudaFuncAttribute {
    cudaFuncAttributeMaxDynamicSharedMemorySize
};

namespace cuda_emulator
{
void check_rule(bool condition, const char *rule);
cudaError_t record_call();
cudaError_t enqueue_kernel(const cudaLaunchConfig_t &config, const std::function<void()> &thread);
void run_grid(const cudaLaunchConfig_t &config, const std::function<void()> &thread);

/* A barrier for the 32 threads of a warp. Returns each thread's `word`, indexed by lane. */
const uint32_t *exchange_in_warp(unsigned mask, uint32_t word);
void wait_for_block();
} // namespace cuda_emulator

template <class Kernel> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *, Kernel)
{
    return cuda_emulator::record_call();
}

template <class Kernel> cudaError_t cudaFuncSetAttribute(Kernel, cudaFuncAttribute, int)
{
    return cuda_emulator::record_call();
}

template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, Kernel kernel,
                               Arguments... arguments)
{
    return cuda_emulator::enqueue_kernel(*config, [=] { kernel(arguments...); });
}

inline void __trap()
{
    cuda_emulator::check_rule(false, "no kernel traps");
}

inline void __syncwarp()
{
    cuda_emulator::exchange_in_warp(~0u, 0);
}

inline void __syncthreads()
{
    cuda_emulator::wait_for_block();
}

template <class Word> Word __shfl_sync(unsigned mask, Word word, int lane)
{
    auto parts = std::bit_cast<std::array<uint32_t, sizeof word / sizeof(uint32_t)>>(word);
    for (uint32_t &part : parts)
        part = cuda_emulator::exchange_in_warp(mask, part)[lane % 32];
    return std::bit_cast<Word>(parts);
}

template <class Word> Word __shfl_xor_sync(unsigned mask, Word word, int distance)
{
    return __shfl_sync(mask, word, (int)(threadIdx.x % 32) ^ distance);
}

template <class Word> Word __shfl_up_sync(unsigned mask, Word word, int distance)
{
    const int lane = (int)(threadIdx.x % 32);
    return __shfl_sync(mask, word, lane >= distance ? lane - distance : lane);
}

inline unsigned __ballot_sync(unsigned mask, bool predicate)
{
    const uint32_t *predicates = cuda_emulator::exchange_in_warp(mask, predicate);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++)
        bits |= predicates[lane] << lane;
    return bits;
}

inline unsigned __reduce_add_sync(unsigned mask, unsigned word)
{
    const uint32_t *words = cuda_emulator::exchange_in_warp(mask, word);
    return std::accumulate(words, words + 32, 0u);
}

inline unsigned __reduce_min_sync(unsigned mask, unsigned word)
{
    const uint32_t *words = cuda_emulator::exchange_in_warp(mask, word);
    return *std::min_element(words, words + 32);
}

inline unsigned __reduce_or_sync(unsigned mask, unsigned word)
{
    const uint32_t *words = cuda_emulator::exchange_in_warp(mask, word);
    return std::accumulate(words, words + 32, 0u, std::bit_or());
}

/* As in CUDA, 64-bit addition exists only for unsigned long long. Floating-point atomics are
 * omitted, because their results depend on the order of threads. */
template <class Word>
concept atomic_word = std::same_as<Word, int> || std::same_as<Word, unsigned> ||
                      std::same_as<Word, unsigned long long>;

template <atomic_word Word> Word atomicAdd(Word *address, std::type_identity_t<Word> value)
{
    return std::exchange(*address, *address + value);
}

template <atomic_word Word> Word atomicMin(Word *address, std::type_identity_t<Word> value)
{
    return std::exchange(*address, Word{std::min(*address, value)});
}

template <atomic_word Word> Word atomicMax(Word *address, std::type_identity_t<Word> value)
{
    return std::exchange(*address, Word{std::max(*address, value)});
}

template <atomic_word Word> Word atomicOr(Word *address, std::type_identity_t<Word> value)
{
    return std::exchange(*address, *address | value);
}

template <class Value> Value __ldg(const Value *address)
{
    return *address;
}

inline int __ffs(unsigned bits)
{
    return bits ? std::countr_zero(bits) + 1 : 0;
}

inline int __popc(unsigned bits)
{
    return std::popcount(bits);
}

inline uint32_t __float_as_uint(float x)
{
    return std::bit_cast<uint32_t>(x);
}

inline float __uint_as_float(uint32_t x)
{
    return std::bit_cast<float>(x);
}
