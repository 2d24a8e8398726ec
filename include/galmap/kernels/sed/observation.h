/* Synthetic photometry: a library model for each painted galaxy, and a model's noisy fluxes. The
 * results are the same bits for every instruction set and on a GPU. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/kernels/gpu.h"
#include "galmap/kernels/isa.h"

/* Tables that are uniform in redshift have this many intervals, and SED_NODE_COUNT entries. */
constexpr int SED_REDSHIFT_STEP_COUNT = 4096;
constexpr int SED_NODE_COUNT = SED_REDSHIFT_STEP_COUNT + 2;

struct sed_redshift_node {
    float distance_per_redshift; /* comoving distance / z, in units of 10 pc */
    int32_t interval;            /* the library's interval that contains the node */
};

/* From one redshift slice of the library to the next. */
struct sed_slice_interval {
    float min_redshift, max_redshift; /* the last interval's maximum is infinite */
    float inverse_width;
    float distance_modulus, distance_modulus_change;
};

/* Computes fluxes from models. */
struct sed_observer {
    const float *magnitudes; /* [slice][model][band], as in a library */
    size_t slice_stride;     /* 0 if there is one slice */
    int band_count;
    const struct sed_slice_interval *intervals;
    const struct sed_redshift_node *nodes;
    float steps_per_redshift;
    const float *sky_errors; /* [band], uJy; 0 for no sky noise */
    float calibration_error; /* as a fraction of the flux */
    float missing_probability;
    uint64_t seed;
};

/* The error, in uJy, that is written for a flux without noise. A fit ignores errors of 0. */
constexpr float SED_NOISELESS_ERROR = 1e-7f;

/* Each array has one value for each row. */
struct sed_source_columns {
    const int64_t *random_key;
    const float *redshift, *cosmological_redshift;
    const int32_t *model;
    const float *log_formed_mass;
};

/* Writes band b's flux to fluxes[2 * b * stride + row], and its error `stride` values later. */
KERNEL_DECLARE(void, sed_observe_sources,
               (const struct sed_observer *observer, const struct sed_source_columns *sources,
                size_t row_count, float *fluxes, size_t stride));

constexpr int SED_PAINTED_BAND_COUNT = 8;

/* A galaxy and a dust-free model are compared by the squared distance between these features. */
enum {
    SED_FEATURE_SSFR,
    SED_FEATURE_METALLICITY,
    SED_FEATURE_MASS_TO_LIGHT,
    SED_FEATURE_COLOUR, /* of each painted band, relative to their weighted mean magnitude */
    SED_FEATURE_COUNT = SED_FEATURE_COLOUR + SED_PAINTED_BAND_COUNT,
};

constexpr int SED_CANDIDATE_COUNT = 16;

/* The histories that are nearest to the centre of one cell of feature space. */
struct sed_candidates {
    float features[SED_FEATURE_COUNT][SED_CANDIDATE_COUNT];
    float penalties[SED_CANDIDATE_COUNT]; /* added to the distance; not negative */
    int32_t histories[SED_CANDIDATE_COUNT];
};

/* A star formation history at one metallicity. Its models differ only in their dust. */
struct sed_history {
    float log_age;
    float log_stellar_mass, log_sfr; /* per Msun formed */
    float mean_magnitude;            /* without dust, per Msun of stellar mass */
    float dust_term;                 /* the sSFR's term in log10 E(B-V) */
    int32_t first_model;
};

struct sed_axis {
    float min, bins_per_unit;
    int bin_count;
};

/* The table of dust screens is uniform in log10 E(B-V). */
constexpr int SED_DUST_BIN_COUNT = 2048;
constexpr float SED_DUST_MIN_LOG_EBV = -4;
constexpr float SED_DUST_BINS_PER_DEX = 400;

/* Selects the model of a painted galaxy. */
struct sed_matcher {
    /* The weights have a sum of 1, or are all 0 if no magnitudes are painted. */
    float band_weights[SED_PAINTED_BAND_COUNT];
    float colour_scales[SED_PAINTED_BAND_COUNT];    /* 1 / tolerance; 0 for an absent band */
    float min_metallicity, max_metallicity;         /* of the library; positive */
    float photometric_direction[SED_FEATURE_COUNT]; /* a unit vector */

    /* Cells are indexed [age class][metallicity][sSFR][photometric]. The last two axes have a
     * further bin, with index 0, for galaxies without those features. */
    struct sed_axis metallicity_axis, ssfr_axis, photometric_axis;
    int cells_per_age_class;
    const struct sed_candidates *cells;
    const int32_t *age_classes; /* [node]: the histories that are younger than the Universe */
    float steps_per_redshift;

    const struct sed_history *histories;
    const float *model_ebv;      /* [model] */
    const int32_t *dust_screens; /* [dust bin]: added to a history's first model */
    float dust_mass_slope, dust_scatter;
    uint64_t seed;
};

struct sed_galaxy_columns {
    const int64_t *random_key;
    const float *redshift, *cosmological_redshift;
    const float *stellar_mass;                       /* positive and finite */
    const float *sfr, *metallicity;                  /* NaN if unknown */
    const float *magnitudes[SED_PAINTED_BAND_COUNT]; /* nullptr for an absent band */
};

struct sed_survey_columns {
    float *redshift;
    float *fluxes; /* as for sed_observe_sources */
    size_t stride;
    int32_t *model;
    float *log_stellar_mass, *log_sfr, *log_age, *ebv;
};

/* Sums over the galaxies with painted magnitudes, in units of 1 / SED_STATISTIC_SCALE. */
enum {
    SED_STATISTIC_COUNT_WITH_MAGNITUDES, /* in units of 1 */
    SED_STATISTIC_COLOUR_CHI2,
    SED_STATISTIC_MASS_OFFSET, /* log10 of the model's stellar mass over the painted one */
    SED_STATISTIC_SQUARED_MASS_OFFSET,
    SED_STATISTIC_COUNT,
};
constexpr float SED_STATISTIC_SCALE = 0x1p14f;

/* Selects each galaxy's model and observes it. Adds to statistics[SED_STATISTIC_COUNT]. */
KERNEL_DECLARE(void, sed_observe_galaxies,
               (const struct sed_matcher *matcher, const struct sed_observer *observer,
                const struct sed_galaxy_columns *galaxies, size_t row_count,
                const struct sed_survey_columns *survey, int64_t *statistics));

/* The same on a GPU. The structs are in host memory, and point to device memory. */
GPU_LAUNCHER int sed_launch_observation(const struct sed_matcher *matcher,
                                        const struct sed_observer *observer,
                                        const struct sed_galaxy_columns *galaxies, size_t row_count,
                                        const struct sed_survey_columns *survey,
                                        int64_t *statistics, void *stream);
