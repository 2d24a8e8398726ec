#include "survey_prior.h"

#include <math.h>

#include "galmap/core/range.h"
#include "galmap/kernels/fit/prior.h"
#include "galmap/som/redshift_slices.h"

constexpr double MAX_SLOPE = FIT_PRIOR_TAIL_MASS - 1;

static const double log_birth_rate_edges[] = {-1.5, -0.9, -0.5, -0.2, 0.1, 0.4, 0.7};
/* These avoid the values of usual grids, whose class would depend on their rounding. */
static const double ebv_edges[] = {0.035, 0.095, 0.175, 0.345};
static const double log_relative_age_edges[] = {-0.6, -0.25};

static_assert(SURVEY_PRIOR_CLASS_COUNT == (COUNT_OF(log_birth_rate_edges) + 1) *
                                              (COUNT_OF(ebv_edges) + 1) *
                                              (COUNT_OF(log_relative_age_edges) + 1));

/* Appends the bin of `value` to the mixed-radix number `index`. */
static int append_bin(int index, double value, const double *edges, size_t edge_count)
{
    index *= (int)edge_count + 1;
    for (size_t i = 0; i < edge_count; i++)
        index += value > edges[i];
    return index;
}

int survey_prior_classify_galaxy(double log_ssfr, double ebv, double log_age,
                                 double log_universe_age)
{
    int index = append_bin(0, log_ssfr + log_universe_age, log_birth_rate_edges,
                           COUNT_OF(log_birth_rate_edges));
    index = append_bin(index, ebv, ebv_edges, COUNT_OF(ebv_edges));
    return append_bin(index, log_age - log_universe_age, log_relative_age_edges,
                      COUNT_OF(log_relative_age_edges));
}

static void add_densities(struct mass_densities *sum, const struct mass_densities *term,
                          double factor)
{
    for (int i = 0; i < SURVEY_PRIOR_MASS_COUNT; i++)
        sum->values[i] += factor * term->values[i];
}

/* Interpolates linearly between the bins' mean redshifts, and is constant beyond them. */
static struct mass_densities interpolate_densities(const struct survey_prior *prior, int class,
                                                   double redshift)
{
    const struct survey_prior_bin *low = prior->bins, *last = low + prior->bin_count - 1;
    while (low < last && low[1].redshift <= redshift)
        low++;
    const struct survey_prior_bin *high = MIN(low + 1, last);
    const double fraction =
        high > low ? fmax(redshift - low->redshift, 0) / (high->redshift - low->redshift) : 0;
    struct mass_densities densities = {};
    add_densities(&densities, &low->classes[class], 1 - fraction);
    add_densities(&densities, &high->classes[class], fraction);
    return densities;
}

/* Returns [model], with -1 for a model that is older than the Universe, and fills
 * class_weights[class]. */
static int *classify_models(const struct library *library, double redshift, double *class_weights)
{
    const struct library_models *models = &library->models;
    const double universe_age = cosmology_compute_age(&library->cosmology, redshift);
    const double log_universe_age = log10(universe_age);
    int *classes = NEW(int, models->count);
    double log_ssfr = 0, log_age = 0;
    for (size_t m = 0; m < models->count; m++) {
        /* Consecutive models usually differ only in their dust. */
        if (m == 0 || models->age[m] != models->age[m - 1] ||
            models->sfr[m] != models->sfr[m - 1] ||
            models->stellar_mass[m] != models->stellar_mass[m - 1]) {
            log_ssfr = log10(models->sfr[m] / models->stellar_mass[m]);
            log_age = log10(models->age[m]);
        }
        classes[m] =
            models->age[m] > universe_age
                ? -1
                : survey_prior_classify_galaxy(log_ssfr, models->ebv[m], log_age, log_universe_age);
        if (classes[m] >= 0)
            class_weights[classes[m]] += library_get_weight(library, m);
    }
    return classes;
}

