#include "galmap/cosmology/cosmology.h"

#include <math.h>

constexpr double HUBBLE_TIME = 9.777922217e9;  /* years / h */
constexpr double HUBBLE_DISTANCE = 2997.92458; /* Mpc / h */

double cosmology_compute_age(const struct cosmology *cosmology, double z)
{
    double matter_only_age = 2.0 / 3.0 / sqrt(cosmology->omega_m * pow(1 + z, 3));
    double x = sqrt((1 / cosmology->omega_m - 1) / pow(1 + z, 3));
    return HUBBLE_TIME / cosmology->h * matter_only_age * (x > 0 ? asinh(x) / x : 1);
}

constexpr int PRECISE_STEP_COUNT = 1024;

/* The derivative of the distance with respect to u = (1 + z)^-1/2 is inversely proportional to
 * this. */
static double compute_expansion_term(const struct cosmology *cosmology, double u)
{
    double u3 = u * u * u;
    return sqrt(cosmology->omega_m + (1 - cosmology->omega_m) * u3 * u3);
}

/* Simpson's rule from u = 1 - width to 1. The integrand is nearly constant in u, so 32 steps give a
 * relative error of 1e-7. */
static inline double integrate_distance(const struct cosmology *cosmology, double width,
                                        int step_count)
{
    double step = width / step_count, sum = 0;
    for (int i = 0; i <= step_count; i++) {
        double weight = i == 0 || i == step_count ? 1 : i % 2 ? 4 : 2;
        sum += weight / compute_expansion_term(cosmology, 1 - i * step);
    }
    return HUBBLE_DISTANCE / cosmology->h * 2 * sum * step / 3;
}

double cosmology_compute_comoving_distance(const struct cosmology *cosmology, double z)
{
    return integrate_distance(cosmology, 1 - 1 / sqrt(1 + z), 32);
}

double cosmology_compute_precise_distance(const struct cosmology *cosmology, double z)
{
    return integrate_distance(cosmology, -expm1(-log1p(z) / 2), PRECISE_STEP_COUNT);
}

/* Newton's method. The distance is convex in the width, so it converges from above. */
double cosmology_find_redshift(const struct cosmology *cosmology, double distance)
{
    const double scale = 2 * HUBBLE_DISTANCE / cosmology->h;
    double width = fmin(distance / scale, 1), correction;
    do {
        correction = (integrate_distance(cosmology, width, PRECISE_STEP_COUNT) - distance) / scale *
                     compute_expansion_term(cosmology, 1 - width);
        width -= correction;
    } while (correction > 1e-10 * width);
    return expm1(-2 * log1p(-width));
}

double cosmology_compute_distance_modulus(const struct cosmology *cosmology, double z)
{
    if (z == 0)
        return 0;
    return 25 + 5 * log10((1 + z) * cosmology_compute_comoving_distance(cosmology, z));
}
