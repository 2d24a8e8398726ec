/* Each step runs over a tile of rows, so that the arithmetic vectorises and the table look-ups of
 * many rows overlap. */
#include "galmap/kernels/prefetch.h"
#include "observation_math.h"

constexpr size_t TILE_SIZE = 256;

/* Writes the interpolated magnitudes to the flux columns, and fills log_flux_scales[row]. */
static void interpolate_tile(const struct sed_observer *shared_observer,
                             const struct sed_source_columns *sources, size_t row_count,
                             float *restrict fluxes, size_t stride, float *restrict log_flux_scales)
{
    const struct sed_observer observer = *shared_observer;
    const float *magnitudes[TILE_SIZE];
    float fractions[TILE_SIZE], distance_moduli[TILE_SIZE], distances[TILE_SIZE];
    for (size_t row = 0; row < row_count; row++) {
        const struct redshifted_model model =
            redshift_model(&observer, sources->model[row], sources->redshift[row],
                           sources->cosmological_redshift[row]);
        prefetch_address(model.magnitudes);
        prefetch_address(model.magnitudes + observer.slice_stride);
        magnitudes[row] = model.magnitudes;
        fractions[row] = model.fraction;
        distance_moduli[row] = model.distance_modulus;
        distances[row] = model.distance;
    }
    for (size_t row = 0; row < row_count; row++)
        log_flux_scales[row] = compute_log_flux_scale(
            distances[row], distance_moduli[row], sources->redshift[row],
            sources->cosmological_redshift[row], sources->log_formed_mass[row]);
    for (int band = 0; band < observer.band_count; band++)
        for (size_t row = 0; row < row_count; row++)
            fluxes[2 * band * stride + row] = interpolate_magnitude(
                magnitudes[row] + band, observer.slice_stride, fractions[row]);
}

static void observe_tile(const struct sed_observer *observer,
                         const struct sed_source_columns *sources, size_t row_count, float *fluxes,
                         size_t stride)
{
    float log_flux_scales[TILE_SIZE], deviates[BANDS_PER_DRAW][TILE_SIZE];
    interpolate_tile(observer, sources, row_count, fluxes, stride, log_flux_scales);
    const uint64_t seed = observer->seed;
    const float calibration_error = observer->calibration_error;
    const int64_t *keys = sources->random_key;
    for (int band = 0; band < observer->band_count; band++) {
        if (band % BANDS_PER_DRAW == 0)
            for (size_t row = 0; row < row_count; row++)
                draw_noise(seed, keys[row], band, (float *)deviates + row, TILE_SIZE);
        float *restrict flux = fluxes + 2 * band * stride, *restrict flux_error = flux + stride;
        const float sky_error = observer->sky_errors[band];
        for (size_t row = 0; row < row_count; row++) {
            const struct measurement measurement =
                measure_flux(compute_log_flux(log_flux_scales[row], flux[row]), sky_error,
                             calibration_error, deviates[band % BANDS_PER_DRAW][row]);
            flux[row] = measurement.flux;
            flux_error[row] = measurement.error;
        }
        for (size_t row = 0; observer->missing_probability > 0 && row < row_count; row++)
            if (is_band_missing(seed, observer->missing_probability, keys[row], band))
                flux[row] = flux_error[row] = NAN;
    }
}

void KERNEL(sed_observe_sources)(const struct sed_observer *observer,
                                 const struct sed_source_columns *sources, size_t row_count,
                                 float *fluxes, size_t stride)
{
    for (size_t first = 0; first < row_count; first += TILE_SIZE) {
        const struct sed_source_columns tile = {
            sources->random_key + first, sources->redshift + first,
            sources->cosmological_redshift + first, sources->model + first,
            sources->log_formed_mass + first};
        observe_tile(observer, &tile, row_count - first < TILE_SIZE ? row_count - first : TILE_SIZE,
                     fluxes + first, stride);
    }
}

struct galaxy_tile {
    float magnitudes[SED_PAINTED_BAND_COUNT * TILE_SIZE]; /* [band][row] */
    float features[SED_FEATURE_COUNT * TILE_SIZE];        /* [feature][row] */
    int32_t cell[TILE_SIZE], node[TILE_SIZE], history[TILE_SIZE];
    float ssfr_weight[TILE_SIZE], photometric_weight[TILE_SIZE];
    float log_stellar_mass[TILE_SIZE], mean_magnitude[TILE_SIZE], dust_term[TILE_SIZE];
    float colour_chi2[TILE_SIZE], log_formed_mass[TILE_SIZE], mass_offset[TILE_SIZE];
};

