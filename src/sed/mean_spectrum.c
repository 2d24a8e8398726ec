#include "galmap/sed/mean_spectrum.h"

#include <math.h>

#include "galmap/core/range.h"
#include "galmap/core/selection.h"
#include "galmap/sed/filter.h"
#include "galmap/sed/star_formation.h"
#include "rest_spectra.h"

/* The weighted sum of the rest-frame spectra of one SSP's models. */
struct spectrum_sum {
    enum isa isa;
    const struct library *library;
    const struct ssp *ssp;
    const double *dust_curves;
    struct filter_weights *bands;
    double *luminosity; /* [wavelength] */
};

static struct value_range find_wavelength_range(const struct spectrum_inputs *inputs)
{
    struct value_range range = {INFINITY, 0};
    for (const struct sed_curve *filter = inputs->filters;
         filter < inputs->filters + inputs->filter_count; filter++) {
        range.min = MIN(range.min, filter->wavelength[0]);
        range.max = MAX(range.max, filter->wavelength[filter->point_count - 1]);
    }
    return range;
}

double spectrum_compute_wavelength(const struct library *library, double position)
{
    const struct value_range range = find_wavelength_range(&library->spectrum_inputs);
    return MIN(range.min * pow(range.max / range.min, position / SPECTRUM_BIN_COUNT), range.max);
}

static double integrate_spectrum(const struct filter_weights *weights, const double *luminosity)
{
    double flux = 0;
    for (int i = 0; i < weights->count; i++)
        flux += weights->values[i] * luminosity[weights->first_index + i];
    return flux;
}

/* Adds the model whose history is element `tile_index` of `spectra`. */
static void add_model(const struct spectrum_sum *sum, size_t model,
                      const struct tile_spectra *spectra, size_t tile_index, float *tile_buffer)
{
    const struct spectrum_inputs *inputs = &sum->library->spectrum_inputs;
    const size_t wavelength_count = sum->ssp->wavelength_count;
    const double *dust_curve =
        sum->dust_curves + sum->library->models.dust[model] * wavelength_count;
    const double ebv = sum->library->models.ebv[model];
    AUTO_FREE float *transmission = NEW(float, wavelength_count);
    screen_compute_transmission(sum->ssp, dust_curve, ebv, inputs->birth_cloud_ratio, nullptr,
                                transmission);
    const float *combined = tile_spectra_combine(spectra, sum->ssp, transmission, tile_buffer);
    screen_compute_transmission(sum->ssp, dust_curve, ebv, 1, inputs->correction, transmission);
    AUTO_FREE double *luminosity = NEW(double, wavelength_count);
    for (size_t w = 0; w < wavelength_count; w++)
        luminosity[w] = (double)transmission[w] * combined[w * SYNTHESIS_TILE_SIZE + tile_index];

    double mean_flux = 0;
    for (size_t band = 0; band < inputs->filter_count; band++)
        mean_flux +=
            integrate_spectrum(&sum->bands[band], luminosity) / (double)inputs->filter_count;
    const double scale = mean_flux > 0 ? library_get_weight(sum->library, model) / mean_flux : 0;
    for (size_t w = 0; w < wavelength_count; w++)
        sum->luminosity[w] += scale * luminosity[w];
}

static void add_tile(const struct spectrum_sum *sum, const size_t *models, size_t model_count)
{
    const struct library_models *properties = &sum->library->models;
    const struct spectrum_inputs *inputs = &sum->library->spectrum_inputs;
    const struct ssp *ssp = sum->ssp;
    AUTO_FREE double *fractions = NEW(double, model_count * ssp->age_count);
    struct history_tile histories = {model_count, fractions};
    for (size_t t = 0; t < model_count; t++) {
        const size_t m = models[t];
        const struct sfh history = {properties->sfh[m], properties->tau[m], properties->age[m]};
        sfh_compute_mass_fractions(&history, ssp->age, ssp->age_count,
                                   fractions + t * ssp->age_count);
        histories.log_ssfr[t] = log10(properties->sfr[m] / properties->stellar_mass[m]);
    }
    AUTO_CLEANUP(tile_spectra_free)
    struct tile_spectra spectra = tile_spectra_compute(
        sum->isa, ssp, &histories, inputs->birth_cloud_ratio > 0, inputs->correction);
    AUTO_FREE float *buffer = NEW(float, (size_t)ssp->wavelength_count * SYNTHESIS_TILE_SIZE);
    for (size_t t = 0; t < model_count; t++)
        add_model(sum, models[t], &spectra, t, buffer);
}

