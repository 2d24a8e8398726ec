#include "galmap/sed/model_error.h"

#include <math.h>

#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/sed/curve.h"

/* Absorption by intergalactic gas varies between sight lines, Lyman alpha is not modelled, and
 * neither is the emission of dust, which dominates beyond 5 microns. Well below the Lyman limit
 * the error is small again, so that a detection there excludes the redshift. */
static const double wavelengths[] = {750,   900,   1200,  1500,  3000, 7000,
                                     11000, 22000, 33000, 50000, 80000};
static const double errors[] = {0.05, 0.25, 0.12, 0.04, 0, 0, 0.05, 0.08, 0.25, 0.6, 5};

double sed_compute_model_error(double wavelength)
{
    int count = COUNT_OF(wavelengths), i = sed_find_interval(wavelengths, count, wavelength);
    double fraction = log(wavelength / wavelengths[i]) / log(wavelengths[i + 1] / wavelengths[i]);
    return errors[i] + fmin(fmax(fraction, 0), 1) * (errors[i + 1] - errors[i]);
}
