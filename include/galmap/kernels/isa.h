/* Run-time dispatch among the builds of a kernel.
 *
 * Each C source in kernels/ is compiled once for each instruction set:
 *
 *     KERNEL_DECLARE(float, sum_values, (const float *x, size_t count));   in the header
 *     float KERNEL(sum_values)(const float *x, size_t count) { ... }       in kernels/
 *     total = KERNEL_CALL(context->isa, sum_values)(x, count);             in src/
 *
 * Every other function in a kernel's source is static.
 */
#pragma once

enum isa : int {
    ISA_BASELINE,
    ISA_AVX2,
    ISA_AVX512,
};

#ifndef __CUDACC__
static inline const char *isa_get_name(enum isa isa)
{
    return isa == ISA_AVX512 ? "avx512" : isa == ISA_AVX2 ? "avx2" : "baseline";
}

/* The widest instruction set that this processor supports. */
static inline enum isa isa_detect_widest()
{
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2"))
        return ISA_BASELINE;
    bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return has_avx512 ? ISA_AVX512 : ISA_AVX2;
#else
    return ISA_BASELINE;
#endif
}
#endif

#define KERNEL_JOIN(name, isa) name##_##isa
#define KERNEL_NAME(name, isa) KERNEL_JOIN(name, isa)
#define KERNEL(name) KERNEL_NAME(name, KERNEL_ISA)

#ifdef __x86_64__
#define KERNEL_DECLARE(type, name, parameters)                                                     \
    type name##_baseline parameters;                                                               \
    type name##_avx2 parameters;                                                                   \
    type name##_avx512 parameters
#define KERNEL_CALL(isa, name)                                                                     \
    ((isa) == ISA_AVX512 ? name##_avx512 : (isa) == ISA_AVX2 ? name##_avx2 : name##_baseline)
#else
#define KERNEL_DECLARE(type, name, parameters) type name##_baseline parameters
#define KERNEL_CALL(isa, name) ((void)(isa), name##_baseline)
#endif

/* Marks per-element arithmetic that the CPU and GPU kernels share. */
#ifdef __CUDACC__
#define ELEMENTWISE static inline __host__ __device__
#else
#define ELEMENTWISE static inline
#endif
