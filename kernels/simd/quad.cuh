/* An alternative to the vectors of warp.cuh, for the densest loops: each thread holds four lanes,
 * and a quad of four threads is a vector of 16. Include it before any other kernel header.
 *
 * Division, vfloat_exp2 and vfloat_log2_approx use the GPU's special-function unit, which halves
 * the instructions per template. They are at least as accurate as the portable versions, but for 2
 * ulp in a quotient, and do not give the CPU's bits. */
#pragma once

#define HAS_QUAD_VECTORS
#include "simd/warp.cuh"

constexpr int QUAD_SIZE = 4; /* threads per quad, and lanes per thread */
constexpr int QUADS_PER_WARP = WARP_SIZE / QUAD_SIZE;

#ifdef __CUDA_ARCH__
#define DEFINE_INSTRUCTION(name, instruction, emulation)                                           \
    INLINE float name(float x)                                                                     \
    {                                                                                              \
        asm(instruction " %0, %0;" : "+f"(x));                                                     \
        return x;                                                                                  \
    }
#else
#define DEFINE_INSTRUCTION(name, instruction, emulation)                                           \
    INLINE float name(float x)                                                                     \
    {                                                                                              \
        return emulation;                                                                          \
    }
#endif
DEFINE_INSTRUCTION(approximate_reciprocal, "rcp.approx.ftz.f32", 1 / x)
DEFINE_INSTRUCTION(approximate_exp2, "ex2.approx.ftz.f32", exp2f(x))
DEFINE_INSTRUCTION(approximate_log2, "lg2.approx.ftz.f32", log2f(x))
#undef DEFINE_INSTRUCTION

/* Unlike fmaxf, returns NaN if `b` is NaN, as the CPU's vfloat_max does. */
INLINE float select_max(float a, float b)
{
#ifdef __CUDA_ARCH__
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return a > b || a != a ? a : b;
#endif
}

template <class Element> struct quad_vector {
    Element lanes[QUAD_SIZE];

    quad_vector() = default;
    __device__ quad_vector(Element x) : lanes{x, x, x, x}
    {
    }
    __device__ quad_vector(Element a, Element b, Element c, Element d) : lanes{a, b, c, d}
    {
    }
    template <class Other>
    __device__ explicit quad_vector(quad_vector<Other> x)
        : lanes{(Element)x[0], (Element)x[1], (Element)x[2], (Element)x[3]}
    {
    }
    __device__ Element operator[](int lane) const
    {
        return lanes[lane];
    }

    /* clang-format off */
#define DEFINE_OPERATOR(Result, op)                                                                \
    friend __device__ Result operator op(quad_vector a, quad_vector b)                             \
    { return {a[0] op b[0], a[1] op b[1], a[2] op b[2], a[3] op b[3]}; }
#define DEFINE_ARITHMETIC(op)                                                                      \
    DEFINE_OPERATOR(quad_vector, op)                                                               \
    friend __device__ void operator op##=(quad_vector &a, quad_vector b) { a = a op b; }
    DEFINE_ARITHMETIC(+) DEFINE_ARITHMETIC(-) DEFINE_ARITHMETIC(*)
    DEFINE_ARITHMETIC(&) DEFINE_ARITHMETIC(|) DEFINE_ARITHMETIC(<<) DEFINE_ARITHMETIC(>>)
    DEFINE_OPERATOR(quad_vector<int32_t>, <) DEFINE_OPERATOR(quad_vector<int32_t>, <=)
    DEFINE_OPERATOR(quad_vector<int32_t>, >) DEFINE_OPERATOR(quad_vector<int32_t>, >=)
    DEFINE_OPERATOR(quad_vector<int32_t>, ==)
#undef DEFINE_ARITHMETIC
#undef DEFINE_OPERATOR
    friend __device__ quad_vector operator-(quad_vector a) { return {-a[0], -a[1], -a[2], -a[3]}; }
    /* clang-format on */
};

using vfloat = quad_vector<float>;
using vint = quad_vector<int32_t>;
using vuint = quad_vector<uint32_t>;

/* The vector whose lane i is `expression`. */
#define MAP_LANES(expression)                                                                      \
    [&] {                                                                                          \
        auto get_lane = [&](int i) { return expression; };                                         \
        return quad_vector(get_lane(0), get_lane(1), get_lane(2), get_lane(3));                    \
    }()

/* The index in its vector of this thread's first lane. */
INLINE int quad_get_first_lane()
{
    return threadIdx.x % QUAD_SIZE * QUAD_SIZE;
}

/* `source` is read-only global memory, aligned to 16 bytes. */
INLINE vfloat vfloat_load(const float *source)
{
    float4 x = __ldg((const float4 *)(source + quad_get_first_lane()));
    return {x.x, x.y, x.z, x.w};
}

/* Returns only the four bits of this thread's lanes. */
INLINE unsigned vfloat_compare_le(vfloat a, vfloat b)
{
    return (a[0] <= b[0]) | (a[1] <= b[1]) << 1 | (a[2] <= b[2]) << 2 | (a[3] <= b[3]) << 3;
}

/* clang-format off */
INLINE vint vint_iota() { return MAP_LANES(quad_get_first_lane() + i); }
INLINE vfloat operator/(vfloat a, vfloat b) { return MAP_LANES(a[i] * approximate_reciprocal(b[i])); }
INLINE vfloat vfloat_load_once(const float *source) { return vfloat_load(source); }
INLINE vfloat vfloat_splat(float x) { return x; }
INLINE vfloat vfloat_select(vint mask, vfloat if_set, vfloat if_clear) { return MAP_LANES(mask[i] ? if_set[i] : if_clear[i]); }
INLINE vfloat vfloat_fma(vfloat a, vfloat b, vfloat c) { return MAP_LANES(fmaf(a[i], b[i], c[i])); }
INLINE vfloat vfloat_min(vfloat a, vfloat b) { return MAP_LANES(fminf(a[i], b[i])); }
INLINE vfloat vfloat_max(vfloat a, vfloat b) { return MAP_LANES(select_max(a[i], b[i])); }
INLINE vfloat vfloat_abs(vfloat x) { return MAP_LANES(fabsf(x[i])); }
INLINE vfloat vfloat_sqrt(vfloat x) { return MAP_LANES(sqrtf(x[i])); }
INLINE vfloat vfloat_exp2(vfloat x) { return MAP_LANES(approximate_exp2(x[i])); }
INLINE vfloat vfloat_log2_approx(vfloat x) { return MAP_LANES(approximate_log2(x[i])); }
INLINE vuint vfloat_to_bits(vfloat x) { return MAP_LANES(__float_as_uint(x[i])); }
INLINE vfloat vfloat_from_bits(vuint x) { return MAP_LANES(__uint_as_float(x[i])); }
INLINE vfloat vfloat_from_int(vint x) { return vfloat(x); }
/* clang-format on */

#undef MAP_LANES
