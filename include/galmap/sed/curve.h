/* A piecewise linear function of wavelength: a filter response or a dust law. */
#pragma once

struct sed_curve {
    int point_count;    /* at least 2 */
    double *wavelength; /* positive, non-decreasing */
    double *value;
};

/* Returns the nearest end value for a wavelength outside the curve. */
double sed_curve_evaluate(const struct sed_curve *curve, double wavelength);

void sed_curve_free(struct sed_curve *curve);

/* Returns the last index i < point_count - 1 with points[i] <= x, or 0 if there is none. */
int sed_find_interval(const double *points, int point_count, double x);
