/* Combines the p(z) of the forest and of the templates. Arrays have one element per slice. */
#pragma once

#include "galmap/kernels/fit/redshift_grid.h"

/* The Gaussian kernel's standard deviation in ln(1 + z), and its extent. */
constexpr double CALIBRATION_KERNEL_WIDTH = 0.008;
constexpr double CALIBRATION_KERNEL_RADIUS = 3.5 * CALIBRATION_KERNEL_WIDTH;
constexpr double CALIBRATION_MIN_PROBABILITY = 1e-6;

/* p(z) is proportional to (forest's density * templates' density^template_power)^sharpening. */
struct calibration_exponents {
    double template_power, sharpening;
};

/* The value of `min_density` for the templates, so that they cannot veto the forest. */
constexpr double CALIBRATION_MIN_TEMPLATE_DENSITY = 0.02;

/* Smooths `probabilities`, and writes ln of their density in ln(1 + z), plus `min_density`. */
ELEMENTWISE void calibration_compute_log_density(struct redshift_grid grid,
                                                 const double *probabilities, double min_density,
                                                 float *log_densities)
{
    const double *z = grid.redshifts;
    float *densities = log_densities;
    for (size_t s = 0; s < grid.count; s++)
        densities[s] = 0;
    for (size_t source = 0; source < grid.count; source++) {
        if (!(probabilities[source] > CALIBRATION_MIN_PROBABILITY))
            continue;
        double radius = CALIBRATION_KERNEL_RADIUS * (1 + z[source]),
               width = CALIBRATION_KERNEL_WIDTH * (1 + z[source]);
        double peak = probabilities[source] / (CALIBRATION_KERNEL_WIDTH * sqrt(2 * M_PI));
        size_t s = source;
        while (s > 0 && z[source] - z[s - 1] < radius)
            s--;
        for (; s < grid.count && z[s] - z[source] < radius; s++) {
            float offset = (float)((z[s] - z[source]) / width);
            densities[s] += (float)peak * expf(-offset * offset / 2);
        }
    }
    float log_min_density = min_density > 0 ? logf((float)min_density) : -INFINITY;
    for (size_t s = 0; s < grid.count; s++)
        log_densities[s] =
            densities[s] > 0 ? logf(densities[s] + (float)min_density) : log_min_density;
}

/* Writes the normalised product of the two densities, as in struct calibration_exponents. */
ELEMENTWISE void calibration_combine_densities(struct redshift_grid grid,
                                               struct calibration_exponents exponents,
                                               const float *forest_log_densities,
                                               const float *template_log_densities,
                                               double *probabilities)
{
    double max_value = -INFINITY, total = 0;
    for (size_t s = 0; s < grid.count; s++) {
        probabilities[s] =
            exponents.sharpening *
            (forest_log_densities[s] + exponents.template_power * template_log_densities[s]);
        max_value = max_value > probabilities[s] ? max_value : probabilities[s];
    }
    for (size_t s = 0; s < grid.count; s++) {
        probabilities[s] = isinf(probabilities[s])
                               ? 0
                               : expf((float)(probabilities[s] - max_value)) *
                                     redshift_grid_get_width(grid, s) / (1 + grid.redshifts[s]);
        total += probabilities[s];
    }
    for (size_t s = 0; s < grid.count; s++)
        probabilities[s] /= total;
}

/* Replaces the templates' `probabilities`. `scratch` has two floats per slice. */
ELEMENTWISE void calibration_combine_pdfs(struct redshift_grid grid,
                                          struct calibration_exponents exponents,
                                          const double *forest_probabilities, float *scratch,
                                          double *probabilities)
{
    float *forest_densities = scratch, *template_densities = scratch + grid.count;
    calibration_compute_log_density(grid, forest_probabilities, 0, forest_densities);
    calibration_compute_log_density(grid, probabilities, CALIBRATION_MIN_TEMPLATE_DENSITY,
                                    template_densities);
    calibration_combine_densities(grid, exponents, forest_densities, template_densities,
                                  probabilities);
}