[[gnu::noinline]] static void summarise_tile(const struct sed_matcher *shared_matcher,
                                             const struct sed_galaxy_columns *shared_galaxies,
                                             size_t first_row, size_t row_count,
                                             struct galaxy_tile *restrict tile)
{
    const struct sed_matcher matcher = *shared_matcher;
    const struct sed_galaxy_columns galaxies = *shared_galaxies;
    for (int b = 0; b < SED_PAINTED_BAND_COUNT; b++)
        if (galaxies.magnitudes[b])
            memcpy(tile->magnitudes + b * TILE_SIZE, galaxies.magnitudes[b] + first_row,
                   row_count * sizeof(float));
    for (size_t i = 0; i < row_count; i++) {
        const struct galaxy_summary summary =
            summarise_galaxy(&matcher, &galaxies, first_row + i, tile->magnitudes + i,
                             tile->features + i, TILE_SIZE);
        tile->cell[i] = summary.cell;
        tile->node[i] = summary.node;
        tile->ssfr_weight[i] = summary.ssfr_weight;
        tile->photometric_weight[i] = summary.photometric_weight;
        tile->log_stellar_mass[i] = summary.log_stellar_mass;
        tile->mean_magnitude[i] = summary.mean_magnitude;
        tile->dust_term[i] = summary.dust_term;
    }
}

static void search_tile(const struct sed_matcher *matcher, size_t row_count,
                        struct galaxy_tile *restrict tile)
{
    for (size_t i = 0; i < row_count; i++) {
        const struct sed_candidates *candidates =
            find_candidates(matcher, tile->cell[i], tile->node[i]);
        float colour_chi2[SED_CANDIDATE_COUNT];
        /* As floats, the keys have the same order as their bits. */
        vfloat keys = vfloat_splat(INFINITY);
        for (int first = 0; first < SED_CANDIDATE_COUNT; first += LANE_COUNT) {
            const struct candidate_distances distances =
                compute_distances(candidates, first, tile->features + i, TILE_SIZE,
                                  tile->ssfr_weight[i], tile->photometric_weight[i]);
            vfloat_store(colour_chi2 + first, distances.colour);
            keys = vfloat_min(
                keys, vfloat_from_bits((vfloat_to_bits(distances.total) & ~CANDIDATE_INDEX_MASK) |
                                       (vuint)(vint_iota() + first)));
        }
        const uint32_t best = float_to_sort_key(vfloat_reduce_min(keys)) & CANDIDATE_INDEX_MASK;
        tile->history[i] = candidates->histories[best];
        tile->colour_chi2[i] = colour_chi2[best];
    }
}

static void apply_histories(const struct sed_matcher *shared_matcher, size_t first_row,
                            size_t row_count, struct galaxy_tile *restrict tile,
                            const struct sed_survey_columns *shared_survey, int64_t *statistics)
{
    const struct sed_matcher matcher = *shared_matcher;
    const struct sed_survey_columns survey = *shared_survey;
    for (size_t i = 0; i < row_count; i++) {
        const struct model_match match =
            apply_history(&matcher, &matcher.histories[tile->history[i]], tile->log_stellar_mass[i],
                          tile->mean_magnitude[i], tile->photometric_weight[i], tile->dust_term[i],
                          &survey, first_row + i);
        tile->log_formed_mass[i] = match.log_formed_mass;
        tile->mass_offset[i] = match.mass_offset;
    }
    int64_t sums[SED_STATISTIC_COUNT] = {};
    for (size_t i = 0; i < row_count; i++)
        add_statistics(tile->photometric_weight[i], tile->colour_chi2[i], tile->mass_offset[i],
                       sums);
    for (int i = 0; i < SED_STATISTIC_COUNT; i++)
        statistics[i] += sums[i];
}

void KERNEL(sed_observe_galaxies)(const struct sed_matcher *matcher,
                                  const struct sed_observer *observer,
                                  const struct sed_galaxy_columns *galaxies, size_t row_count,
                                  const struct sed_survey_columns *survey, int64_t *statistics)
{
    struct galaxy_tile tile = {};
    for (size_t first = 0; first < row_count; first += TILE_SIZE) {
        const size_t count = row_count - first < TILE_SIZE ? row_count - first : TILE_SIZE;
        summarise_tile(matcher, galaxies, first, count, &tile);
        search_tile(matcher, count, &tile);
        apply_histories(matcher, first, count, &tile, survey, statistics);
        const struct sed_source_columns sources = {
            galaxies->random_key + first, galaxies->redshift + first,
            galaxies->cosmological_redshift + first, survey->model + first, tile.log_formed_mass};
        observe_tile(observer, &sources, count, survey->fluxes + first, survey->stride);
        memcpy(survey->redshift + first, galaxies->redshift + first, count * sizeof(float));
    }
}
