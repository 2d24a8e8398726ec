/* A rest-frame template correction: ln(observed flux / model flux) as a sum of curves, each
 * piecewise linear in ln(wavelength) and multiplied by one term of the model's properties. */
#pragma once

constexpr int CORRECTION_TERM_COUNT = 3;
/* The knots are evenly spaced in ln(wavelength). The curves are constant beyond them. */
constexpr int CORRECTION_KNOT_COUNT = 40;
constexpr double CORRECTION_MIN_WAVELENGTH = 1000;  /* Angstrom */
constexpr double CORRECTION_MAX_WAVELENGTH = 40000; /* Angstrom */

enum correction_term {
    CORRECTION_TERM_CONSTANT,
    CORRECTION_TERM_SSFR,
    CORRECTION_TERM_EBV,
};

struct template_correction {
    float coefficients[CORRECTION_TERM_COUNT][CORRECTION_KNOT_COUNT];
};

/* For the models of Bruzual & Charlot (2003), from scripts/learn_template_correction.py. */
extern const struct template_correction correction_bc03;

/* A wavelength has the weight 1 - fraction at knot `index`, and `fraction` at the next. */
struct correction_knot {
    int index;
    double fraction;
};

/* `wavelength` is in Angstrom, in the rest frame. */
struct correction_knot correction_find_knot(double wavelength);

/* `log_ssfr` is log10(sSFR yr), and may be -INFINITY. */
void correction_compute_terms(double log_ssfr, double ebv, double terms[CORRECTION_TERM_COUNT]);

/* Returns ln(observed flux / model flux). */
double correction_evaluate(const struct template_correction *correction,
                           const double terms[CORRECTION_TERM_COUNT], double wavelength);
