#include "galmap/kernels/sed/interpolation.h"

#include "galmap/kernels/prefetch.h"

#include "simd/elementwise.h"

constexpr int PREFETCH_MODEL_DISTANCE = 32;

/* Interpolates the magnitudes of LANE_COUNT models into band_vectors[band], one model per lane.
 * To preserve precision, subtracts a reference magnitude from each model (its last band at the
 * lower redshift), and returns those references. */
INLINE vfloat load_magnitudes(const struct sed_interpolation *interpolation, const int32_t *models,
                              size_t model_count, vfloat *band_vectors)
{
    size_t band_count = interpolation->band_count;
    float reference_magnitudes[LANE_COUNT];
    for (size_t i = 0; i < LANE_COUNT; i++) {
        size_t offset = i < model_count ? models[i] * band_count : 0;
        size_t prefetch_offset = i + PREFETCH_MODEL_DISTANCE < model_count
                                     ? models[i + PREFETCH_MODEL_DISTANCE] * band_count
                                     : 0;
        float reference = reference_magnitudes[i] =
            interpolation->lower_magnitudes[offset + band_count - 1];
        prefetch_address(interpolation->lower_magnitudes + prefetch_offset + band_count - 1);
        prefetch_address(interpolation->upper_magnitudes + prefetch_offset + band_count - 1);
        for (size_t b = 0; b < band_count; b += LANE_COUNT) {
            prefetch_address(interpolation->lower_magnitudes + prefetch_offset + b);
            prefetch_address(interpolation->upper_magnitudes + prefetch_offset + b);
            vfloat lower = vfloat_load(interpolation->lower_magnitudes + offset + b);
            vfloat difference = vfloat_load(interpolation->upper_magnitudes + offset + b) - lower;
            band_vectors[b + i] =
                vfloat_fma(vfloat_splat(interpolation->fraction), difference, lower - reference);
        }
    }
    for (size_t b = 0; b < band_count; b += LANE_COUNT)
        vfloat_transpose(band_vectors + b);
    return vfloat_load(reference_magnitudes);
}

/* Writes the fluxes of up to LANE_COUNT models, divided by their means, to flux[band], with 0 in
 * inactive lanes. Returns log10 of the means. `flux` needs band_count + LANE_COUNT vectors. */
INLINE vfloat interpolate_vector(const struct sed_interpolation *interpolation,
                                 const int32_t *models, size_t model_count, vfloat *flux)
{
    const vfloat max_magnitude_difference = vfloat_splat(50); /* from the brightest band */
    const vfloat min_relative_flux = vfloat_splat(1e-12f);    /* its square is not subnormal */
    size_t band_count = interpolation->band_count;
    vfloat reference_magnitudes = load_magnitudes(interpolation, models, model_count, flux);
    vfloat min_magnitude = vfloat_splat(INFINITY), sum = {};
    for (size_t b = 0; b < band_count; b++)
        min_magnitude = vfloat_min(flux[b], min_magnitude);
    for (size_t b = 0; b < band_count; b++)
        sum += flux[b] = vfloat_exp2_precise(
            -1.32877124f * vfloat_min(flux[b] - min_magnitude, max_magnitude_difference));
    vfloat inverse_mean = (float)band_count / sum;
    vint is_active = vint_iota() < (int32_t)(model_count < LANE_COUNT ? model_count : LANE_COUNT);
    for (size_t b = 0; b < band_count; b++)
        flux[b] = vfloat_select(is_active, vfloat_max(flux[b] * inverse_mean, min_relative_flux),
                                (vfloat){});
    return 0.4f * ((interpolation->zero_point - reference_magnitudes) - min_magnitude) -
           vfloat_log10(inverse_mean);
}

/* A model's last vector of bands overlaps the next model's first, so the vectors are stored from
 * the last to the first. */
void KERNEL(sed_interpolate_fluxes)(const struct sed_interpolation *shared_interpolation,
                                    const int32_t *models, size_t model_count, float *flux,
                                    float *log_mean_flux)
{
    const struct sed_interpolation interpolation = *shared_interpolation;
    const size_t band_count = interpolation.band_count;
    vfloat band_vectors[band_count + LANE_COUNT];
    for (size_t first = 0; first < model_count;
         first += LANE_COUNT, flux += LANE_COUNT * band_count) {
        vfloat_store(log_mean_flux + first, interpolate_vector(&interpolation, models + first,
                                                               model_count - first, band_vectors));
        for (size_t end = (band_count + LANE_COUNT - 1) / LANE_COUNT * LANE_COUNT; end > 0;
             end -= LANE_COUNT) {
            vfloat block[LANE_COUNT];
            memcpy(block, band_vectors + end - LANE_COUNT, sizeof block);
            vfloat_transpose(block);
#pragma GCC unroll 16
            for (size_t i = 0; i < LANE_COUNT; i++)
                if (first + i < model_count)
                    vfloat_store(flux + i * band_count + end - LANE_COUNT, block[i]);
        }
    }
}

void KERNEL(sed_interpolate_flux_tiles)(const struct sed_interpolation *shared_interpolation,
                                        const int32_t *models, size_t model_count, float *flux,
                                        float *log_mean_flux)
{
    const struct sed_interpolation interpolation = *shared_interpolation;
    const size_t band_count = interpolation.band_count;
    vfloat band_vectors[band_count + LANE_COUNT];
    for (size_t first = 0; first < model_count || first % SED_FLUX_TILE_SIZE; first += LANE_COUNT) {
        size_t remaining_count = first < model_count ? model_count - first : 0;
        vfloat_store(log_mean_flux + first,
                     interpolate_vector(&interpolation, models + model_count - remaining_count,
                                        remaining_count, band_vectors));
        float *tile = flux + first / SED_FLUX_TILE_SIZE * SED_FLUX_TILE_SIZE * band_count +
                      first % SED_FLUX_TILE_SIZE;
        for (size_t b = 0; b < band_count; b++)
            vfloat_store(tile + b * SED_FLUX_TILE_SIZE, band_vectors[b]);
    }
}
