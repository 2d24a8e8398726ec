#include "galmap/clustering/correlation.h"

#include <float.h>
#include <math.h>

#include "box_regions.h"
#include "estimator.h"
#include "galmap/parallel/comm.h"
#include "point_exchange.h"
#include "sky_regions.h"

/* Leaves that are longer along the line of sight straddle fewer edges of projected bins. */
constexpr double PROJECTED_DEPTH_SCALE = 0.25;
constexpr double MIN_PAIRS_FOR_OVERLAP_CHECK = 100;

const char *const clustering_statistic_names[] = {"xi", "wp", "multipoles", "angular", nullptr};

void clustering_samples_free(struct clustering_samples *samples)
{
    point_set_free(&samples->first);
    point_set_free(&samples->second);
    point_set_free(&samples->randoms);
}

void clustering_result_free(struct clustering_result *result)
{
    free(result->pair_counts);
    free(result->values);
    free(result->jackknife_values);
    free(result->covariance);
    *result = (struct clustering_result){};
}

/* The arrays of SAMPLE_COUNT are empty for an absent sample. */
struct measurement {
    struct pair_binning binning;
    struct point_set sets[SAMPLE_COUNT], ghosts[SAMPLE_COUNT];
    double *point_counts[SAMPLE_COUNT]; /* [region] */
    struct sample_trees trees[SAMPLE_COUNT];
    struct region_pairs data_data, random_pairs[SAMPLE_COUNT]; /* with the randoms */
};

static void measurement_free(struct measurement *measurement)
{
    for (int s = 0; s < SAMPLE_COUNT; s++) {
        point_set_free(&measurement->sets[s]);
        point_set_free(&measurement->ghosts[s]);
        free(measurement->point_counts[s]);
        point_tree_free(&measurement->trees[s].local);
        point_tree_free(&measurement->trees[s].ghosts);
        region_pairs_free(&measurement->random_pairs[s]);
    }
    region_pairs_free(&measurement->data_data);
}

static struct pair_binning create_binning(const struct clustering_config *config, bool has_second)
{
    const bool is_angular = config->statistic == CLUSTERING_ANGULAR;
    struct pair_binning binning = {
        .metric = config->statistic == CLUSTERING_WP           ? PAIR_METRIC_PROJECTED
                  : config->statistic == CLUSTERING_MULTIPOLES ? PAIR_METRIC_MOMENTS
                                                               : PAIR_METRIC_DISTANCE,
        .bin_count = (int)config->bin_edges.count - 1,
        .max_depth = config->pi_max,
        .period = is_angular ? 0 : config->box_size,
    };
    for (size_t i = 0; i < config->bin_edges.count; i++) {
        const double edge = config->bin_edges.items[i];
        const double distance = is_angular ? 2 * sin(edge * M_PI / 360) : edge;
        /* A point that is in both samples must not pair with itself. */
        binning.squared_edges[i] = fmax(distance * distance, has_second ? DBL_MIN : 0);
    }
    return binning;
}

/* Wraps the positions, and rounds them and the period to 50 bits of the period. A periodic shift is
 * then exact, so a separation does not depend on which of its points is shifted. */
static void wrap_positions(const struct context *context, struct measurement *measurement)
{
    const double offset = ldexp(1.5, ilogb(measurement->binning.period) + 3);
    const double period = (measurement->binning.period + offset) - offset;
    measurement->binning.period = period;
    for (const struct point_set *set = measurement->sets; set < measurement->sets + SAMPLE_COUNT;
         set++)
#pragma omp parallel for num_threads(context->thread_count)
        for (size_t i = 0; i < set->count; i++)
            for (int axis = 0; axis < 3; axis++) {
                double position = set->points[i].position[axis];
                if (position < 0 || position >= period)
                    position = fmod(position, period) + (position < 0 ? period : 0);
                position = (position + offset) - offset;
                set->points[i].position[axis] = position < period ? position : 0;
            }
}

/* Collective. Returns the count in each region, and stores their total. */
static double *count_region_points(const struct context *context, const struct point_set *set,
                                   int region_count, int64_t *total_count)
{
    AUTO_FREE int64_t *counts = NEW_ZEROED(int64_t, region_count);
#pragma omp parallel for reduction(+ : counts[ : region_count]) num_threads(context->thread_count)
    for (size_t i = 0; i < set->count; i++)
        counts[set->points[i].region]++;
    comm_allreduce_sum_array(context->comm, counts, region_count);
    double *values = NEW(double, region_count);
    *total_count = 0;
    for (int region = 0; region < region_count; region++) {
        values[region] = (double)counts[region];
        *total_count += counts[region];
    }
    return values;
}