struct survey_prior_slice survey_prior_compute_slice(const struct survey_prior *prior,
                                                     const struct som_map *map, double redshift)
{
    const size_t cell_count = som_map_count_cells(map);
    struct survey_prior_slice slice = {.cells = NEW_ZEROED(struct mass_densities, cell_count)};
    const double margin = SOM_MAX_SLICE_STEP * (1 + redshift) / 2;
    if (redshift + margin < prior->min_redshift || redshift - margin > prior->max_redshift)
        return slice;

    double class_weights[SURVEY_PRIOR_CLASS_COUNT] = {};
    AUTO_FREE int *classes = classify_models(&map->library, redshift, class_weights);
    for (int class = 0; class < SURVEY_PRIOR_CLASS_COUNT; class++)
        if (class_weights[class] > 0) {
            const struct mass_densities densities = interpolate_densities(prior, class, redshift);
            add_densities(&slice.classes[class], &densities, 1 / class_weights[class]);
        }

    AUTO_FREE double *cell_weights = NEW_ZEROED(double, cell_count);
    for (size_t m = 0; m < map->library.models.count; m++)
        cell_weights[map->model_cells[m]] +=
            classes[m] >= 0 ? library_get_weight(&map->library, m) : 0;
    for (size_t m = 0; m < map->library.models.count; m++)
        if (classes[m] >= 0)
            add_densities(&slice.cells[map->model_cells[m]], &slice.classes[classes[m]],
                          library_get_weight(&map->library, m) / cell_weights[map->model_cells[m]]);
    return slice;
}

double schechter_compute_log_density(struct schechter_function function, double log_mass)
{
    const double log_u = M_LN10 * (log_mass - function.log_characteristic_mass);
    const double log_tail = log((double)FIT_PRIOR_TAIL_MASS);
    return function.log_density + function.slope * fmax(log_u, log((double)FIT_PRIOR_MIN_MASS)) -
           (log_u < log_tail ? exp(log_u) : FIT_PRIOR_TAIL_MASS * (1 + log_u - log_tail));
}

struct schechter_function survey_prior_combine_functions(const struct survey_prior *prior,
                                                         const struct mass_densities *densities,
                                                         double weight,
                                                         struct schechter_function builtin)
{
    builtin.log_density += log(prior->builtin_weight);
    if (!(densities->values[0] > 0))
        return builtin;
    /* Solves y = constant + slope x - M / M*, for x = ln M. */
    double x[SURVEY_PRIOR_MASS_COUNT], y[SURVEY_PRIOR_MASS_COUNT], mass[SURVEY_PRIOR_MASS_COUNT];
    for (int i = 0; i < SURVEY_PRIOR_MASS_COUNT; i++) {
        const double log_mass = SURVEY_PRIOR_LOG_MASSES[i];
        x[i] = M_LN10 * log_mass;
        mass[i] = exp10(log_mass);
        y[i] = log(weight * densities->values[i] +
                   exp(schechter_compute_log_density(builtin, log_mass)));
    }
    const double low_gradient = (y[1] - y[0]) / (x[1] - x[0]);
    const double high_gradient = (y[2] - y[1]) / (x[2] - x[1]);
    const double low_mass_gradient = (mass[1] - mass[0]) / (x[1] - x[0]);
    const double high_mass_gradient = (mass[2] - mass[1]) / (x[2] - x[1]);
    const double inverse_mass =
        fmin(fmax((low_gradient - high_gradient) / (high_mass_gradient - low_mass_gradient),
                  exp10(-SURVEY_PRIOR_MAX_LOG_CHARACTERISTIC_MASS)),
             exp10(-SURVEY_PRIOR_MIN_LOG_CHARACTERISTIC_MASS));
    /* With a steeper slope, the function would diverge in its high-mass tail. */
    const double slope = fmin(low_gradient + inverse_mass * low_mass_gradient, MAX_SLOPE);
    const double u = mass[1] * inverse_mass;
    return (struct schechter_function){y[1] - slope * log(u) + u, slope, -log10(inverse_mass)};
}
