/* `prior.population`: the mass functions of a synthetic survey's galaxies, by redshift and class.
 * doc/observe.md states the method. All functions are local. */
#pragma once

#include "galmap/som/map.h"

/* A class is a range of sSFR times the age of the Universe, of E(B-V), and of age over the age of
 * the Universe. */
constexpr int SURVEY_PRIOR_CLASS_COUNT = 8 * 5 * 3;

/* `log_ssfr` is log10(sSFR yr), and `log_age` and `log_universe_age` are log10 of years. */
int survey_prior_classify_galaxy(double log_ssfr, double ebv, double log_age,
                                 double log_universe_age);

/* Mass functions add through their values at these log10 stellar masses in Msun, which determine
 * the three parameters of a Schechter function. */
constexpr int SURVEY_PRIOR_MASS_COUNT = 3;
constexpr double SURVEY_PRIOR_LOG_MASSES[SURVEY_PRIOR_MASS_COUNT] = {8.5, 10, 10.9};
constexpr double SURVEY_PRIOR_MIN_LOG_CHARACTERISTIC_MASS = 10.3;
constexpr double SURVEY_PRIOR_MAX_LOG_CHARACTERISTIC_MASS = 11.5;

/* dn / d ln M at those masses, in Mpc^-3. */
struct mass_densities {
    double values[SURVEY_PRIOR_MASS_COUNT];
};

struct survey_prior_bin {
    double redshift; /* the mean of its galaxies */
    struct mass_densities classes[SURVEY_PRIOR_CLASS_COUNT];
};

/* One allocation, which free releases. */
struct survey_prior {
    double min_redshift, max_redshift;
    double builtin_weight; /* of the built-in prior, which is added to the survey's */
    size_t bin_count;
    struct survey_prior_bin bins[]; /* in order of redshift */
};

/* The survey's densities at one redshift, per unit weight of a library's models. Each class is
 * divided among its models that are younger than the Universe. */
struct survey_prior_slice {
    struct mass_densities classes[SURVEY_PRIOR_CLASS_COUNT];
    struct mass_densities *cells; /* [cell], the mean over its models; the caller frees it */
};

struct survey_prior_slice survey_prior_compute_slice(const struct survey_prior *prior,
                                                     const struct som_map *map, double redshift);

/* dn / d ln M = exp(log_density) u^slope exp(-u), with u = M / 10^log_characteristic_mass. */
struct schechter_function {
    double log_density, slope, log_characteristic_mass;
};

/* As in kernels/fit/prior.h, a power law replaces the exponential at high masses. */
double schechter_compute_log_density(struct schechter_function function, double log_mass);

/* The function that approximates the prior of a template: its `weight` times `densities`,
 * plus the weighted built-in function. */
struct schechter_function survey_prior_combine_functions(const struct survey_prior *prior,
                                                         const struct mass_densities *densities,
                                                         double weight,
                                                         struct schechter_function builtin);
