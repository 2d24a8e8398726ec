#include "rest_spectra.h"

#include <math.h>

#include "galmap/core/memory.h"
#include "galmap/sed/library.h"

/* Stars leave their birth clouds at this age, in years (Charlot & Fall 2000). */
constexpr double BIRTH_CLOUD_LIFETIME = 1e7;

/* Multiplies spectra[wavelength][SYNTHESIS_TILE_SIZE] by the correction's sSFR term. */
static void apply_ssfr_correction(const struct template_correction *correction,
                                  const struct ssp *ssp, const struct history_tile *histories,
                                  float *spectra)
{
    const double unit_terms[CORRECTION_TERM_COUNT] = {[CORRECTION_TERM_SSFR] = 1};
    float ssfr_terms[SYNTHESIS_TILE_SIZE];
    for (size_t t = 0; t < histories->count; t++) {
        double terms[CORRECTION_TERM_COUNT];
        correction_compute_terms(histories->log_ssfr[t], 0, terms);
        ssfr_terms[t] = (float)terms[CORRECTION_TERM_SSFR];
    }
    for (int w = 0; w < ssp->wavelength_count; w++, spectra += SYNTHESIS_TILE_SIZE) {
        float slope = (float)correction_evaluate(correction, unit_terms, ssp->wavelength[w]);
        for (size_t t = 0; t < histories->count; t++)
            spectra[t] *= expf(slope * ssfr_terms[t]);
    }
}

struct tile_spectra tile_spectra_compute(enum isa isa, const struct ssp *ssp,
                                         const struct history_tile *histories,
                                         bool has_birth_clouds,
                                         const struct template_correction *correction)
{
    size_t young_count = 0, age_count = ssp->age_count, wavelength_count = ssp->wavelength_count;
    AUTO_FREE float *fractions = NEW_ZEROED(float, age_count * SYNTHESIS_TILE_SIZE);
    for (size_t t = 0; t < histories->count; t++)
        for (size_t a = 0; a < age_count; a++) {
            /* Fractions below 1e-20 are negligible, and would give slow subnormal products. */
            double fraction = histories->mass_fractions[t * age_count + a];
            fractions[a * SYNTHESIS_TILE_SIZE + t] = fraction > 1e-20 ? (float)fraction : 0;
        }
    while (has_birth_clouds && young_count < age_count &&
           ssp->age[young_count] < BIRTH_CLOUD_LIFETIME)
        young_count++;
    const size_t age_bounds[] = {0, young_count, age_count};
    float *spectra[2] = {};
    for (int part = young_count > 0 ? 0 : 1; part < 2; part++) {
        size_t first = age_bounds[part];
        spectra[part] = NEW(float, wavelength_count * SYNTHESIS_TILE_SIZE);
        KERNEL_CALL(isa, synthesis_mix_spectra)(
            ssp->luminosity + first * wavelength_count, age_bounds[part + 1] - first,
            wavelength_count, fractions + first * SYNTHESIS_TILE_SIZE, spectra[part]);
        if (correction)
            apply_ssfr_correction(correction, ssp, histories, spectra[part]);
    }
    return (struct tile_spectra){spectra[0], spectra[1]};
}

const float *tile_spectra_combine(const struct tile_spectra *spectra, const struct ssp *ssp,
                                  const float *cloud_transmission, float *restrict buffer)
{
    if (!spectra->embedded)
        return spectra->exposed;
    for (size_t w = 0; w < (size_t)ssp->wavelength_count; w++)
        for (size_t i = w * SYNTHESIS_TILE_SIZE; i < (w + 1) * SYNTHESIS_TILE_SIZE; i++)
            buffer[i] = spectra->exposed[i] + cloud_transmission[w] * spectra->embedded[i];
    return buffer;
}

void tile_spectra_free(struct tile_spectra *spectra)
{
    free(spectra->embedded);
    free(spectra->exposed);
}

void screen_compute_transmission(const struct ssp *ssp, const double *dust_curve, double ebv,
                                 double ebv_factor, const struct template_correction *correction,
                                 float *transmission)
{
    double terms[CORRECTION_TERM_COUNT];
    correction_compute_terms(0, ebv, terms);
    terms[CORRECTION_TERM_SSFR] = 0;
    for (int w = 0; w < ssp->wavelength_count; w++) {
        double attenuation = fmin(ebv_factor * dust_curve[w] * ebv, LIBRARY_MAX_ABSOLUTE_MAGNITUDE);
        transmission[w] = (float)exp10(-0.4 * attenuation);
        if (correction)
            transmission[w] *=
                (float)exp(correction_evaluate(correction, terms, ssp->wavelength[w]));
    }
}
