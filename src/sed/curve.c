#include "galmap/sed/curve.h"

#include <stdlib.h>

int sed_find_interval(const double *points, int point_count, double x)
{
    int low = 0, high = point_count - 1;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (points[middle] <= x)
            low = middle;
        else
            high = middle;
    }
    return low;
}

double sed_curve_evaluate(const struct sed_curve *curve, double wavelength)
{
    const double *x = curve->wavelength, *y = curve->value;
    if (wavelength <= x[0])
        return y[0];
    if (wavelength >= x[curve->point_count - 1])
        return y[curve->point_count - 1];
    int i = sed_find_interval(x, curve->point_count, wavelength);
    return y[i] + (y[i + 1] - y[i]) * (wavelength - x[i]) / (x[i + 1] - x[i]);
}

void sed_curve_free(struct sed_curve *curve)
{
    if (!curve)
        return;
    free(curve->wavelength);
    free(curve->value);
    *curve = (struct sed_curve){};
}
