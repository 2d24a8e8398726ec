/* The rest-frame bands of painted magnitudes: Johnson U, B and V, SDSS g, r, i and z, and K. Every
 * library that is built from spectra stores its models' magnitudes in them. */
#pragma once

#include "galmap/sed/filter.h"

constexpr int STANDARD_BAND_COUNT = 8;

/* In order of increasing red end. */
extern const char *const standard_band_names[STANDARD_BAND_COUNT + 1];

/* The AB magnitude of Vega in the band with this index. */
double standard_band_get_vega_magnitude(size_t band);

/* Local. The leading bands that end below `max_wavelength`, in Angstrom. The caller frees them. */
struct filter_set standard_bands_create_filters(double max_wavelength);
