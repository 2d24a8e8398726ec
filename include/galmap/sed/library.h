/* Model photometry: the magnitudes of every model at every redshift, per solar mass formed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/core/arrays.h"
#include "galmap/cosmology/cosmology.h"
#include "galmap/sed/spectrum_inputs.h"

constexpr int LIBRARY_MAX_BANDS = 256;
constexpr int LIBRARY_MAX_MODELS = 20000000;
constexpr int LIBRARY_MAX_REDSHIFT = 30;
constexpr double LIBRARY_MAX_MAGNITUDE_COUNT = 5e10;
/* Magnitudes are clamped to this value plus the distance modulus, so all are finite. */
constexpr int LIBRARY_MAX_ABSOLUTE_MAGNITUDE = 50;
/* The AB magnitude of 1 uJy. */
constexpr double LIBRARY_MICROJANSKY_ZERO_POINT = 23.9;

/* Both arrays hold NaN if the library came from a table of models without filter curves. */
struct library_bands {
    struct string_list names;
    double *wavelength; /* pivot wavelength, Angstrom */
    double *milky_way;  /* Galactic extinction per unit E(B-V), mag */
};

/* One value per model in each array. The models need not form a regular grid. */
struct library_models {
    size_t count;
    double *tau; /* years; infinite for a constant rate, NaN for a table of models */
    double *age; /* years, positive; may exceed the age of the Universe */
    double *ebv;
    double *metallicity;
    double *stellar_mass; /* surviving mass per Msun formed; positive */
    double *sfr;          /* per year, per Msun formed; may be 0 */
    double *weight;       /* prior probability, of order 1; nullptr if all are equally probable */
    int32_t *sfh;         /* index into the library's `sfh_names` */
    int32_t *dust;        /* index into the library's `dust_names` */
};

enum point_source_kind {
    POINT_SOURCE_STAR,
    POINT_SOURCE_QUASAR,
    POINT_SOURCE_KIND_COUNT,
};

struct point_source_templates {
    size_t count; /* may be 0 */
    float *flux;  /* [template][band], with a mean of 1 over the bands */
};

/* Owns all of its arrays and strings. */
struct library {
    struct double_array redshifts; /* ascending, >= 0 */
    struct library_bands bands;
    struct library_models models;
    /* Apparent AB, [redshift][model][band]. Minus the distance modulus, it is smooth in redshift.
     */
    float *magnitude;
    struct library_bands rest_bands; /* may be empty */
    float *rest_magnitude;           /* absolute AB, dust included, [model][rest band] */
    /* Likewise, for leading bands of standard_bands.h. A table of models or an old file has none.
     */
    struct library_bands standard_bands;
    float *standard_magnitude;
    struct point_source_templates point_sources[POINT_SOURCE_KIND_COUNT];
    struct spectrum_inputs spectrum_inputs;

    struct cosmology cosmology;
    struct string_list sfh_names, dust_names;
    char *imf, *mass_convention;
    bool is_synthetic; /* built from mock spectra */
    bool is_corrected; /* the magnitudes include a template correction */
    /* If not nullptr, `magnitude` is read-only memory that the node's ranks share. */
    struct comm *comm;
};

/* Whether the models represent a population of galaxies, as those of `preset: default` do. */
static inline bool library_has_weights(const struct library *library)
{
    return library->models.weight != nullptr;
}

static inline double library_get_weight(const struct library *library, size_t model)
{
    return library->models.weight ? library->models.weight[model] : 1;
}

/* Collective if library->comm is set, else local. */
void library_free(struct library *library);

/* Local. Allocates the arrays except `weight`, uninitialised. Their library frees them. */
struct library_models library_models_new(size_t model_count);

/* Local. Copies the names into one allocation with the list: free `items` alone. */
struct string_list library_copy_names(const char *const *names, size_t name_count);

/* Local. Copies the names, and sets the other arrays to NaN. */
struct library_bands library_bands_new(const char *const *names, size_t band_count);
void library_bands_free(struct library_bands *bands);
