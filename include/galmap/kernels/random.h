/* Philox random numbers. A value depends on (seed, purpose, id, counter) alone, never on the
 * rank, the thread or the order of the calls. */
#pragma once

#include <math.h>
#include <stdint.h>

#define R123_USE_SSE 0 /* Philox needs no intrinsics, and nvcc cannot read those of GCC 16 */
#include <Random123/philox.h>

#include "galmap/kernels/isa.h"

/* Base values, from which each module numbers its purposes. Changing one changes results. */
enum random_purpose {
    RANDOM_MOCK_HALOS = 0x100,
    RANDOM_MOCK_PHOTOMETRY = 0x200,
    RANDOM_FOREST = 0x300,
    RANDOM_FIT = 0x400,
    RANDOM_EXPORT = 0x500,
    RANDOM_CLUSTERING = 0x800,
    RANDOM_SATELLITES = 0x900,
    RANDOM_LIGHTCONE = 0xc00,
};

struct random_bits {
    uint32_t word[4];
};

ELEMENTWISE struct random_bits random_generate_bits(uint64_t seed, uint32_t purpose, uint64_t id,
                                                    uint32_t counter)
{
    philox4x32_key_t key = {{(uint32_t)seed, (uint32_t)(seed >> 32)}};
    philox4x32_ctr_t state = {{(uint32_t)id, (uint32_t)(id >> 32), purpose, counter}};
    state = philox4x32(state, key);
    struct random_bits bits = {{state.v[0], state.v[1], state.v[2], state.v[3]}};
    return bits;
}

/* Uniform in (0, 1), ends excluded. */
ELEMENTWISE float random_get_uniform(uint32_t word)
{
    return ((float)(word >> 9) + 0.5f) * 0x1p-23f;
}

/* Uniform in [0, count). */
ELEMENTWISE uint32_t random_get_index(uint32_t word, uint32_t count)
{
    return (uint32_t)(((uint64_t)word * count) >> 32);
}

/* A standard normal deviate, by Box and Muller's method. */
ELEMENTWISE float random_get_normal(uint32_t word, uint32_t other_word)
{
    return sqrtf(-2 * logf(random_get_uniform(word))) *
           cosf(6.2831853f * random_get_uniform(other_word));
}
