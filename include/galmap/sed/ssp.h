/* A simple stellar population (SSP): the spectra of one solar mass of coeval stars, by age. */
#pragma once

#include <stddef.h>

#include "galmap/core/error.h"

constexpr double SSP_SOLAR_LUMINOSITY = 3.826e33; /* erg/s; the value that GALAXEV uses */

/* In a file's description, this word identifies a population written by `mock`. */
#define SSP_SYNTHETIC_KEYWORD "SYNTHETIC"

/* In a GALAXEV file, series of one value per age follow the spectra. They are numbered from 1. */
constexpr int SSP_MASS_SERIES = 2;
constexpr int SSP_REMNANT_SERIES = 10;
constexpr int SSP_SERIES_COUNT_2003 = 12;

struct ssp {
    int age_count, wavelength_count;
    double *age;                 /* years, ascending from 0 */
    double *wavelength;          /* Angstrom, ascending */
    float *luminosity;           /* Lsun per Angstrom, [age][wavelength] */
    double *mass;                /* Msun, [age] */
    double *remnant_mass;        /* Msun, [age] */
    bool mass_excludes_remnants; /* true for the 2016 release, false for that of 2003 */
    double metallicity;
    char imf[80];
    bool is_synthetic;
    bool is_bc03; /* has the stellar tracks of Bruzual & Charlot (2003) */
};

/* Parses a GALAXEV .ised, with record markers of 4 or 8 bytes, or an .ised_ASCII. `path` is used in
 * error messages only. Call ssp_free even after a failure. */
bool ssp_parse_bytes(struct ssp *ssp, const char *path, const char *bytes, size_t size,
                     struct error *error);

/* Local. As ssp_parse_bytes, from a file that may be gzipped. */
bool ssp_read_file(struct ssp *ssp, const char *path, struct error *error);

void ssp_free(struct ssp *ssp);
