/* Cosmology, and the numerics and parsers of sed/. */
#include <math.h>
#include <string.h>

#include "unit.h"

#include "galmap/core/memory.h"
#include "galmap/cosmology/cosmology.h"
#include "galmap/kernels/random.h"
#include "galmap/sed/dust.h"
#include "galmap/sed/filter.h"
#include "galmap/sed/ssp.h"
#include "galmap/sed/star_formation.h"
#include "sed/curve_file.h"

#define assert_near(actual, expected, tolerance)                                                   \
    assert_true(fabs((actual) - (expected)) <= (tolerance))

static double draw_uniform(uint64_t iteration, uint32_t counter)
{
    return random_get_uniform(random_generate_bits(1, 0, iteration, counter).word[0]);
}

static void test_matter_only_cosmology_matches_closed_forms(void **)
{
    struct cosmology matter_only = {1, 1};
    assert_near(cosmology_compute_age(&matter_only, 3), 9.777922217e9 / 12, 1);
    assert_near(cosmology_compute_comoving_distance(&matter_only, 3), 2997.92458, 1e-6);
    assert_near(cosmology_compute_age(&(struct cosmology){0.7, 0.3}, 0), 13.467e9, 1e6);
}

/* Linear interpolation between ages conserves the first two moments of the age distribution. */
static void test_mass_fractions_conserve_mass_and_mean_age(void **)
{
    const double ages[] = {0, 1e5, 3e6, 1e8, 1.1e8, 4e9, 2e10};
    for (int iteration = 0; iteration < 300; iteration++) {
        struct sfh history = {iteration % (SFH_CONSTANT + 1),
                              exp10(6 + 4 * draw_uniform(iteration, 0)),
                              exp10(7 + 3.3 * draw_uniform(iteration, 1))};
        double weights[COUNT_OF(ages)], mass = 0, mean_age = 0;
        sfh_compute_mass_fractions(&history, ages, COUNT_OF(ages), weights);
        for (size_t i = 0; i < COUNT_OF(ages); i++) {
            assert_true(weights[i] >= 0);
            mass += weights[i];
            mean_age += weights[i] * ages[i];
        }
        long double x = history.age / history.tau, tail = expl(-x),
                    first_moment = 1 - tail * (1 + x);
        long double mean_formation_time = history.shape == SFH_CONSTANT ? x / 2
                                          : history.shape == SFH_EXPONENTIAL
                                              ? first_moment / (1 - tail)
                                              : 2 - x * x * tail / first_moment;
        assert_near(mass, 1, 1e-12);
        assert_near(mean_age / history.age, (double)(1 - mean_formation_time / x), 1e-7);
    }
}

static void test_dust_laws_are_normalised_and_continuous(void **)
{
    double (*laws[])(double) = {dust_evaluate_calzetti, dust_evaluate_milky_way, dust_evaluate_lmc,
                                dust_evaluate_smc};
    const double expected_r_v[] = {4.05, 3.1, 3.16, 2.93};
    for (size_t i = 0; i < COUNT_OF(laws); i++) {
        assert_near(laws[i](5500), expected_r_v[i], 0.15);
        assert_near(laws[i](4400) - laws[i](5500), 1, 0.12);
        for (double wavelength = 90; wavelength < 1e7; wavelength *= 1.001) {
            assert_true(laws[i](wavelength) >= 0);
            assert_near(laws[i](wavelength * 1.001), laws[i](wavelength),
                        0.05 + 0.005 * laws[i](wavelength));
        }
    }
    assert_true(dust_evaluate_milky_way(2175) > dust_evaluate_milky_way(1800) + 1);
    assert_true(dust_evaluate_smc(2175) < dust_evaluate_smc(1800));
}

/* The fit of Inoue et al. is piecewise, with breakpoints at z = 1.2, 2 and 4.7. */
static void test_igm_transmission_is_continuous_in_redshift(void **)
{
    const double breakpoints[] = {1.2, 2, 4.7};
    for (size_t i = 0; i < COUNT_OF(breakpoints); i++) {
        struct igm_table below, above;
        igm_tabulate_transmission(&below, IGM_INOUE, breakpoints[i] - 1e-4);
        igm_tabulate_transmission(&above, IGM_INOUE, breakpoints[i] + 1e-4);
        for (double wavelength = 600; wavelength < 1300; wavelength += 7)
            assert_near(igm_get_transmission(&below, wavelength),
                        igm_get_transmission(&above, wavelength), 0.01);
        assert_true(igm_get_transmission(&above, 800) < igm_get_transmission(&above, 1100));
    }
}

