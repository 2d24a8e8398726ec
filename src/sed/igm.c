#include "galmap/sed/igm.h"

#include <math.h>

constexpr int INOUE_LINE_COUNT = 39;
constexpr int MADAU_LINE_COUNT = 4;

/* Table 2 of Inoue et al., starting at Lyman alpha: the low-redshift coefficients of the forest and
 * of damped Lyman alpha systems. The high-redshift coefficients follow from continuity. */
static const double inoue_forest[INOUE_LINE_COUNT] = {
    1.690e-2, 4.692e-3, 2.239e-3, 1.319e-3, 8.707e-4, 6.178e-4, 4.609e-4, 3.569e-4,
    2.843e-4, 2.318e-4, 1.923e-4, 1.622e-4, 1.385e-4, 1.196e-4, 1.043e-4, 9.174e-5,
    8.128e-5, 7.251e-5, 6.505e-5, 5.868e-5, 5.319e-5, 4.843e-5, 4.427e-5, 4.063e-5,
    3.738e-5, 3.454e-5, 3.199e-5, 2.971e-5, 2.766e-5, 2.582e-5, 2.415e-5, 2.263e-5,
    2.126e-5, 2.000e-5, 1.885e-5, 1.779e-5, 1.682e-5, 1.593e-5, 1.510e-5};
static const double inoue_damped[INOUE_LINE_COUNT] = {
    1.617e-4, 1.545e-4, 1.498e-4, 1.460e-4, 1.429e-4, 1.402e-4, 1.377e-4, 1.355e-4,
    1.335e-4, 1.316e-4, 1.298e-4, 1.281e-4, 1.265e-4, 1.250e-4, 1.236e-4, 1.222e-4,
    1.209e-4, 1.197e-4, 1.185e-4, 1.173e-4, 1.162e-4, 1.151e-4, 1.140e-4, 1.130e-4,
    1.120e-4, 1.110e-4, 1.101e-4, 1.091e-4, 1.082e-4, 1.073e-4, 1.065e-4, 1.056e-4,
    1.048e-4, 1.040e-4, 1.032e-4, 1.024e-4, 1.017e-4, 1.009e-4, 1.002e-4};

static const double madau_forest[MADAU_LINE_COUNT] = {3.6e-3, 1.7e-3, 1.2e-3, 9.3e-4};

/* The functions below return optical depths, with x = 1 + z(absorber) and s = 1 + z(source). */

static double compute_inoue_line_depth(int line, double x)
{
    double forest = x < 2.2   ? pow(x, 1.2)
                    : x < 5.7 ? 0.139297 * pow(x, 3.7)
                              : 0.00607283 * pow(x, 5.5);
    return inoue_forest[line] * forest + inoue_damped[line] * x * x * (x < 3 ? 1 : x / 3);
}

static double compute_inoue_forest_continuum(double x, double s)
{
    if (s < 2.2)
        return 0.325 * (pow(x, 1.2) - pow(s, -0.9) * pow(x, 2.1));
    if (s < 5.7)
        return 2.55e-2 * pow(s, 1.6) * pow(x, 2.1) +
               (x < 2.2 ? 0.325 * pow(x, 1.2) - 0.250 * pow(x, 2.1) : -2.55e-2 * pow(x, 3.7));
    return 5.22e-4 * pow(s, 3.4) * pow(x, 2.1) +
           (x < 2.2   ? 0.325 * pow(x, 1.2) - 3.14e-2 * pow(x, 2.1)
            : x < 5.7 ? 0.218 * pow(x, 2.1) - 2.55e-2 * pow(x, 3.7)
                      : -5.22e-4 * pow(x, 5.5));
}

static double compute_inoue_damped_continuum(double x, double s)
{
    if (s < 3)
        return 0.211 * s * s - 7.66e-2 * pow(s, 2.3) * pow(x, -0.3) - 0.135 * x * x;
    return 4.70e-2 * s * s * s - 1.78e-2 * pow(s, 3.3) * pow(x, -0.3) +
           (x < 3 ? 0.634 - 0.135 * x * x - 0.291 * pow(x, -0.3) : -2.92e-2 * x * x * x);
}

static double compute_madau_continuum(double x, double s)
{
    return 0.25 * x * x * x * (pow(s, 0.46) - pow(x, 0.46)) +
           9.4 * pow(x, 1.5) * (pow(s, 0.18) - pow(x, 0.18)) -
           0.7 * x * x * x * (pow(x, -1.32) - pow(s, -1.32)) -
           0.023 * (pow(s, 1.68) - pow(x, 1.68));
}

static double compute_optical_depth(enum igm_model model, double wavelength, double s)
{
    double depth = 0;
    for (int line = 0; line < (model == IGM_INOUE ? INOUE_LINE_COUNT : MADAU_LINE_COUNT); line++) {
        double upper_level = line + 2;
        double x = wavelength * s * (1 - 1 / (upper_level * upper_level)) / IGM_LYMAN_LIMIT;
        if (x > 1 && x < s)
            depth += model == IGM_INOUE ? compute_inoue_line_depth(line, x)
                                        : madau_forest[line] * pow(x, 3.46);
    }
    if (wavelength < IGM_LYMAN_LIMIT) {
        /* The fits are valid only for x >= 1. */
        double x = fmax(1, wavelength * s / IGM_LYMAN_LIMIT);
        double continuum = model == IGM_INOUE ? compute_inoue_forest_continuum(x, s) +
                                                    compute_inoue_damped_continuum(x, s)
                                              : compute_madau_continuum(x, s);
        depth += fmax(0, continuum);
    }
    return depth;
}

void igm_tabulate_transmission(struct igm_table *table, enum igm_model model, double z)
{
    for (int bin = 0; bin < IGM_BIN_COUNT; bin++) {
        double wavelength = IGM_LYMAN_ALPHA - (bin + 0.5);
        table->transmission[bin] =
            model == IGM_NONE ? 1 : exp(-compute_optical_depth(model, wavelength, 1 + z));
    }
}
