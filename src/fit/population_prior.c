#include "population_prior.h"

#include <math.h>
#include <string.h>

#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/kernels/fit/prior.h"
#include "galmap/som/properties.h"

constexpr float LOG_CHARACTERISTIC_MASS = 10.8f; /* log10 Msun */

/* The Schechter function dn / d ln M = 10^log_density u^slope exp(-u), in Mpc^-3. */
struct mass_function {
    double log_density, slope;
};

/* Round values, which approximate observed mass functions to z = 5, and decline slowly where the
 * mass function is uncertain. They are interpolated linearly. */
static const struct mass_function_node {
    double redshift;
    struct mass_function star_forming, quenched;
} nodes[] = {
    {0, {-3.1, -0.4}, {-3.1, -0.4}},  {0.5, {-3.1, -0.4}, {-3.1, -0.05}},
    {1, {-3.2, -0.4}, {-3.25, 0.35}}, {2, {-3.65, -0.5}, {-3.8, 0.8}},
    {3, {-4.15, -0.6}, {-4.4, 1}},    {4, {-4.65, -0.7}, {-4.9, 1}},
    {5, {-5.1, -0.8}, {-5.5, 1}},     {7, {-6, -1}, {-6.5, 0.5}},
    {10, {-6.9, -1}, {-7.5, 0}},      {LIBRARY_MAX_REDSHIFT, {-10, -1}, {-11, 0}},
};

/* A template is half quenched at this log10(sSFR times the age of the Universe). */
constexpr float QUENCHED_THRESHOLD = -0.7f;
constexpr float QUENCHED_THRESHOLD_WIDTH = 0.15f;
/* The weight of a type counts as at least this fraction of the slice's, so that a library without
 * that type does not give its whole mass function to a few marginal templates. */
constexpr double MIN_TYPE_FRACTION = 0.05;

/* Above the main sequence, log10(sSFR times the age of the Universe) = MAIN_SEQUENCE_OFFSET +
 * MAIN_SEQUENCE_SLOPE ln(1 + z), a template's weight falls as a Gaussian, to STARBURST_FACTOR. */
constexpr float MAIN_SEQUENCE_OFFSET = 0.22f;
constexpr float MAIN_SEQUENCE_SLOPE = 0.6f;
constexpr float MAIN_SEQUENCE_WIDTH = 0.35f;
constexpr float STARBURST_FACTOR = 0.03f;

/* Massive star-forming galaxies are dustier: the slope rises by DUST_SLOPE per unit E(B-V). The
 * library's distribution of E(B-V) applies at ln(u) = DUST_PIVOT. */
constexpr float DUST_SLOPE = 1.5f;
constexpr float DUST_PIVOT = -1.8f;
constexpr float TYPICAL_EBV = 0.1f;
constexpr float MAX_PRIOR_EBV = 0.6f;

static struct mass_function interpolate_mass_function(struct mass_function low,
                                                      struct mass_function high, double fraction)
{
    return (struct mass_function){low.log_density + fraction * (high.log_density - low.log_density),
                                  low.slope + fraction * (high.slope - low.slope)};
}

static struct mass_function_node find_mass_functions(double redshift)
{
    const struct mass_function_node *node = nodes;
    while (node + 2 < nodes + COUNT_OF(nodes) && node[1].redshift < redshift)
        node++;
    double fraction = (redshift - node[0].redshift) / (node[1].redshift - node[0].redshift);
    return (struct mass_function_node){
        redshift, interpolate_mass_function(node[0].star_forming, node[1].star_forming, fraction),
        interpolate_mass_function(node[0].quenched, node[1].quenched, fraction)};
}

double fit_compute_population_density(double redshift, double log_mass)
{
    const struct mass_function_node node = find_mass_functions(redshift);
    const double u = exp10(log_mass - LOG_CHARACTERISTIC_MASS);
    return exp(-u) * (exp10(node.star_forming.log_density) * pow(u, node.star_forming.slope) +
                      exp10(node.quenched.log_density) * pow(u, node.quenched.slope));
}

/* dV/dz, up to a factor that does not depend on redshift. */
static double compute_volume_element(const struct cosmology *cosmology, double z)
{
    double distance = cosmology_compute_comoving_distance(cosmology, z);
    return distance * distance / sqrt(cosmology->omega_m * pow(1 + z, 3) + 1 - cosmology->omega_m);
}

