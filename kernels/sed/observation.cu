/* One thread selects and observes the model of one galaxy. */
#include "observation_math.h"
#include "simd/launch.cuh"

INLINE model_match match_galaxy(const sed_matcher &matcher, const sed_galaxy_columns &galaxies,
                                const sed_survey_columns &survey, size_t row, int64_t *sums)
{
    float magnitudes[SED_PAINTED_BAND_COUNT], features[SED_FEATURE_COUNT];
    UNROLL
    for (int b = 0; b < SED_PAINTED_BAND_COUNT; b++)
        magnitudes[b] = galaxies.magnitudes[b] ? galaxies.magnitudes[b][row] : 0;
    const galaxy_summary summary =
        summarise_galaxy(&matcher, &galaxies, row, magnitudes, features, 1);
    const sed_candidates *candidates = find_candidates(&matcher, summary.cell, summary.node);
    uint32_t min_key = UINT32_MAX;
    float colour_chi2 = 0;
    UNROLL
    for (int i = 0; i < SED_CANDIDATE_COUNT; i++) {
        const candidate_distances distances = compute_distances(
            candidates, i, features, 1, summary.ssfr_weight, summary.photometric_weight);
        const uint32_t key = (vfloat_to_bits(distances.total) & ~CANDIDATE_INDEX_MASK) | i;
        colour_chi2 = key < min_key ? distances.colour : colour_chi2;
        min_key = key < min_key ? key : min_key;
    }
    const model_match match = apply_history(
        &matcher, &matcher.histories[candidates->histories[min_key & CANDIDATE_INDEX_MASK]],
        summary.log_stellar_mass, summary.mean_magnitude, summary.photometric_weight,
        summary.dust_term, &survey, row);
    add_statistics(summary.photometric_weight, colour_chi2, match.mass_offset, sums);
    return match;
}

INLINE void observe_model(const sed_observer &observer, const sed_galaxy_columns &galaxies,
                          model_match match, const sed_survey_columns &survey, size_t row)
{
    const int64_t key = galaxies.random_key[row];
    const float redshift = survey.redshift[row] = galaxies.redshift[row];
    const float cosmological_redshift = galaxies.cosmological_redshift[row];
    const redshifted_model model =
        redshift_model(&observer, match.model, redshift, cosmological_redshift);
    const float log_flux_scale =
        compute_log_flux_scale(model.distance, model.distance_modulus, redshift,
                               cosmological_redshift, match.log_formed_mass);
    for (int first_band = 0; first_band < observer.band_count; first_band += BANDS_PER_DRAW) {
        float deviates[BANDS_PER_DRAW];
        draw_noise(observer.seed, key, first_band, deviates, 1);
        UNROLL
        for (int i = 0; i < BANDS_PER_DRAW; i++) {
            const int band = first_band + i;
            if (band >= observer.band_count)
                break;
            const float magnitude = interpolate_magnitude(model.magnitudes + band,
                                                          observer.slice_stride, model.fraction);
            const measurement result =
                measure_flux(compute_log_flux(log_flux_scale, magnitude), observer.sky_errors[band],
                             observer.calibration_error, deviates[i]);
            const bool is_missing =
                observer.missing_probability > 0 &&
                is_band_missing(observer.seed, observer.missing_probability, key, band);
            float *flux = survey.fluxes + 2 * band * survey.stride + row;
            flux[0] = is_missing ? NAN : result.flux;
            flux[survey.stride] = is_missing ? NAN : result.error;
        }
    }
}

static __global__ void observe_galaxies(sed_matcher matcher, sed_observer observer,
                                        sed_galaxy_columns galaxies, size_t row_count,
                                        sed_survey_columns survey, int64_t *statistics)
{
    const size_t row = get_global_thread_index();
    int64_t sums[SED_STATISTIC_COUNT] = {};
    if (row < row_count)
        observe_model(observer, galaxies, match_galaxy(matcher, galaxies, survey, row, sums),
                      survey, row);
    UNROLL
    for (int i = 0; i < SED_STATISTIC_COUNT; i++) {
        unsigned long long sum = sums[i];
        for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2)
            sum += __shfl_xor_sync(FULL_WARP_MASK, sum, distance);
        if (warp_get_lane() == 0)
            atomicAdd((unsigned long long *)&statistics[i], sum);
    }
}

int sed_launch_observation(const sed_matcher *matcher, const sed_observer *observer,
                           const sed_galaxy_columns *galaxies, size_t row_count,
                           const sed_survey_columns *survey, int64_t *statistics, void *stream)
{
    return launch_kernel(observe_galaxies, get_launch_config(row_count, stream), *matcher,
                         *observer, *galaxies, row_count, *survey, statistics);
}
