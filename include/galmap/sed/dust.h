/* Dust laws: k(wavelength), the attenuation in mag per unit E(B-V). Wavelengths are in Angstrom. */
#pragma once

#include "galmap/core/error.h"
#include "galmap/sed/curve.h"

/* Calzetti et al. (2000), extrapolated linearly outside 0.12 to 2.2 microns and clamped at 0. */
double dust_evaluate_calzetti(double wavelength);

/* Cardelli, Clayton & Mathis (1989) with R_V = 3.1, extrapolated linearly below 0.1 microns. */
double dust_evaluate_milky_way(double wavelength);

/* The fits of Pei (1992) for the Large and Small Magellanic Clouds. */
double dust_evaluate_lmc(double wavelength);
double dust_evaluate_smc(double wavelength);

/* The names of the laws above, terminated by nullptr. */
extern const char *const dust_law_names[];

struct dust_law {
    double (*formula)(double wavelength); /* nullptr if the law is tabulated */
    struct sed_curve table;
};

/* Local. `name` is one of dust_law_names, or the path of a file of wavelength and k. Call
 * dust_law_free even after a failure. */
bool dust_load_law(struct dust_law *law, const char *name, struct error *error);

double dust_evaluate_law(const struct dust_law *law, double wavelength);

void dust_law_free(struct dust_law *law);
