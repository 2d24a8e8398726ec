#include "cell_correction.h"

#include <math.h>

void fit_correct_cells(const struct template_index *index, size_t slice,
                       const struct fit_templates *cells)
{
    const struct som_map *map = index->map;
    size_t band_count = index->bands.count;
    float curves[LIBRARY_MAX_BANDS][CORRECTION_TERM_COUNT] = {};
    for (size_t b = 0; b < band_count; b++) {
        double wavelength = map->library.bands.wavelength[index->bands.map_bands[b]] /
                            (1 + map->cells.redshifts.items[slice]);
        for (int t = 0; t < CORRECTION_TERM_COUNT && !isnan(wavelength); t++) {
            double terms[CORRECTION_TERM_COUNT] = {};
            terms[t] = 1;
            curves[b][t] = (float)correction_evaluate(index->correction, terms, wavelength);
        }
    }
    for (size_t i = 0; i < cells->count; i++) {
        const float *centre = cells->centre + i * cells->property_count;
        double terms[CORRECTION_TERM_COUNT];
        correction_compute_terms(centre[SOM_PROPERTY_SSFR], centre[SOM_PROPERTY_EBV], terms);
        for (size_t b = 0; b < band_count; b++) {
            float log_factor = 0;
            for (int t = 0; t < CORRECTION_TERM_COUNT; t++)
                log_factor += (float)terms[t] * curves[b][t];
            cells->flux[i * band_count + b] *= expf(log_factor);
        }
    }
}
