/* Filter curves, and their integrals over spectra. All functions are local. */
#pragma once

#include "galmap/core/params.h"
#include "galmap/sed/curve.h"
#include "galmap/sed/igm.h"
#include "galmap/sed/library.h"

enum filter_unit {
    FILTER_UNIT_ANGSTROM,
    FILTER_UNIT_NANOMETRE,
    FILTER_UNIT_MICRON,
};

/* One entry of `filters`. */
struct filter_options {
    const char *path;
    int64_t number; /* in an EAZY file, from 1; 0 for a table */
    enum filter_unit unit;
    bool is_energy_response;
    int64_t column; /* of the response, from 1; 0 for the second */
    bool ignores_file_units;
};

extern const struct param_block filter_block;

/* Photon-counting responses against wavelength in Angstrom, with at most one zero at each end. */
struct filter_set {
    size_t count;
    const char *const *names; /* borrowed */
    struct sed_curve *curves;
};

/* `list` holds named blocks of filter_block, parsed by `settings` unless that is nullptr. Call
 * filter_set_free even after a failure. */
bool filter_set_read_files(const struct settings *settings, struct filter_set *filters,
                           const struct block_list *list, struct error *error);

/* Each band's name, pivot wavelength and Galactic extinction. The caller frees the result. */
struct library_bands filter_set_compute_bands(const struct filter_set *filters);

void filter_set_free(struct filter_set *filters);

/* A spectrum's mean f_nu in a filter is the sum over i < count of
 * values[i] * spectrum[first_index + i]. */
struct filter_weights {
    int first_index, count;
    float *values;
};

/* For spectra in Lsun per Angstrom at redshift z that are linear between the rest-frame
 * `wavelengths`, and 0 below them. The last wavelength must reach the filter's red end. The flux
 * unit is AB magnitude 0 at a luminosity distance of 10 pc. The caller frees `values`. */
struct filter_weights filter_compute_weights(const struct sed_curve *filter,
                                             const double *wavelengths, int wavelength_count,
                                             double z, const struct igm_table *igm);
