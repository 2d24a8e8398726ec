/* The per-row arithmetic of kernels/sed/observation.h, for the CPU and the GPU. It uses only IEEE
 * operations, none of them fused. */
#pragma once

#include "galmap/kernels/random.h"
#include "galmap/kernels/sed/galaxy_features.h"
#include "simd/elementwise.h"

enum {
    RANDOM_NOISE = RANDOM_MOCK_PHOTOMETRY + 1,
    RANDOM_MISSING_BAND,
    RANDOM_DUST,
};

/* One draw of random bits serves this many bands. */
constexpr int BANDS_PER_DRAW = 4;

/* log10 of the flux in uJy at an AB magnitude of 0. */
constexpr float LOG_FLUX_ZERO_POINT = 9.56f;

/* Larger absolute values of a painted magnitude are markers of missing values, such as 99. */
constexpr float MAX_PAINTED_MAGNITUDE = 40;

struct normal_pair {
    float first, second;
};

/* Two independent standard normal deviates, by Box and Muller's method. */
INLINE struct normal_pair draw_normal_pair(uint32_t radius_word, uint32_t angle_word)
{
    const float uniform = ((float)(int32_t)(radius_word >> 1) + 0.5f) * 0x1p-31f;
    const float radius = sqrtf(fabsf(4.60517019f * portable_log10f(uniform)));
    const float x = 3.14159265f * (random_get_uniform(angle_word) - 0.5f), x2 = x * x;
    const float sine_tail = -1.f / 5040 + x2 * (1.f / 362880 - x2 * (1.f / 39916800));
    const float sine = x * (1 + x2 * (-1.f / 6 + x2 * (1.f / 120 + x2 * sine_tail)));
    const float cosine_tail = -1.f / 720 + x2 * (1.f / 40320 - x2 * (1.f / 3628800));
    const float cosine = 1 + x2 * (-0.5f + x2 * (1.f / 24 + x2 * cosine_tail));
    const struct normal_pair pair = {radius * (1 - 2 * sine * sine), radius * (2 * sine * cosine)};
    return pair;
}

/* Sets deviates[i * stride] for the BANDS_PER_DRAW bands from `first_band` on. */
INLINE void draw_noise(uint64_t seed, int64_t key, int first_band, float *deviates, size_t stride)
{
    const struct random_bits bits = random_generate_bits(seed, RANDOM_NOISE, key, first_band);
    const struct normal_pair low = draw_normal_pair(bits.word[0], bits.word[1]);
    const struct normal_pair high = draw_normal_pair(bits.word[2], bits.word[3]);
    deviates[0] = low.first;
    deviates[stride] = low.second;
    deviates[2 * stride] = high.first;
    deviates[3 * stride] = high.second;
}

INLINE bool is_band_missing(uint64_t seed, float missing_probability, int64_t key, int band)
{
    return random_get_uniform(random_generate_bits(seed, RANDOM_MISSING_BAND, key, band).word[0]) <
           missing_probability;
}

struct measurement {
    float flux, error;
};

INLINE struct measurement measure_flux(float log_flux, float sky_error, float calibration_error,
                                       float deviate)
{
    const float flux = portable_exp10f(log_flux), scaled_flux = calibration_error * flux;
    /* The square of a flux at 10 pc may overflow. */
    const float larger = sky_error > scaled_flux ? sky_error : scaled_flux;
    const float ratio = (sky_error > scaled_flux ? scaled_flux : sky_error) / (larger + FLT_MIN);
    const float error = calibration_error > 0 ? larger * sqrtf(1 + ratio * ratio) : sky_error;
    const struct measurement measurement = {flux + error * deviate,
                                            error > 0 ? error : SED_NOISELESS_ERROR};
    return measurement;
}

/* A model at one redshift. */
struct redshifted_model {
    const float *magnitudes; /* [band], at the lower slice */
    float fraction;          /* of the way to the next slice */
    float distance_modulus;  /* that the interpolated magnitudes include */
    float distance;          /* comoving, in units of 10 pc */
};

INLINE struct redshifted_model redshift_model(const struct sed_observer *observer, int32_t model,
                                              float redshift, float cosmological_redshift)
{
    int32_t index =
        observer->nodes[(int)((redshift > 0 ? redshift : 0) * observer->steps_per_redshift)]
            .interval;
    while (redshift > observer->intervals[index].max_redshift)
        index++;
    const struct sed_slice_interval *interval = &observer->intervals[index];
    /* Beyond the library's ends, the extrapolation stops after one interval. */
    const float fraction =
        sed_clamp_value((redshift - interval->min_redshift) * interval->inverse_width, -1, 2);

    const float position = cosmological_redshift * observer->steps_per_redshift;
    const struct sed_redshift_node *node = &observer->nodes[(int)position];
    const float change = node[1].distance_per_redshift - node[0].distance_per_redshift;
    const struct redshifted_model result = {
        observer->magnitudes + index * observer->slice_stride +
            (size_t)model * observer->band_count,
        fraction, interval->distance_modulus + fraction * interval->distance_modulus_change,
        cosmological_redshift *
            (node[0].distance_per_redshift + (position - (float)(int)position) * change)};
    return result;
}

