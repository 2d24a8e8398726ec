/* Each property of each posterior is a mixture of uniform distributions. Its three root searches
 * occupy a group of four lanes. Mixtures are interleaved, to hide each search's latency. */
#include "galmap/kernels/fit/posterior.h"

#include "sample_math.h"

constexpr int MAX_MIXTURES = FIT_MAX_GROUP_SIZE * FIT_MAX_PROPERTIES;
constexpr int MIXTURES_PER_VECTOR = LANE_COUNT / 4;

struct mixture {
    const float *cdfs;   /* [tile][centre, slope][16] */
    const float *weight; /* [tile][16] */
    size_t tile_count;
    float inverse_total_weight;
};

struct percentile_solver {
    struct root_search searches[MAX_MIXTURES / MIXTURES_PER_VECTOR];
    float x[4 * MAX_MIXTURES];       /* the origin of the moments, then the current estimates */
    float sums[3][4 * MAX_MIXTURES]; /* the moments; sums[0] is then reused for CDF(x) - 1/2 */
    struct mixture mixtures[MAX_MIXTURES];
    int mixture_count;
};

/* Writes one property's `cdfs`, and returns its first three weighted moments about `origin`. */
INLINE vfloat4 build_cdfs(struct fit_samples samples, int property, bool is_scaled, float origin,
                          float *cdfs)
{
    size_t row = FIT_ROW_PROPERTIES + 2 * property;
    vfloat sums[3] = {};
    for (size_t t = 0; t < samples.tile_count; t++, cdfs += 2 * FIT_TILE_SIZE) {
        const float *values = samples.values[t] + row * FIT_TILE_SIZE;
        for (size_t lane = 0, index = t * FIT_TILE_SIZE; lane < FIT_TILE_SIZE;
             lane += LANE_COUNT, index += LANE_COUNT) {
            struct uniform_cdf cdf = make_uniform_cdf(
                vfloat_load(values + lane), vfloat_load(values + FIT_TILE_SIZE + lane), is_scaled,
                vfloat_load(samples.log_amplitude + index), samples.amplitude_width_squared);
            vfloat_store(cdfs + lane, cdf.centre);
            vfloat_store(cdfs + FIT_TILE_SIZE + lane, cdf.slope);
            accumulate_moments(cdf, vfloat_load_once(samples.weight + index), origin, sums);
        }
    }
    return vfloat_reduce_add3(sums[0], sums[1], sums[2]);
}

/* Adds one mixture per property. The origin of its moments is the sample of maximum weight. */
static void add_mixtures(const struct fit_samples *samples, struct percentile_solver *solver)
{
    struct simd_argmin argmin = simd_init_argmin();
    vfloat total = {};
    for (size_t i = 0; i < samples->tile_count * FIT_TILE_SIZE; i += LANE_COUNT) {
        total += vfloat_load(samples->weight + i);
        simd_update_argmin(&argmin, -vfloat_load(samples->weight + i), (int32_t)i);
    }
    float inverse_total = 1 / vfloat_reduce_add(total);
    size_t mode = simd_get_argmin_index(argmin);

    for (int p = 0; p < samples->property_count; p++) {
        bool is_scaled = samples->scaled_mask >> p & 1;
        float *cdfs = samples->scratch + p * samples->tile_count * 2 * FIT_TILE_SIZE;
        float origin = fit_samples_get_value(samples, mode, FIT_ROW_PROPERTIES + 2 * p) +
                       (is_scaled ? samples->log_amplitude[mode] : 0);
        vfloat4 sums = is_scaled ? build_cdfs(*samples, p, true, origin, cdfs)
                                 : build_cdfs(*samples, p, false, origin, cdfs);
        size_t m = solver->mixture_count++;
        const vfloat4 ones = {1, 1, 1, 1};
        vfloat4_store(solver->x + 4 * m, ones * origin);
        for (int power = 0; power < 3; power++)
            vfloat4_store(solver->sums[power] + 4 * m, ones * (sums * inverse_total)[power]);
        solver->mixtures[m] =
            (struct mixture){cdfs, samples->weight, samples->tile_count, inverse_total};
    }
}

