/* What a library's spectra are computed from. A library stores these, and not the spectra, whose
 * size would grow with the number of models. */
#pragma once

#include "galmap/sed/correction.h"
#include "galmap/sed/curve.h"
#include "galmap/sed/igm.h"
#include "galmap/sed/ssp.h"

/* Owns all of its arrays. Initialise with {}. */
struct spectrum_inputs {
    size_t ssp_count; /* 0 for a table of models, and for a file of format version 1 */
    /* With any nebular lines. A file has only their ages, wavelengths, luminosities and
     * metallicity, and only the root rank keeps the luminosities. */
    struct ssp *ssps;
    double **dust_curves; /* [ssp][dust law][wavelength], mag per unit E(B-V) */
    double birth_cloud_ratio;
    struct template_correction *correction; /* may be nullptr */
    enum igm_model igm;
    size_t filter_count;
    struct sed_curve *filters; /* of the library's bands */
};

/* Local. */
void spectrum_inputs_free(struct spectrum_inputs *inputs);