static float get_property(const struct fit_bvh *bvh, size_t slot, enum som_property property)
{
    return fit_bvh_get_value(bvh, (int32_t)slot, FIT_ROW_PROPERTIES + 2 * property);
}

static float get_weight(const struct fit_bvh *bvh, size_t slot)
{
    return fit_bvh_get_value(bvh, (int32_t)slot, FIT_ROW_WEIGHT);
}

static float *get_prior_value(float *prior, size_t slot, int row)
{
    return prior + (slot / FIT_TILE_SIZE * FIT_PRIOR_ROW_COUNT + row) * FIT_TILE_SIZE +
           slot % FIT_TILE_SIZE;
}

struct template_type {
    float quenched_fraction;
    double quenched_weight, star_forming_weight;
};

/* Fills types[slot], and returns the sums of their weights. */
static struct template_type classify_templates(const struct prior_slice *slice,
                                               struct template_type *types)
{
    float log_age = (float)log10(cosmology_compute_age(slice->cosmology, slice->redshift));
    float main_sequence =
        MAIN_SEQUENCE_OFFSET + MAIN_SEQUENCE_SLOPE * (float)log1p(slice->redshift);
    struct template_type total = {};
    for (size_t slot = 0; slot < slice->template_count; slot++) {
        float birth_rate = get_property(slice->bvh, slot, SOM_PROPERTY_SSFR) + log_age;
        float logit =
            MIN(MAX((QUENCHED_THRESHOLD - birth_rate) / QUENCHED_THRESHOLD_WIDTH, -30), 30);
        float excess = MIN(MAX(birth_rate - main_sequence, 0) / MAIN_SEQUENCE_WIDTH, 10);
        float quenched = 1 / (1 + expf(-logit));
        double weight = get_weight(slice->bvh, slot);
        types[slot] = (struct template_type){quenched, quenched * weight,
                                             (1 - quenched) * weight *
                                                 (expf(-excess * excess / 2) + STARBURST_FACTOR)};
        total.quenched_weight += types[slot].quenched_weight;
        total.star_forming_weight += types[slot].star_forming_weight;
    }
    return total;
}

/* ln of the maximum of u^slope exp(-u) over u >= FIT_PRIOR_MIN_MASS. */
static float compute_log_peak(float slope)
{
    float mass = MAX(slope, FIT_PRIOR_MIN_MASS);
    return slope * logf(mass) - mass;
}

/* Writes the rows with an unnormalised constant, and returns the lowest penalty at any mass. Each
 * type's mass function is divided among its templates in proportion to their weights. */
static float write_population_rows(const struct prior_slice *slice, float *prior)
{
    const struct fit_bvh *bvh = slice->bvh;
    AUTO_FREE struct template_type *types = NEW(struct template_type, slice->template_count);
    struct template_type total = classify_templates(slice, types);
    double min_weight = MIN_TYPE_FRACTION * (total.quenched_weight + total.star_forming_weight);
    struct mass_function_node node = find_mass_functions(slice->redshift);
    double quenched_density =
        exp10(node.quenched.log_density) / fmax(total.quenched_weight, min_weight);
    double star_forming_density =
        exp10(node.star_forming.log_density) / fmax(total.star_forming_weight, min_weight);
    float log_mass_offset = (float)log10(slice->distance_factor) - LOG_CHARACTERISTIC_MASS;

    float min_penalty = INFINITY;
    for (size_t slot = 0; slot < slice->template_count; slot++) {
        float quenched = types[slot].quenched_fraction;
        float ebv = MIN(get_property(bvh, slot, SOM_PROPERTY_EBV), MAX_PRIOR_EBV);
        float dust_slope = (1 - quenched) * DUST_SLOPE * (ebv - TYPICAL_EBV);
        float slope = quenched * (float)node.quenched.slope +
                      (1 - quenched) * (float)node.star_forming.slope + dust_slope;
        double density = types[slot].quenched_weight * quenched_density +
                         types[slot].star_forming_weight * star_forming_density;
        float constant = -2 * ((float)log(density) - dust_slope * DUST_PIVOT);
        float log_mass = get_property(bvh, slot, SOM_PROPERTY_MASS) -
                         fit_bvh_get_log_mean_flux(bvh, (int32_t)slot) + log_mass_offset;
        *get_prior_value(prior, slot, FIT_PRIOR_ROW_CONSTANT) = constant;
        *get_prior_value(prior, slot, FIT_PRIOR_ROW_SLOPE) = -2 * (float)M_LN2 * slope;
        *get_prior_value(prior, slot, FIT_PRIOR_ROW_MASS) = exp10f(MIN(log_mass, 30));
        min_penalty = MIN(min_penalty, constant - 2 * compute_log_peak(slope));
    }
    return min_penalty;
}

