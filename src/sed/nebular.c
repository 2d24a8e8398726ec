#include "galmap/sed/nebular.h"

#include "galmap/core/memory.h"
#include "galmap/sed/curve.h"
#include "galmap/sed/igm.h"

constexpr double HBETA_PER_PHOTON = 4.757e-13; /* erg per ionising photon */
constexpr double PLANCK_TIMES_C = 1.98645e-8;  /* erg Angstrom */

/* Luminosities relative to H beta at Z = 0.0004, 0.004 and 0.008 or more. Hydrogen is case B at
 * 10,000 K; the others are the strong lines of Anders & Fritze-v. Alvensleben (2003).
 * Their [S III] total is divided in the ratio of the transition probabilities, 1 : 2.47. */
static const struct emission_line {
    double wavelength; /* Angstrom */
    double relative_luminosity[3];
} lines[] = {
    {1909, {0.000, 0.000, 0.180}},  /* C III] */
    {2326, {0.000, 0.000, 0.290}},  /* C II] */
    {2798, {0.000, 0.310, 0.070}},  /* Mg II */
    {3727, {0.489, 1.791, 3.010}},  /* [O II] */
    {3869, {0.295, 0.416, 0.300}},  /* [Ne III] */
    {3889, {0.203, 0.192, 0.107}},  /* H zeta and He I */
    {3970, {0.270, 0.283, 0.159}},  /* H epsilon and [Ne III] */
    {4102, {0.259, 0.259, 0.259}},  /* H delta */
    {4340, {0.468, 0.468, 0.468}},  /* H gamma */
    {4861, {1.000, 1.000, 1.000}},  /* H beta */
    {4959, {1.097, 1.617, 1.399}},  /* [O III] */
    {5007, {3.159, 4.752, 4.081}},  /* [O III] */
    {5876, {0.096, 0.108, 0.140}},  /* He I */
    {6300, {0.008, 0.041, 0.130}},  /* [O I] */
    {6548, {0.005, 0.059, 0.136}},  /* [N II] */
    {6563, {2.863, 2.863, 2.863}},  /* H alpha */
    {6583, {0.015, 0.175, 0.404}},  /* [N II] */
    {6716, {0.037, 0.188, 0.300}},  /* [S II] */
    {6731, {0.029, 0.138, 0.210}},  /* [S II] */
    {9069, {0.000, 0.147, 0.378}},  /* [S III] */
    {9531, {0.000, 0.363, 0.932}},  /* [S III] */
    {10938, {0.090, 0.090, 0.090}}, /* Paschen gamma */
    {12818, {0.163, 0.163, 0.163}}, /* Paschen beta */
    {18751, {0.338, 0.338, 0.338}}, /* Paschen alpha */
    {40512, {0.080, 0.080, 0.080}}, /* Brackett alpha */
};

/* The trapezoidal quadrature weight of wavelength i, in Angstrom. */
static double get_node_width(const struct ssp *ssp, int i)
{
    int lower = i > 0 ? i - 1 : i, upper = i + 1 < ssp->wavelength_count ? i + 1 : i;
    return (ssp->wavelength[upper] - ssp->wavelength[lower]) / 2;
}

/* Sets the Lyman continuum to 0, and returns the resulting H beta luminosity in Lsun. */
static double absorb_lyman_continuum(const struct ssp *ssp, float *spectrum)
{
    double photon_rate = 0;
    for (int i = 0; i < ssp->wavelength_count && ssp->wavelength[i] < IGM_LYMAN_LIMIT; i++) {
        photon_rate += spectrum[i] * get_node_width(ssp, i) * ssp->wavelength[i] / PLANCK_TIMES_C;
        spectrum[i] = 0;
    }
    return photon_rate * HBETA_PER_PHOTON;
}

static void add_line(const struct ssp *ssp, float *spectrum, double centre, double luminosity)
{
    const double *wavelength = ssp->wavelength;
    if (centre < wavelength[0] || centre > wavelength[ssp->wavelength_count - 1])
        return;
    int i = sed_find_interval(wavelength, ssp->wavelength_count, centre);
    double fraction = (centre - wavelength[i]) / (wavelength[i + 1] - wavelength[i]);
    spectrum[i] += (float)(luminosity * (1 - fraction) / get_node_width(ssp, i));
    spectrum[i + 1] += (float)(luminosity * fraction / get_node_width(ssp, i + 1));
}

void nebular_add_lines(struct ssp *ssp)
{
    int metallicity_bin = ssp->metallicity < 0.00126 ? 0 : ssp->metallicity < 0.0057 ? 1 : 2;
    for (int age = 0; age < ssp->age_count; age++) {
        float *spectrum = ssp->luminosity + (size_t)age * ssp->wavelength_count;
        double hbeta_luminosity = absorb_lyman_continuum(ssp, spectrum);
        for (size_t k = 0; k < COUNT_OF(lines); k++)
            add_line(ssp, spectrum, lines[k].wavelength,
                     hbeta_luminosity * lines[k].relative_luminosity[metallicity_bin]);
    }
}
