#include "galmap/sed/dust.h"

#include <math.h>
#include <strings.h>

#include "curve_file.h"

/* Evaluates the line through `law` at the wavelengths `inner` and `outer`, clamped at 0. */
static double extrapolate_linearly(double (*law)(double), double inner, double outer,
                                   double wavelength)
{
    return fmax(0, law(outer) + (law(outer) - law(inner)) * (wavelength - outer) / (outer - inner));
}

static double evaluate_calzetti_formula(double wavelength)
{
    double x = 1e4 / wavelength;
    if (wavelength < 6300)
        return 2.659 * (-2.156 + x * (1.509 + x * (-0.198 + x * 0.011))) + 4.05;
    return 2.659 * (-1.857 + 1.040 * x) + 4.05;
}

double dust_evaluate_calzetti(double wavelength)
{
    if (wavelength < 1200)
        return extrapolate_linearly(evaluate_calzetti_formula, 1100, 1200, wavelength);
    if (wavelength > 22000)
        return extrapolate_linearly(evaluate_calzetti_formula, 21900, 22000, wavelength);
    return evaluate_calzetti_formula(wavelength);
}

static double evaluate_polynomial(const double *coefficients, int coefficient_count, double x)
{
    double sum = 0;
    while (coefficient_count--)
        sum = sum * x + coefficients[coefficient_count];
    return sum;
}

static double evaluate_cardelli_formula(double wavelength)
{
    static const double optical_a[] = {1,       0.17699, -0.50447, -0.02427,
                                       0.72085, 0.01979, -0.77530, 0.32999};
    static const double optical_b[] = {0,        1.41338,  2.28305, 1.07233,
                                       -5.38434, -0.62251, 5.30260, -2.09002};
    static const double far_uv_a[] = {-1.073, -0.628, 0.137, -0.070};
    static const double far_uv_b[] = {13.670, 4.257, -0.420, 0.374};
    const double r_v = 3.1, x = 1e4 / wavelength;
    if (x < 1.1)
        return (r_v * 0.574 - 0.527) * pow(x, 1.61);
    if (x < 3.3)
        return r_v * evaluate_polynomial(optical_a, 8, x - 1.82) +
               evaluate_polynomial(optical_b, 8, x - 1.82);
    if (x > 8)
        return r_v * evaluate_polynomial(far_uv_a, 4, x - 8) +
               evaluate_polynomial(far_uv_b, 4, x - 8);
    double y = fmax(0, x - 5.9);
    double a =
        1.752 - 0.316 * x - 0.104 / (pow(x - 4.67, 2) + 0.341) - y * y * (0.04473 + 0.009779 * y);
    double b =
        -3.090 + 1.825 * x + 1.206 / (pow(x - 4.62, 2) + 0.263) + y * y * (0.2130 + 0.1207 * y);
    return r_v * a + b;
}

double dust_evaluate_milky_way(double wavelength)
{
    return wavelength < 1000
               ? extrapolate_linearly(evaluate_cardelli_formula, 1100, 1000, wavelength)
               : evaluate_cardelli_formula(wavelength);
}

constexpr int PEI_TERM_COUNT = 6;

struct pei_term {
    double a, centre, b, n; /* `centre` is in Angstrom */
};

/* The sum of the terms is A(wavelength) / A(B), and A(B) / E(B-V) = 1 + r_v. */
static double evaluate_pei_formula(const struct pei_term *terms, double r_v, double wavelength)
{
    double sum = 0;
    for (const struct pei_term *term = terms; term < terms + PEI_TERM_COUNT; term++) {
        double power = pow(wavelength / term->centre, term->n);
        sum += term->a / (power + 1 / power + term->b);
    }
    return (1 + r_v) * sum;
}

double dust_evaluate_lmc(double wavelength)
{
    static const struct pei_term terms[PEI_TERM_COUNT] = {
        {175, 460, 90, 2},        {19, 800, 5.5, 4.5},      {0.023, 2200, -1.95, 2},
        {0.005, 9.7e4, -1.95, 2}, {0.006, 1.8e5, -1.80, 2}, {0.020, 2.5e5, 0, 2}};
    return evaluate_pei_formula(terms, 3.16, wavelength);
}

double dust_evaluate_smc(double wavelength)
{
    static const struct pei_term terms[PEI_TERM_COUNT] = {
        {185, 420, 90, 2},        {27, 800, 5.5, 4},        {0.005, 2200, -1.95, 2},
        {0.010, 9.7e4, -1.95, 2}, {0.012, 1.8e5, -1.80, 2}, {0.030, 2.5e5, 0, 2}};
    return evaluate_pei_formula(terms, 2.93, wavelength);
}

const char *const dust_law_names[] = {"calzetti", "milky_way", "lmc", "smc", nullptr};
static double (*const formulae[])(double) = {dust_evaluate_calzetti, dust_evaluate_milky_way,
                                             dust_evaluate_lmc, dust_evaluate_smc};

static bool validate_table(const struct sed_curve *table, const char *path, struct error *error)
{
    /* A table that does not cover the B and V bands has another wavelength unit. */
    double min_wavelength = table->wavelength[0];
    double max_wavelength = table->wavelength[table->point_count - 1];
    if (min_wavelength > 4400 || max_wavelength < 5500)
        return error_set(error,
                         "%s: the dust law spans wavelengths %g to %g, which does not cover the B "
                         "and V bands (4400 to 5500); specify wavelengths in Angstrom",
                         path, min_wavelength, max_wavelength);
    for (int i = 0; i < table->point_count; i++)
        if (table->value[i] < -1 || table->value[i] > 1e4)
            return error_set(error,
                             "%s: k is %g at %g Angstrom, outside -1 to 10000; specify "
                             "A / E(B-V), not (A - A(V)) / E(B-V)",
                             path, table->value[i], table->wavelength[i]);
    return true;
}

bool dust_load_law(struct dust_law *law, const char *name, struct error *error)
{
    *law = (struct dust_law){};
    for (int i = 0; dust_law_names[i]; i++)
        if (strcasecmp(name, dust_law_names[i]) == 0) {
            law->formula = formulae[i];
            return true;
        }
    return sed_curve_read_file(&law->table, name, error) &&
           validate_table(&law->table, name, error);
}

double dust_evaluate_law(const struct dust_law *law, double wavelength)
{
    return law->formula ? law->formula(wavelength) : sed_curve_evaluate(&law->table, wavelength);
}

void dust_law_free(struct dust_law *law)
{
    if (law)
        sed_curve_free(&law->table);
}
