/* A main sequence whose turn-off mass decreases with age, and giants of one temperature. */
#include "stellar_population.h"

#include <math.h>

#include "galmap/core/memory.h"
#include "galmap/sed/igm.h"

constexpr double SECOND_RADIATION_CONSTANT = 1.438777e8; /* hc / k, in Angstrom K */
constexpr double SOLAR_METALLICITY = 0.02;

constexpr int AGE_COUNT = 108;        /* 0, then 0.05 dex apart from 1e5 to 2e10 years */
constexpr int WAVELENGTH_COUNT = 600; /* from 90 Angstrom to 10 microns */
constexpr int MASS_COUNT = 60;        /* from 0.1 to 100 Msun */

struct star {
    double mass, number, luminosity, lifetime, remnant_mass; /* solar units and years */
    double temperature;
};

/* A logistic function of ln(x / centre) / width, from 0 to 1. */
static double compute_sigmoid(double x, double centre, double width)
{
    return 1 / (1 + pow(centre / x, 1 / width));
}

/* A Gaussian in ln(x / centre) with standard deviation `width` and peak 1. */
static double compute_lognormal(double x, double centre, double width)
{
    return exp(-0.5 * pow(log(x / centre) / width, 2));
}

static struct star create_star(int index, double relative_metallicity)
{
    double m = 0.1 * pow(1000, (index + 0.5) / MASS_COUNT);
    return (struct star){
        .mass = m,
        .number = m < 1 ? 3.57 * compute_lognormal(m, 0.079, 0.69 * M_LN10) : pow(m, -1.3),
        .luminosity = 1.3 * pow(m, 4) / pow(1 + pow(m / 8, 1.5), 1.5),
        .lifetime = 3e6 + 1e10 * pow(m, -3) + 4e8 * pow(m, -1.5),
        .remnant_mass = fmin(m, m < 8 ? 0.45 + 0.09 * m : 1.4),
        .temperature =
            fmin(45000, 5900 * pow(m, m < 1 ? 0.35 : 0.65)) * pow(relative_metallicity, -0.04),
    };
}

/* In Lsun per Angstrom, normalised to 1 Lsun. */
static void compute_star_spectrum(double temperature, double relative_metallicity,
                                  const double *wavelength, double *spectrum)
{
    double balmer = 1.1 * compute_lognormal(temperature, 10000, 0.4);
    double blanketing =
        pow(relative_metallicity, 0.3) * (1 - compute_sigmoid(temperature, 6500, 0.15));
    double lyman_series = 5 * (1 - compute_sigmoid(temperature, 15000, 0.15));
    double lyman_limit = 0.7 + 12 * (1 - compute_sigmoid(temperature, 28000, 0.1));
    double total = 0;
    for (int w = 0; w < WAVELENGTH_COUNT; w++) {
        double lambda = wavelength[w], x = SECOND_RADIATION_CONSTANT / (lambda * temperature);
        double depth =
            balmer * (1 - compute_sigmoid(lambda, 3750, 0.012)) * fmin(1, pow(lambda / 3650, 2)) +
            blanketing * (0.6 * (1 - compute_sigmoid(lambda, 4000, 0.01)) + 1 -
                          compute_sigmoid(lambda, 2900, 0.1)) +
            lyman_series * (1 - compute_sigmoid(lambda, 1200, 0.05)) +
            lyman_limit * (lambda < IGM_LYMAN_LIMIT);
        /* The opacity of cool stars has a minimum near 1.6 microns. */
        depth -= 0.3 * (temperature < 5000) * compute_lognormal(lambda, 16000, 0.2);
        spectrum[w] = pow(lambda, -5) / expm1(fmin(x, 60)) * exp(-depth);
        total += spectrum[w] * lambda * log(wavelength[1] / wavelength[0]);
    }
    for (int w = 0; w < WAVELENGTH_COUNT; w++)
        spectrum[w] /= total;
}

static void add_spectrum(struct ssp *ssp, int age, double luminosity, const double *spectrum)
{
    for (int w = 0; w < WAVELENGTH_COUNT; w++)
        ssp->luminosity[age * WAVELENGTH_COUNT + w] += (float)(luminosity * spectrum[w]);
}

struct ssp mock_build_ssp(double metallicity)
{
    struct ssp ssp = {
        .age_count = AGE_COUNT,
        .wavelength_count = WAVELENGTH_COUNT,
        .age = NEW(double, AGE_COUNT),
        .wavelength = NEW(double, WAVELENGTH_COUNT),
        .luminosity = NEW_ZEROED(float, AGE_COUNT * WAVELENGTH_COUNT),
        .mass = NEW_ZEROED(double, AGE_COUNT),
        .remnant_mass = NEW_ZEROED(double, AGE_COUNT),
        .metallicity = metallicity,
        .imf = "Chabrier, 0.1 to 100 Msun",
        .is_synthetic = true,
    };
    for (int a = 0; a < AGE_COUNT; a++)
        ssp.age[a] = a == 0 ? 0 : 1e5 * pow(2e5, (a - 1.0) / (AGE_COUNT - 2));
    for (int w = 0; w < WAVELENGTH_COUNT; w++)
        ssp.wavelength[w] = 90 * pow(1e5 / 90, w / (WAVELENGTH_COUNT - 1.0));

    double relative_metallicity = metallicity / SOLAR_METALLICITY, formed_mass = 0;
    for (int i = 0; i < MASS_COUNT; i++)
        formed_mass +=
            create_star(i, relative_metallicity).number * create_star(i, relative_metallicity).mass;

    double main_sequence_luminosity[AGE_COUNT] = {}, spectrum[WAVELENGTH_COUNT];
    for (int i = 0; i < MASS_COUNT; i++) {
        struct star star = create_star(i, relative_metallicity);
        compute_star_spectrum(star.temperature, relative_metallicity, ssp.wavelength, spectrum);
        for (int a = 0; a < AGE_COUNT; a++) {
            double remnant_fraction = a == 0 ? 0 : compute_sigmoid(ssp.age[a], star.lifetime, 0.08);
            double number = star.number / formed_mass,
                   luminosity = number * (1 - remnant_fraction) * star.luminosity;
            add_spectrum(&ssp, a, luminosity, spectrum);
            main_sequence_luminosity[a] += luminosity;
            ssp.remnant_mass[a] += number * remnant_fraction * star.remnant_mass;
            ssp.mass[a] += number * ((1 - remnant_fraction) * star.mass +
                                     remnant_fraction * star.remnant_mass);
        }
    }
    /* Giants appear after 7 Myr, and dominate the luminosity at ages above a few Gyr. */
    compute_star_spectrum(4000 * pow(relative_metallicity, -0.05), relative_metallicity,
                          ssp.wavelength, spectrum);
    for (int a = 1; a < AGE_COUNT; a++) {
        double giant_ratio =
            0.15 * compute_sigmoid(ssp.age[a], 7e6, 0.1) + 0.55 * pow(ssp.age[a] / 1e9, 0.45);
        add_spectrum(&ssp, a, main_sequence_luminosity[a] * giant_ratio, spectrum);
    }
    return ssp;
}
