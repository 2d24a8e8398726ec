#include "model_weights.h"

#include <math.h>

#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/sed/curve.h"
#include "galmap/sed/star_formation.h"

static const double shape_fractions[SFH_SHAPE_COUNT] = {
    [SFH_EXPONENTIAL] = 0.3, [SFH_DELAYED] = 0.6,  [SFH_CONSTANT] = 0.2,
    [SFH_BURST] = 0.2,       [SFH_QUENCHED] = 0.2,
};

/* The density per logarithmic interval is proportional to this power of the parameter. */
constexpr double AGE_EXPONENT = 1;
constexpr double TAU_EXPONENT = 0.5;

/* The mean E(B-V) of star-forming models under the Calzetti law. It is lower for a steeper law, and
 * for a model whose sSFR times age is below MAX_PASSIVE_BIRTH_RATE. */
constexpr double MEAN_CALZETTI_EBV = 0.26;
constexpr double PASSIVE_EBV_FACTOR = 0.4;
constexpr double MAX_PASSIVE_BIRTH_RATE = 0.1;
/* The weight of a dust law is this power of its mean E(B-V). */
constexpr double DUST_LAW_EXPONENT = 0.75;

/* Keeps every model's weight representable in single precision. */
constexpr double MIN_RELATIVE_WEIGHT = 1e-12;

struct interval {
    double low, high;
};

/* The values that are nearer to `value`, a point of `grid`, than to any other point. The interval
 * of an end point stops at that point. The grid has at least two points. */
static struct interval find_nearest_interval(const struct double_array *grid, double value,
                                             bool is_logarithmic)
{
    size_t index = sed_find_interval(grid->items, (int)grid->count, value);
    index += grid->items[index] < value;
    double previous = grid->items[index > 0 ? index - 1 : index];
    double next = grid->items[MIN(index + 1, grid->count - 1)];
    return is_logarithmic ? (struct interval){sqrt(previous * value), sqrt(value * next)}
                          : (struct interval){(previous + value) / 2, (value + next) / 2};
}

/* The probability of the interval around `value`, for dP / d ln x proportional to x^exponent. */
static double integrate_power_law(const struct double_array *grid, double value, double exponent)
{
    if (grid->count == 1 || isinf(value))
        return 1;
    struct interval interval = find_nearest_interval(grid, value, true);
    return (pow(interval.high, exponent) - pow(interval.low, exponent)) /
           (pow(grid->items[grid->count - 1], exponent) - pow(grid->items[0], exponent));
}

/* As integrate_power_law, for a density proportional to exp(-x / scale). */
static double integrate_exponential(const struct double_array *grid, double value, double scale)
{
    if (grid->count == 1)
        return 1;
    struct interval interval = find_nearest_interval(grid, value, false);
    return exp((grid->items[0] - interval.low) / scale) *
           expm1((interval.low - interval.high) / scale) /
           expm1((grid->items[0] - grid->items[grid->count - 1]) / scale);
}

/* Steep attenuation curves are rarer, and occur at low optical depth (Salim et al. 2018). */
static double compute_mean_ebv(const struct dust_law *law)
{
    double steepness = dust_evaluate_law(law, 1500) / dust_evaluate_law(law, 5500) /
                       (dust_evaluate_calzetti(1500) / dust_evaluate_calzetti(5500));
    return MEAN_CALZETTI_EBV * pow(fmin(fmax(steepness, 1), 2), -1.5);
}

/* The density is uniform in log Z. The files may be in any order. */
static double compute_metallicity_weight(const struct library_config *config, double metallicity)
{
    double previous = -INFINITY, next = INFINITY;
    for (size_t i = 0; i < config->ssp_count; i++) {
        double other = config->ssps[i].metallicity;
        previous = other < metallicity ? fmax(previous, other) : previous;
        next = other > metallicity ? fmin(next, other) : next;
    }
    /* The lowest and highest files extend by a factor of 1.5 beyond their own metallicity. */
    const double end_ratio = 2.25, offset = 1e-5;
    double lower_ratio = isinf(previous) ? end_ratio : (metallicity + offset) / (previous + offset);
    double upper_ratio = isinf(next) ? end_ratio : (next + offset) / (metallicity + offset);
    return log(lower_ratio * upper_ratio);
}

double *compute_model_weights(const struct library_config *config,
                              const struct library_models *models)
{
    AUTO_FREE double *mean_ebv = NEW(double, config->dust_names.count);
    for (size_t law = 0; law < config->dust_names.count; law++)
        mean_ebv[law] = compute_mean_ebv(&config->dust_laws[law]);

    double *weights = NEW(double, models->count), total = 0;
    size_t screen_count = config->dust_names.count * config->ebv.count;
    for (size_t first = 0; first < models->count; first += screen_count) {
        double history_weight =
            shape_fractions[models->sfh[first]] *
            integrate_power_law(&config->tau, models->tau[first], TAU_EXPONENT) *
            integrate_power_law(&config->age, models->age[first], AGE_EXPONENT) *
            compute_metallicity_weight(config, models->metallicity[first]);
        double birth_rate = models->sfr[first] / models->stellar_mass[first] * models->age[first];
        double ebv_factor = birth_rate < MAX_PASSIVE_BIRTH_RATE ? PASSIVE_EBV_FACTOR : 1;
        for (size_t m = first; m < first + screen_count; m++) {
            double scale = ebv_factor * mean_ebv[models->dust[m]];
            weights[m] = history_weight * pow(mean_ebv[models->dust[m]], DUST_LAW_EXPONENT) *
                         integrate_exponential(&config->ebv, models->ebv[m], scale);
            total += weights[m];
        }
    }
    for (size_t m = 0; m < models->count; m++)
        weights[m] = fmax(weights[m] * (double)models->count / total, MIN_RELATIVE_WEIGHT);
    return weights;
}