/* Returns CDF(x[q]) - 1/2 in lane q < 3. */
static inline vfloat4 evaluate_mixture_cdf(struct mixture mixture, const float *x)
{
    vfloat sums[3] = {};
    for (size_t first = 0; first < mixture.tile_count * FIT_TILE_SIZE; first += FIT_TILE_SIZE)
        for (size_t lane = 0; lane < FIT_TILE_SIZE; lane += LANE_COUNT) {
            const float *source = mixture.cdfs + 2 * first + lane;
            struct uniform_cdf cdf = {vfloat_load(source),
                                      vfloat_load_once(source + FIT_TILE_SIZE)};
            accumulate_cdf(cdf, vfloat_load_once(mixture.weight + first + lane), x, sums);
        }
    return vfloat_reduce_add3(sums[0], sums[1], sums[2]) * mixture.inverse_total_weight;
}

/* The lists of unconverged mixtures and vectors are compacted without branches, because
 * convergence is unpredictable. */
static void run_root_searches(struct percentile_solver *solver, float tolerance)
{
    int active_mixtures[MAX_MIXTURES + 1], mixture_count = solver->mixture_count;
    int active_vectors[MAX_MIXTURES], vector_count = 0;
    for (int m = 0; m < mixture_count; m++)
        active_mixtures[m] = m;
    for (size_t lane = 0; lane < 4 * (size_t)mixture_count; lane += LANE_COUNT, vector_count++) {
        vfloat moments[3];
        for (int power = 0; power < 3; power++)
            moments[power] = vfloat_load(solver->sums[power] + lane);
        solver->searches[vector_count] =
            init_root_search(vfloat_load(solver->x + lane), moments, tolerance);
        vfloat_store(solver->x + lane, solver->searches[vector_count].x);
        active_vectors[vector_count] = vector_count;
    }

    float *centred_cdf = solver->sums[0];
    for (int step = 0; mixture_count > 0 && step < MAX_ROOT_STEPS; step++) {
        for (int i = 0; i < mixture_count; i++) {
            size_t m = active_mixtures[i];
            vfloat4_store(centred_cdf + 4 * m,
                          evaluate_mixture_cdf(solver->mixtures[m], solver->x + 4 * m));
        }
        int previous_vector_count = vector_count;
        mixture_count = vector_count = 0;
        for (int i = 0; i < previous_vector_count; i++) {
            size_t v = active_vectors[i];
            struct root_search *search = &solver->searches[v];
            unsigned mask = advance_root_search(search, vfloat_load(centred_cdf + v * LANE_COUNT),
                                                step, tolerance);
            vfloat_store(solver->x + v * LANE_COUNT, search->x);
            active_vectors[vector_count] = (int)v;
            vector_count += mask != 0;
            for (int m = 0; m < MIXTURES_PER_VECTOR; m++, mask >>= 4) {
                active_mixtures[mixture_count] = (int)v * MIXTURES_PER_VECTOR + m;
                mixture_count += (mask & 7) != 0;
            }
        }
    }
}

void KERNEL(fit_compute_percentiles)(const struct fit_samples *posteriors, int posterior_count,
                                     float tolerance, float *const *percentiles)
{
    struct percentile_solver solver;
    int property_count = posteriors->property_count;
    int last_offset = (4 * posterior_count * property_count - 1) / LANE_COUNT * LANE_COUNT;
    /* The padding lanes of the last vector get zero variance, and so start converged. */
    vfloat_store(solver.x + last_offset, (vfloat){});
    for (int power = 0; power < 3; power++)
        vfloat_store(solver.sums[power] + last_offset, (vfloat){});
    solver.mixture_count = 0;
    for (int i = 0; i < posterior_count; i++)
        add_mixtures(&posteriors[i], &solver);
    run_root_searches(&solver, tolerance);

    const float *x = solver.x;
    for (int i = 0; i < posterior_count; i++)
        for (size_t p = 0; p < (size_t)property_count; p++, x += 4)
            memcpy(percentiles[i] + 3 * p, x, 3 * sizeof *x);
}