INLINE float interpolate_magnitude(const float *magnitudes, size_t slice_stride, float fraction)
{
    return magnitudes[0] + fraction * (magnitudes[slice_stride] - magnitudes[0]);
}

/* log10 of the flux in uJy for an interpolated magnitude of 0. A peculiar velocity changes the
 * luminosity distance, which is (1 + z)^2 times the angular diameter distance, but not the latter.
 * It is at least 10 pc, so that a redshift of 0 gives absolute magnitudes. */
INLINE float compute_log_flux_scale(float distance, float distance_modulus, float redshift,
                                    float cosmological_redshift, float log_formed_mass)
{
    const float luminosity_distance =
        distance * (1 + redshift) * (1 + redshift) / (1 + cosmological_redshift);
    return LOG_FLUX_ZERO_POINT + log_formed_mass + 0.4f * distance_modulus -
           2 * portable_log10f(luminosity_distance > 1 ? luminosity_distance : 1);
}

INLINE float compute_log_flux(float log_flux_scale, float magnitude)
{
    return log_flux_scale - 0.4f * magnitude;
}

/* What the search needs of a painted galaxy besides its features. */
struct galaxy_summary {
    int32_t cell, node;
    float ssfr_weight, photometric_weight; /* 1, or 0 if those features are unknown */
    float log_stellar_mass, mean_magnitude;
    float dust_term; /* the mass's term in log10 E(B-V), and the scatter */
};

INLINE int32_t find_bin(struct sed_axis axis, float value)
{
    return (int32_t)sed_clamp_value((value - axis.min) * axis.bins_per_unit, 0,
                                    (float)(axis.bin_count - 1));
}

/* Reads painted_magnitudes[band * stride], which are 0 for an absent band. Also sets
 * features[feature * stride]. */
INLINE struct galaxy_summary summarise_galaxy(const struct sed_matcher *matcher,
                                              const struct sed_galaxy_columns *galaxies, size_t row,
                                              const float *painted_magnitudes, float *features,
                                              size_t stride)
{
    float magnitudes[SED_PAINTED_BAND_COUNT], weight_sum = 0;
    for (int b = 0; b < SED_PAINTED_BAND_COUNT; b++) {
        const float magnitude = painted_magnitudes[b * stride];
        const bool is_valid = fabsf(magnitude) < MAX_PAINTED_MAGNITUDE;
        magnitudes[b] = is_valid ? magnitude : 0;
        weight_sum += matcher->band_weights[b] * (is_valid ? 1 : -1e6f);
    }
    /* The sum is about 1, 0 if no band is painted, or negative if one is invalid. */
    const float photometric_weight = sed_clamp_value(2 * weight_sum, 0, 1);

    const float mass = galaxies->stellar_mass[row], sfr = galaxies->sfr[row];
    const float redshift = galaxies->redshift[row];
    const float cosmological_redshift = galaxies->cosmological_redshift[row];
    const float max_redshift = redshift > cosmological_redshift ? redshift : cosmological_redshift;
    /* The substitutes for unknown values are stated in doc/observe.md. */
    const float ssfr = sfr >= 0 ? sfr / mass : 1e-10f * (1 + max_redshift) * (1 + max_redshift);
    const float painted_metallicity = galaxies->metallicity[row];
    const float metallicity =
        painted_metallicity > 0 ? painted_metallicity : 0.025f / (1 + sqrtf(3e9f / mass));
    const float ssfr_weight = sfr >= 0 ? 1 : 1 - photometric_weight;

    const float log_mass = portable_log10f(mass);
    const float mean_magnitude =
        sed_compute_features(matcher, log_mass, ssfr, metallicity, magnitudes, features, stride);
    const int32_t ssfr_bin = find_bin(matcher->ssfr_axis, features[SED_FEATURE_SSFR * stride]);
    const int32_t photometric_bin =
        find_bin(matcher->photometric_axis, sed_project_features(matcher, features, stride));
    int32_t cell = find_bin(matcher->metallicity_axis, features[SED_FEATURE_METALLICITY * stride]);
    cell = cell * (matcher->ssfr_axis.bin_count + 1) + (int32_t)ssfr_weight * (ssfr_bin + 1);
    cell = cell * (matcher->photometric_axis.bin_count + 1) +
           (int32_t)photometric_weight * (photometric_bin + 1);

    const struct random_bits bits =
        random_generate_bits(matcher->seed, RANDOM_DUST, galaxies->random_key[row], 0);
    const struct galaxy_summary summary = {
        cell,
        (int32_t)(max_redshift * matcher->steps_per_redshift),
        ssfr_weight,
        photometric_weight,
        log_mass,
        mean_magnitude,
        matcher->dust_mass_slope * (log_mass - 10) +
            matcher->dust_scatter * draw_normal_pair(bits.word[0], bits.word[1]).first};
    return summary;
}

