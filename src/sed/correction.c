#include "galmap/sed/correction.h"

#include <math.h>

struct correction_knot correction_find_knot(double wavelength)
{
    double position = log(wavelength / CORRECTION_MIN_WAVELENGTH) /
                      log(CORRECTION_MAX_WAVELENGTH / CORRECTION_MIN_WAVELENGTH);
    position = fmin(fmax(position, 0), 1) * (CORRECTION_KNOT_COUNT - 1);
    int index = (int)fmin(position, CORRECTION_KNOT_COUNT - 2);
    return (struct correction_knot){index, position - index};
}

/* The terms saturate outside the range that spectroscopic samples constrain. */
void correction_compute_terms(double log_ssfr, double ebv, double terms[CORRECTION_TERM_COUNT])
{
    terms[CORRECTION_TERM_CONSTANT] = 1;
    terms[CORRECTION_TERM_SSFR] = fmin(fmax((log_ssfr + 9.75) / 1.25, -1), 1);
    terms[CORRECTION_TERM_EBV] = fmin(ebv, 0.6) / 0.3;
}

double correction_evaluate(const struct template_correction *correction,
                           const double terms[CORRECTION_TERM_COUNT], double wavelength)
{
    struct correction_knot knot = correction_find_knot(wavelength);
    double sum = 0;
    for (int t = 0; t < CORRECTION_TERM_COUNT; t++) {
        const float *values = correction->coefficients[t] + knot.index;
        sum += terms[t] * (values[0] + knot.fraction * (values[1] - values[0]));
    }
    return sum;
}
