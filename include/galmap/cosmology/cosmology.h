/* A flat cosmology of matter and a cosmological constant. Radiation is neglected. */
#pragma once

struct cosmology {
    double h;       /* H0 in 100 km/s/Mpc */
    double omega_m; /* in (0, 1] */
};

/* The age of the Universe at redshift z >= 0, in years. */
double cosmology_compute_age(const struct cosmology *cosmology, double z);

/* The distance to redshift z >= 0, in comoving Mpc. */
double cosmology_compute_comoving_distance(const struct cosmology *cosmology, double z);

/* The same with a relative error of 1e-12 instead of 1e-7, in about 3 microseconds. */
double cosmology_compute_precise_distance(const struct cosmology *cosmology, double z);

/* The inverse of cosmology_compute_precise_distance, for a distance from 0 to the horizon. */
double cosmology_find_redshift(const struct cosmology *cosmology, double distance);

/* 5 log10(luminosity distance / 10 pc). Returns 0 at z = 0, so that apparent magnitudes there are
 * absolute magnitudes. Takes about 100 ns. */
double cosmology_compute_distance_modulus(const struct cosmology *cosmology, double z);
