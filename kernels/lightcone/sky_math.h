/* The arithmetic of one row. It uses only IEEE operations, so that every instruction set and the
 * GPU give the same bits, and has no branches, so that loops over it vectorise. */
#pragma once

#include <math.h>

#include "galmap/kernels/lightcone/sky.h"

#ifdef __CUDACC__
#define UNROLL_FULLY _Pragma("unroll")
#else
#define UNROLL_FULLY _Pragma("GCC unroll 32")
#endif

#define ROW_FUNCTION ELEMENTWISE __attribute__((always_inline))

/* atan2(y, x) in degrees, with an error below 1e-13. Multiples of 45 are exact, and (0, 0) is 0. */
ROW_FUNCTION double compute_angle(double y, double x)
{
    /* atan(t) / t in degrees, as a polynomial in t^2 for |t| <= tan(22.5 degrees). */
    const double series[] = {1.2124164757261682,  -2.492502065323845, 3.259643689403426,
                             -3.8046672702592508, 4.4060302910446785, -5.208630171544352,
                             6.366194939157272,   -8.185111300081305, 11.45915590197511,
                             -19.098593171024714, 57.295779513082316};
    const bool is_steep = fabs(y) > fabs(x);
    const double low = is_steep ? fabs(x) : fabs(y), high = is_steep ? fabs(y) : fabs(x);
    const bool is_diagonal = low > 0.41421356237309503 * high;
    const double denominator = is_diagonal ? low + high : high;
    const double t = (is_diagonal ? low - high : low) / (denominator > 0 ? denominator : 1);
    double sum = series[0];
    UNROLL_FULLY
    for (int i = 1; i < 11; i++)
        sum = sum * (t * t) + series[i];
    double angle = (is_diagonal ? 45.0 : 0.0) + t * sum;
    angle = is_steep ? 90 - angle : angle;
    angle = x < 0 ? 180 - angle : angle;
    return y < 0 ? -angle : angle;
}

ROW_FUNCTION double compute_ra(double x, double y)
{
    const double angle = compute_angle(y, x), ra = angle < 0 ? angle + 360 : angle;
    return ra < 360 ? ra : 360 - 0x1p-44;
}

ROW_FUNCTION double compute_dec(double x, double y, double z)
{
    return compute_angle(z, sqrt(x * x + y * y));
}

ROW_FUNCTION double compute_redshift(const struct redshift_series *series, double distance)
{
    const double x = distance * series->scale - 1;
    double current = 0, previous = 0; /* Clenshaw's recurrence */
    UNROLL_FULLY
    for (int i = REDSHIFT_SERIES_TERM_COUNT - 1; i > 0; i--) {
        const double next = 2 * x * current + (series->coefficients[i] - previous);
        previous = current;
        current = next;
    }
    const double w = distance * (x * current + (series->coefficients[0] - previous));
    double redshift = w * (2 - w) / ((1 - w) * (1 - w));
    redshift = redshift > series->min_redshift ? redshift : series->min_redshift;
    return redshift < series->max_redshift ? redshift : series->max_redshift;
}

ROW_FUNCTION void project_row(const struct redshift_series *series,
                              const struct sky_vectors *vectors, size_t row,
                              const struct sky_coordinates *coordinates)
{
    const double speed_of_light = 299792.458; /* km/s */
    const double x = vectors->position[0][row], y = vectors->position[1][row],
                 z = vectors->position[2][row];
    const double distance = sqrt(x * x + y * y + z * z);
    const double beta = (x * vectors->velocity[0][row] + y * vectors->velocity[1][row] +
                         z * vectors->velocity[2][row]) /
                        (distance > 0 ? distance * speed_of_light : 1);
    const double redshift = compute_redshift(series, distance);
    coordinates->ra[row] = compute_ra(x, y);
    coordinates->dec[row] = compute_dec(x, y, z);
    coordinates->cosmological_redshift[row] = redshift;
    coordinates->redshift[row] = redshift + (1 + redshift) * beta;
}
