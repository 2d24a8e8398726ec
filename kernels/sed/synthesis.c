#include "galmap/kernels/sed/synthesis.h"

#include "simd/elementwise.h"

constexpr int VECTORS_PER_TILE = SYNTHESIS_TILE_SIZE / LANE_COUNT;

static inline void add_scaled_row(vfloat sum[VECTORS_PER_TILE], float factor, const float *row)
{
    for (int v = 0; v < VECTORS_PER_TILE; v++)
        sum[v] = vfloat_fma(vfloat_splat(factor), vfloat_load(row + v * LANE_COUNT), sum[v]);
}

void KERNEL(synthesis_mix_spectra)(const float *ssp_spectra, size_t age_count,
                                   size_t wavelength_count, const float *mass_fractions,
                                   float *spectra)
{
    for (size_t w = 0; w < wavelength_count; w++) {
        vfloat sum[VECTORS_PER_TILE] = {};
        for (size_t a = 0; a < age_count; a++)
            add_scaled_row(sum, ssp_spectra[a * wavelength_count + w],
                           mass_fractions + a * SYNTHESIS_TILE_SIZE);
        for (int v = 0; v < VECTORS_PER_TILE; v++)
            vfloat_store(spectra + w * SYNTHESIS_TILE_SIZE + v * LANE_COUNT, sum[v]);
    }
}

/* -2.5 log10(flux), accurate to rounding error. A flux of 0 gives about 95. */
static inline vfloat convert_to_magnitude(vfloat flux)
{
    /* flux = 2^exponent m, with sqrt(1/2) <= m < sqrt(2), and ln m = 2 artanh s. */
    const int32_t sqrt_half_bits = 0x3f3504f3;
    vint bits = (vint)flux - sqrt_half_bits;
    vfloat exponent = __builtin_convertvector(bits >> 23, vfloat);
    vfloat m = (vfloat)((bits & 0x7fffff) + sqrt_half_bits);
    vfloat s = (m - 1) / (m + 1), s2 = s * s;
    vfloat artanh = s * (1 + s2 * (1.0f / 3 + s2 * (1.0f / 5 + s2 * (1.0f / 7))));
    return -0.752574989f * exponent - 2.171472410f * artanh;
}

void KERNEL(synthesis_compute_magnitudes)(const float *filter_weights, const float *transmission,
                                          const float *spectra, size_t wavelength_count,
                                          float max_magnitude, float *magnitudes)
{
    vfloat flux[VECTORS_PER_TILE] = {};
    for (size_t w = 0; w < wavelength_count; w++)
        add_scaled_row(flux, filter_weights[w] * transmission[w],
                       spectra + w * SYNTHESIS_TILE_SIZE);
    for (int v = 0; v < VECTORS_PER_TILE; v++)
        vfloat_store(magnitudes + v * LANE_COUNT,
                     vfloat_min(convert_to_magnitude(flux[v]), vfloat_splat(max_magnitude)));
}
