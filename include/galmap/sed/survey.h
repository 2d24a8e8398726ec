/* The operator of `observe`: from painted galaxies to their fluxes in a survey. */
#pragma once

#include "galmap/core/batch.h"
#include "galmap/core/context.h"
#include "galmap/core/selection.h"
#include "galmap/sed/observer.h"
#include "galmap/sed/standard_bands.h"

/* log10 E(B-V) = log10(ebv) + mass_slope log10(M / 1e10 Msun) + ssfr_slope log10(sSFR 1e10 yr),
 * plus a normal deviate times `scatter`. */
struct survey_dust {
    double ebv, mass_slope, ssfr_slope, scatter;
    const char *law; /* one of the library's; nullptr for calzetti, or else its first */
};

/* Everything that it points to is borrowed. */
struct survey_config {
    const char *library_path; /* for messages */
    /* Of the painted magnitudes, in the order of standard_band_names. The library has them too. */
    bool has_magnitude[STANDARD_BAND_COUNT], is_vega[STANDARD_BAND_COUNT];
    const struct survey_dust *dust;
    struct survey_noise noise;
    const double *magnitude_limits; /* [band], AB; NaN for no limit */
    uint64_t seed;
};

/* The operator's input columns. The painted magnitudes that are present follow them. */
enum survey_input {
    SURVEY_INPUT_RANDOM_KEY,
    SURVEY_INPUT_REDSHIFT,
    SURVEY_INPUT_COSMOLOGICAL_REDSHIFT,
    SURVEY_INPUT_STELLAR_MASS,
    SURVEY_INPUT_SFR,
    SURVEY_INPUT_METALLICITY,
    SURVEY_INPUT_MAGNITUDES,
};

/* Those columns, named as in a light cone and without rows. The caller frees the table. */
struct table survey_create_input_table(const bool has_magnitude[STANDARD_BAND_COUNT]);

/* Immutable once built. */
struct survey;

/* Local. Borrows the library. The galaxies' observed and cosmological redshifts are within
 * `redshifts`, ends included, and `cosmology` gives their distances. Uploads the tables to
 * context->device, if there is one. Returns nullptr on failure. */
struct survey *survey_new(const struct context *context, const struct survey_config *config,
                          const struct library *library, const struct cosmology *cosmology,
                          struct value_range redshifts, struct error *error);

void survey_free(struct survey *survey);
DEFINE_AUTO_RELEASE(struct survey, survey_free);

/* Its model is a survey. Its one output starts with the columns of survey_create_table, of which
 * it fills all but `id`, and it has SED_STATISTIC_COUNT accumulators. */
extern const struct batch_operator survey_operator;

/* Local and thread-safe, on the CPU. Clears is_selected[row] for each row of `inputs` that would be
 * observed fainter than a magnitude limit, or with that band missing. */
void survey_apply_magnitude_limits(const struct survey *survey, const struct table *inputs,
                                   bool *is_selected);

/* How well the models match the galaxies that have painted magnitudes. */
struct survey_match_statistics {
    int64_t galaxy_count;
    double colour_rms; /* mag, weighted as in the match */
    /* Of log10 of the model's stellar mass over the painted one. */
    double mean_mass_offset, mass_scatter;
};

struct survey_match_statistics survey_compute_match_statistics(const struct survey *survey,
                                                               const int64_t *accumulators);