/* Collective. Assigns the regions and counts their points. In a box, also sets random_pairs. */
static void prepare_regions(const struct context *context, int region_count, bool has_second,
                            struct measurement *measurement, struct clustering_result *result)
{
    const struct pair_binning *binning = &measurement->binning;
    struct point_set *sets = measurement->sets;
    if (binning->period > 0) {
        wrap_positions(context, measurement);
        for (int s = 0; s < SAMPLE_COUNT; s++) {
            box_regions_assign(context, &sets[s], binning->period, region_count);
            if (s != SAMPLE_SECOND || has_second)
                measurement->random_pairs[s] = box_regions_compute_uniform_pairs(
                    context, binning, s == SAMPLE_RANDOMS ? nullptr : &sets[s], region_count);
        }
    } else {
        sky_regions_assign(context, &sets[SAMPLE_RANDOMS], sets, SAMPLE_COUNT, region_count);
    }
    int64_t *total_counts[] = {&result->first_count, &result->second_count, &result->random_count};
    for (int s = 0; s < SAMPLE_COUNT; s++)
        measurement->point_counts[s] =
            count_region_points(context, &sets[s], region_count, total_counts[s]);
    for (int region = 0; region < region_count; region++) {
        result->empty_region_count += measurement->point_counts[SAMPLE_FIRST][region] == 0;
        if (binning->period > 0)
            measurement->point_counts[SAMPLE_RANDOMS][region] = 1.0 / region_count;
    }
}

static double sum_endpoints(const struct region_pairs *pairs, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += pairs->endpoints[i];
    return sum;
}

/* Whatever its clustering, a point within the footprint has as many randoms nearby as a random. */
static bool check_footprint_overlap(const struct measurement *measurement, int region_count,
                                    enum sample_index sample, int64_t point_count,
                                    int64_t random_count, struct error *error)
{
    const size_t size = (size_t)region_count * measurement->binning.bin_count;
    const double actual = sum_endpoints(&measurement->random_pairs[sample], size);
    const double expected = sum_endpoints(&measurement->random_pairs[SAMPLE_RANDOMS], size) *
                            (double)point_count / (double)random_count;
    return !(expected > MIN_PAIRS_FOR_OVERLAP_CHECK && actual < expected / 2) ||
           error_set(error,
                     "the catalogue has %.2g times the expected number of pairs with the randoms; "
                     "check that both cover the same footprint, in degrees",
                     actual / expected);
}

/* Collective. */
static bool count_random_pairs(const struct context *context, int region_count, bool has_second,
                               struct measurement *measurement,
                               const struct clustering_result *result, struct error *error)
{
    for (int s = 0; s < SAMPLE_COUNT; s++)
        if ((s != SAMPLE_SECOND || has_second) &&
            !region_pairs_count(context, &measurement->binning, &measurement->trees[s],
                                &measurement->trees[SAMPLE_RANDOMS], &measurement->random_pairs[s],
                                nullptr, error))
            return false;
    return check_footprint_overlap(measurement, region_count, SAMPLE_FIRST, result->first_count,
                                   result->random_count, error) &&
           (!has_second ||
            check_footprint_overlap(measurement, region_count, SAMPLE_SECOND, result->second_count,
                                    result->random_count, error));
}

bool clustering_measure(const struct context *context, const struct clustering_config *config,
                        struct clustering_samples *samples, struct clustering_result *result,
                        struct error *error)
{
    const bool has_second = samples->has_second;
    const int region_count = config->region_count;
    AUTO_CLEANUP(measurement_free)
    struct measurement measurement = {create_binning(config, has_second),
                                      {samples->first, samples->second, samples->randoms}};
    *samples = (struct clustering_samples){};
    const struct pair_binning *binning = &measurement.binning;
    result->bin_count = binning->bin_count;
    result->value_count = result->bin_count * pair_metric_get_moment_count(binning->metric);
    result->pair_counts = NEW(int64_t, result->bin_count);

    prepare_regions(context, region_count, has_second, &measurement, result);
    if (!point_exchange_sets(context, binning, measurement.sets, measurement.ghosts, SAMPLE_COUNT,
                             error))
        return false;
    const double depth_scale = binning->metric == PAIR_METRIC_PROJECTED ? PROJECTED_DEPTH_SCALE : 1;
    for (int s = 0; s < SAMPLE_COUNT; s++)
        measurement.trees[s] = (struct sample_trees){
            point_tree_build(context, &measurement.sets[s], region_count, depth_scale),
            point_tree_build(context, &measurement.ghosts[s], region_count, depth_scale)};

    const enum sample_index second = has_second ? SAMPLE_SECOND : SAMPLE_FIRST;
    if (!region_pairs_count(context, binning, &measurement.trees[SAMPLE_FIRST],
                            &measurement.trees[second], &measurement.data_data, result->pair_counts,
                            error))
        return false;
    const bool is_angular = config->statistic == CLUSTERING_ANGULAR;
    if (is_angular &&
        !count_random_pairs(context, region_count, has_second, &measurement, result, error))
        return false;
    double *const *counts = measurement.point_counts;
    const struct region_pairs *random_pairs = measurement.random_pairs;
    const struct estimator_inputs inputs = {
        .region_count = region_count,
        .point_counts = {counts[SAMPLE_FIRST], counts[second], counts[SAMPLE_RANDOMS]},
        .data_data = &measurement.data_data,
        .data_random = {&random_pairs[SAMPLE_FIRST], &random_pairs[second]},
        .random_random = &random_pairs[SAMPLE_RANDOMS],
        .has_discrete_randoms = is_angular,
        .scale = config->statistic == CLUSTERING_WP ? 2 * config->pi_max : 1,
    };
    estimator_compute_result(&inputs, result);
    return true;
}