/* Combines the rows of write_population_rows with the survey's mass functions, and likewise returns
 * the lowest penalty. */
static float add_survey_prior(const struct prior_slice *slice, float *prior)
{
    const struct fit_bvh *bvh = slice->bvh;
    const struct survey_prior_slice survey =
        survey_prior_compute_slice(slice->survey_prior, slice->map, slice->redshift);
    AUTO_FREE struct mass_densities *cells = survey.cells;
    const double log_universe_age = log10(cosmology_compute_age(slice->cosmology, slice->redshift));
    float min_penalty = INFINITY;
    for (size_t slot = 0; slot < slice->template_count; slot++) {
        float *constant = get_prior_value(prior, slot, FIT_PRIOR_ROW_CONSTANT);
        float *slope = get_prior_value(prior, slot, FIT_PRIOR_ROW_SLOPE);
        float *mass = get_prior_value(prior, slot, FIT_PRIOR_ROW_MASS);
        const size_t cell = (size_t)fit_bvh_get_value(bvh, (int32_t)slot, FIT_ROW_CELL);
        const int class = survey_prior_classify_galaxy(
            get_property(bvh, slot, SOM_PROPERTY_SSFR), get_property(bvh, slot, SOM_PROPERTY_EBV),
            get_property(bvh, slot, SOM_PROPERTY_AGE), log_universe_age);
        const struct schechter_function function = survey_prior_combine_functions(
            slice->survey_prior, slice->has_library_models ? &survey.classes[class] : &cells[cell],
            get_weight(bvh, slot),
            (struct schechter_function){*constant / -2, *slope / (-2 * M_LN2),
                                        LOG_CHARACTERISTIC_MASS});
        *constant = (float)(-2 * function.log_density);
        *slope = (float)(-2 * M_LN2 * function.slope);
        *mass *= (float)exp10(LOG_CHARACTERISTIC_MASS - function.log_characteristic_mass);
        min_penalty = MIN(min_penalty, *constant - 2 * compute_log_peak((float)function.slope));
    }
    return min_penalty;
}

/* As write_population_rows, with a slope and a mass of 0. */
static float write_weight_rows(const struct prior_slice *slice, float *prior)
{
    double total_weight = 0;
    for (size_t slot = 0; slot < slice->template_count; slot++)
        total_weight += get_weight(slice->bvh, slot);
    float min_penalty = INFINITY;
    for (size_t slot = 0; slot < slice->template_count; slot++) {
        float constant = -2 * (float)log(get_weight(slice->bvh, slot) / total_weight);
        *get_prior_value(prior, slot, FIT_PRIOR_ROW_CONSTANT) = constant;
        min_penalty = MIN(min_penalty, constant);
    }
    return min_penalty;
}

float fit_compute_template_priors(const struct prior_slice *slice, float *prior)
{
    size_t tile_count = (slice->template_count + FIT_TILE_SIZE - 1) / FIT_TILE_SIZE;
    memset(prior, 0, tile_count * FIT_PRIOR_ROW_COUNT * FIT_TILE_SIZE * sizeof *prior);
    float min_penalty = slice->has_population_prior ? write_population_rows(slice, prior)
                                                    : write_weight_rows(slice, prior);
    if (slice->survey_prior)
        min_penalty = add_survey_prior(slice, prior);
    for (size_t slot = 0; slot < slice->template_count; slot++)
        *get_prior_value(prior, slot, FIT_PRIOR_ROW_CONSTANT) -= min_penalty;
    if (!slice->has_population_prior)
        return min_penalty;
    return min_penalty - 2 * (float)log(compute_volume_element(slice->cosmology, slice->redshift));
}