/* Each bin is observed as a top-hat filter, which conserves the flux of emission lines. */
static void add_to_bins(const struct spectrum_sum *sum, double redshift,
                        const struct igm_table *igm, float *spectrum)
{
    const struct ssp *ssp = sum->ssp;
    double edges[2] = {0, spectrum_compute_wavelength(sum->library, 0)};
    const struct sed_curve top_hat = {2, edges, (double[]){1, 1}};
    for (int bin = 0; bin < SPECTRUM_BIN_COUNT; bin++) {
        edges[0] = edges[1];
        edges[1] = spectrum_compute_wavelength(sum->library, bin + 1);
        const struct filter_weights weights =
            filter_compute_weights(&top_hat, ssp->wavelength, ssp->wavelength_count, redshift, igm);
        spectrum[bin] += (float)integrate_spectrum(&weights, sum->luminosity);
        free(weights.values);
    }
}

/* Adds `models`, which are all of the SSP `ssp_index`, to `spectrum`. */
static void add_ssp_models(enum isa isa, const struct library *library, size_t ssp_index,
                           const size_t *models, size_t model_count, double redshift,
                           const struct igm_table *igm, float *spectrum)
{
    const struct spectrum_inputs *inputs = &library->spectrum_inputs;
    const struct ssp *ssp = &inputs->ssps[ssp_index];
    AUTO_FREE struct filter_weights *bands = NEW(struct filter_weights, inputs->filter_count);
    for (size_t band = 0; band < inputs->filter_count; band++)
        bands[band] = filter_compute_weights(&inputs->filters[band], ssp->wavelength,
                                             ssp->wavelength_count, redshift, igm);
    AUTO_FREE double *luminosity = NEW_ZEROED(double, ssp->wavelength_count);
    const struct spectrum_sum sum = {isa,   library,   ssp, inputs->dust_curves[ssp_index],
                                     bands, luminosity};
    for (size_t first = 0; first < model_count; first += SYNTHESIS_TILE_SIZE)
        add_tile(&sum, models + first, MIN((size_t)SYNTHESIS_TILE_SIZE, model_count - first));
    add_to_bins(&sum, redshift, igm, spectrum);
    for (size_t band = 0; band < inputs->filter_count; band++)
        free(bands[band].values);
}

void spectrum_compute_mean(enum isa isa, const struct library *library, const size_t *models,
                           size_t model_count, double redshift, float spectrum[SPECTRUM_BIN_COUNT])
{
    const struct spectrum_inputs *inputs = &library->spectrum_inputs;
    struct igm_table igm;
    igm_tabulate_transmission(&igm, inputs->igm, redshift);
    memset(spectrum, 0, SPECTRUM_BIN_COUNT * sizeof *spectrum);
    AUTO_FREE size_t *ssp_models = NEW(size_t, model_count);
    size_t added_count = 0;
    for (size_t s = 0; s < inputs->ssp_count; s++) {
        size_t count = 0;
        for (size_t i = 0; i < model_count; i++)
            if (library->models.metallicity[models[i]] == inputs->ssps[s].metallicity)
                ssp_models[count++] = models[i];
        if (count > 0)
            add_ssp_models(isa, library, s, ssp_models, count, redshift, &igm, spectrum);
        added_count += count;
    }
    double total_weight = 0;
    for (size_t i = 0; i < model_count; i++)
        total_weight += library_get_weight(library, models[i]);
    for (int bin = 0; bin < SPECTRUM_BIN_COUNT; bin++)
        spectrum[bin] = added_count == model_count ? (float)(spectrum[bin] / total_weight) : NAN;
}