/* A spectrum with constant f_nu has the same AB magnitude in every filter. */
static void test_flat_spectrum_magnitude_is_independent_of_filter(void **)
{
    constexpr int POINT_COUNT = 8;
    constexpr int WAVELENGTH_COUNT = 3000;
    static double wavelengths[WAVELENGTH_COUNT];
    for (int i = 0; i < WAVELENGTH_COUNT; i++)
        wavelengths[i] = 100 * pow(1.0025, i);
    struct igm_table no_absorption;
    igm_tabulate_transmission(&no_absorption, IGM_NONE, 0);
    for (int iteration = 0; iteration < 100; iteration++) {
        double x[POINT_COUNT], y[POINT_COUNT], z = 6 * draw_uniform(iteration, 0), flux = 0;
        for (int i = 0; i < POINT_COUNT; i++) {
            x[i] =
                i == 0 ? 1500 : x[i - 1] + (i == 4 ? 0 : exp10(4 * draw_uniform(iteration, 1 + i)));
            y[i] = draw_uniform(iteration, 100 + i);
        }
        struct filter_weights weights =
            filter_compute_weights(&(struct sed_curve){POINT_COUNT, x, y}, wavelengths,
                                   WAVELENGTH_COUNT, z, &no_absorption);
        for (int i = 0; i < weights.count; i++)
            flux += weights.values[i] / pow(wavelengths[weights.first_index + i], 2);
        double f_nu = SSP_SOLAR_LUMINOSITY / 2.99792458e18 / (4 * M_PI * pow(3.085677581e19, 2));
        assert_near(-2.5 * log10(flux / (1 + z)), -2.5 * log10(f_nu) - 48.6, 1e-4);
        free(weights.values);
    }
}

static void assert_curve_is_rejected(const char *text, const char *expected_message)
{
    struct sed_curve curve;
    struct error error = {};
    assert_false(sed_curve_parse_text(&curve, "f", text, strlen(text),
                                      (struct sed_curve_selection){},
                                      &(struct sed_curve_metadata){}, &error));
    assert_non_null(strstr(error.message, expected_message));
    sed_curve_free(&curve);
}

static void test_curve_errors_report_the_line_number(void **)
{
    assert_curve_is_rejected("4000 1\r\n5000 one\r\n", "f:2: only 1 of the row's 2 fields");
    assert_curve_is_rejected("4000 1\n5000 1\n4500 1", "f:3: the wavelength 4500 is out of order");
    assert_curve_is_rejected("# title\n4000,5;0,25\n", "f:2: expected a wavelength and a value");
    assert_curve_is_rejected("4000 1\n5000 nan\n", "f:2:");
    assert_curve_is_rejected("n/a 1\n5000 1\n6000 1\n", "f:1:");
    assert_curve_is_rejected("4000 1\n", "needs at least two rows");
}

/* Every proper prefix of the file must be rejected, without a read past its end. */
static void test_truncated_spectra_are_rejected(void **)
{
    const char text[] =
        "2 0 1e9\n0.1 100 1 1.35 0.1 100 1 1 1\n1 1 1 0 0 0 0 1 1 -2 F\nZ=0.02\n\n\n"
        "2 1000 2000\n2 1 2 0\n2 3 4 1 9\n2 1 1\n2 1 0.5\n"
        "2 0 0 2 0 0 2 0 0 2 0 0 2 0 0 2 0 0 2 0 0 2 0 0";
    for (size_t size = 0; size < sizeof text; size++) {
        char *copy = memcpy(malloc(size + (size == 0)), text, size);
        struct ssp ssp;
        struct error error = {};
        bool is_complete = size == strlen(text);
        assert_int_equal(ssp_parse_bytes(&ssp, "f", copy, size, &error), is_complete);
        if (is_complete) {
            assert_string_equal(ssp.imf, "Salpeter, 0.1 to 100 Msun");
            assert_true(ssp.metallicity == 0.02 && ssp.luminosity[3] == 4 && ssp.mass[1] == 0.5);
        }
        ssp_free(&ssp);
        free(copy);
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_matter_only_cosmology_matches_closed_forms),
        cmocka_unit_test(test_mass_fractions_conserve_mass_and_mean_age),
        cmocka_unit_test(test_dust_laws_are_normalised_and_continuous),
        cmocka_unit_test(test_igm_transmission_is_continuous_in_redshift),
        cmocka_unit_test(test_flat_spectrum_magnitude_is_independent_of_filter),
        cmocka_unit_test(test_curve_errors_report_the_line_number),
        cmocka_unit_test(test_truncated_spectra_are_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
