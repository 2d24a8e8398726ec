/* The prior over redshift, stellar mass and type: evolving mass functions of star-forming and
 * quenched galaxies, times the comoving volume. doc/fitting-method.md states it. All functions are
 * local.
 */
#pragma once

#include "galmap/cosmology/cosmology.h"
#include "galmap/kernels/fit/bvh.h"
#include "survey_prior.h"

struct prior_slice {
    const struct fit_bvh *bvh; /* with its values and log_mean_flux filled */
    size_t template_count;
    const struct cosmology *cosmology;
    double redshift;
    double distance_factor; /* 10^(0.4 distance modulus) */
    /* If false, the prior is flat in redshift and mass, and has only the templates' weights. */
    bool has_population_prior;
    const struct survey_prior *survey_prior; /* optional; added to the population prior */
    const struct som_map *map;
    bool has_library_models; /* the templates are models instead of cells */
};

/* Writes the array that fit_bvh.prior points to. Returns -2 ln of the slice's highest prior per
 * unit redshift, which completes the templates' penalties. */
float fit_compute_template_priors(const struct prior_slice *slice, float *prior);

/* The built-in dn / d ln M of all types, in Mpc^-3, at log10 of a stellar mass in Msun. */
double fit_compute_population_density(double redshift, double log_mass);
