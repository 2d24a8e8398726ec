#include "galmap/sed/standard_bands.h"

#include "galmap/core/memory.h"

const char *const standard_band_names[STANDARD_BAND_COUNT + 1] = {"U", "B", "g", "V",
                                                                  "r", "i", "z", "K"};

/* Each curve is a polygon with these photon responses, at the band's `wavelengths`. */
static const double responses[] = {0, 0.5, 0.9, 1, 0.9, 0.5, 0};
constexpr int POINT_COUNT = COUNT_OF(responses);

static const struct standard_band {
    double wavelengths[POINT_COUNT]; /* Angstrom */
    double vega_magnitude;
} bands[STANDARD_BAND_COUNT] = {
    {{3050, 3250, 3550, 3720, 3810, 3900, 4100}, 0.77},
    {{3720, 3900, 4000, 4150, 4350, 4750, 5350}, -0.11},
    {{3850, 4050, 4520, 5100, 5230, 5330, 5470}, -0.10},
    {{4820, 5050, 5150, 5280, 5450, 5800, 6450}, 0},
    {{5420, 5560, 5850, 6500, 6650, 6780, 6920}, 0.14},
    {{6750, 6925, 7040, 7150, 7400, 8150, 8330}, 0.35},
    {{8000, 8290, 8460, 8650, 8850, 9250, 10400}, 0.51},
    {{19500, 20100, 20700, 22000, 23200, 23700, 24200}, 1.86},
};

double standard_band_get_vega_magnitude(size_t band)
{
    return bands[band].vega_magnitude;
}

struct filter_set standard_bands_create_filters(double max_wavelength)
{
    struct filter_set filters = {0, standard_band_names,
                                 NEW(struct sed_curve, STANDARD_BAND_COUNT)};
    for (const struct standard_band *band = bands;
         band < bands + STANDARD_BAND_COUNT && band->wavelengths[POINT_COUNT - 1] < max_wavelength;
         band++) {
        struct sed_curve *curve = &filters.curves[filters.count++];
        *curve = (struct sed_curve){POINT_COUNT, NEW(double, POINT_COUNT),
                                    NEW(double, POINT_COUNT)};
        memcpy(curve->wavelength, band->wavelengths, sizeof band->wavelengths);
        memcpy(curve->value, responses, sizeof responses);
    }
    return filters;
}