INLINE const struct sed_candidates *find_candidates(const struct sed_matcher *matcher, int32_t cell,
                                                    int32_t node)
{
    return &matcher->cells[matcher->age_classes[node] * matcher->cells_per_age_class + cell];
}

/* A GPU thread compares its galaxy with one candidate at a time. */
INLINE vfloat load_candidates(const float *values)
{
#ifdef __cplusplus
    return *values;
#else
    return vfloat_load(values);
#endif
}

INLINE vfloat compute_squared_difference(const struct sed_candidates *candidates, int first,
                                         const float *features, size_t stride, int feature)
{
    const vfloat difference =
        load_candidates(&candidates->features[feature][first]) - features[feature * stride];
    return difference * difference;
}

struct candidate_distances {
    vfloat total, colour;
};

/* The squared distances of the candidates from index `first` on. */
INLINE struct candidate_distances compute_distances(const struct sed_candidates *candidates,
                                                    int first, const float *features, size_t stride,
                                                    float ssfr_weight, float photometric_weight)
{
#define SQUARE(feature) compute_squared_difference(candidates, first, features, stride, feature)
    vfloat colour = SQUARE(SED_FEATURE_COLOUR);
    for (int f = SED_FEATURE_COLOUR + 1; f < SED_FEATURE_COUNT; f++)
        colour += SQUARE(f);
    const struct candidate_distances distances = {
        load_candidates(&candidates->penalties[first]) + SQUARE(SED_FEATURE_METALLICITY) +
            ssfr_weight * SQUARE(SED_FEATURE_SSFR) +
            photometric_weight * (SQUARE(SED_FEATURE_MASS_TO_LIGHT) + colour),
        colour};
#undef SQUARE
    return distances;
}

/* The bits of a distance, with the candidate's index in the lowest, are a key for the minimum. */
constexpr uint32_t CANDIDATE_INDEX_MASK = SED_CANDIDATE_COUNT - 1;

struct model_match {
    int32_t model;
    float log_formed_mass;
    float mass_offset; /* log10 of the model's stellar mass over the painted one */
};

/* Scales `history` to the galaxy's light or else to its mass, adds dust and writes the truth. */
INLINE struct model_match apply_history(const struct sed_matcher *matcher,
                                        const struct sed_history *history, float log_stellar_mass,
                                        float mean_magnitude, float photometric_weight,
                                        float dust_term, const struct sed_survey_columns *survey,
                                        size_t row)
{
    const float log_mass = photometric_weight > 0
                               ? 0.4f * (history->mean_magnitude - mean_magnitude)
                               : log_stellar_mass;
    const float position =
        (history->dust_term + dust_term - SED_DUST_MIN_LOG_EBV) * SED_DUST_BINS_PER_DEX;
    const int32_t dust_bin = (int32_t)sed_clamp_value(position, 0, SED_DUST_BIN_COUNT - 1);
    const struct model_match match = {history->first_model + matcher->dust_screens[dust_bin],
                                      log_mass - history->log_stellar_mass,
                                      log_mass - log_stellar_mass};
    survey->model[row] = match.model;
    survey->log_stellar_mass[row] = log_mass;
    survey->log_sfr[row] = match.log_formed_mass + history->log_sfr;
    survey->log_age[row] = history->log_age;
    survey->ebv[row] = matcher->model_ebv[match.model];
    return match;
}

/* Adds one galaxy to sums[SED_STATISTIC_COUNT]. */
INLINE void add_statistics(float photometric_weight, float colour_chi2, float mass_offset,
                           int64_t *sums)
{
    const float scale = photometric_weight * SED_STATISTIC_SCALE;
    sums[SED_STATISTIC_COUNT_WITH_MAGNITUDES] += (int32_t)photometric_weight;
    sums[SED_STATISTIC_COLOUR_CHI2] += (int32_t)(scale * sed_clamp_value(colour_chi2, 0, 1e4f));
    sums[SED_STATISTIC_MASS_OFFSET] += (int32_t)(scale * mass_offset);
    sums[SED_STATISTIC_SQUARED_MASS_OFFSET] += (int32_t)(scale * mass_offset * mass_offset);
}
