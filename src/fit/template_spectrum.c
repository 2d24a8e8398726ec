#include "template_spectrum.h"

#include <math.h>

#include "galmap/som/map_file.h"

/* Writes the models of the template to `models`, and returns their count. */
static size_t list_models(const struct template_index *index, const struct fit_result *result,
                          double redshift, size_t *models)
{
    if (index->has_library_models) {
        *models = template_index_get_template(index, result->slice, result->slot);
        return 1;
    }
    const struct library *library = &index->map->library;
    const double universe_age = cosmology_compute_age(&library->cosmology, redshift);
    size_t count = 0;
    for (size_t m = 0; m < library->models.count; m++)
        if (index->map->model_cells[m] == result->cell && library->models.age[m] <= universe_age)
            models[count++] = m;
    return count;
}

static bool apply_calibration(const struct template_index *index, const struct fit_result *result,
                              double redshift, const float *wavelengths, float *spectrum,
                              struct error *error)
{
    const size_t property_count = index->map->properties.count;
    AUTO_FREE float *centres = NEW(float, som_map_count_cells(index->map) * property_count);
    if (!som_map_read_slice(index->map, result->slice, nullptr, centres, nullptr, error))
        return false;
    const float *centre = centres + result->cell * property_count;
    double terms[CORRECTION_TERM_COUNT];
    correction_compute_terms(centre[SOM_PROPERTY_SSFR], centre[SOM_PROPERTY_EBV], terms);
    for (int bin = 0; bin < SPECTRUM_BIN_COUNT; bin++)
        spectrum[bin] *= (float)exp(
            correction_evaluate(index->correction, terms, wavelengths[bin] / (1 + redshift)));
    return true;
}

bool fit_compute_template_spectrum(const struct template_index *index,
                                   const struct fit_result *result,
                                   float wavelengths[SPECTRUM_BIN_COUNT],
                                   float spectrum[SPECTRUM_BIN_COUNT], struct error *error)
{
    const struct library *library = &index->map->library;
    const double redshift = index->map->cells.redshifts.items[result->slice];
    AUTO_FREE size_t *models = NEW(size_t, library->models.count);
    const size_t model_count = list_models(index, result, redshift, models);
    spectrum_compute_mean(index->context->isa, library, models, model_count, redshift, spectrum);
    for (int bin = 0; bin < SPECTRUM_BIN_COUNT; bin++) {
        wavelengths[bin] = (float)spectrum_compute_wavelength(library, bin + 0.5);
        spectrum[bin] *= result->amplitude;
    }
    return !index->correction || index->has_library_models ||
           apply_calibration(index, result, redshift, wavelengths, spectrum, error);
}
