/* Compares a galaxy's fit with those of the library's stars and quasars. */
#pragma once

#include "galmap/kernels/fit/galaxy.h"
#include "galmap/kernels/fit/parameters.h"

/* Returns the minimum over the amplitude of chi2 minus the squared norm. With hinges, chi2 is
 * convex and piecewise quadratic, and Newton's method descends from the unconstrained amplitude,
 * releasing at least one hinge in each step. */
ELEMENTWISE double fit_compute_chi2_change(const struct fit_parameters *parameters,
                                           const struct fit_galaxy *galaxy, const float *fluxes)
{
    double cross_sum = 0, square_sum = 0;
    for (int b = 0; b < parameters->band_count; b++) {
        double weighted_flux = (double)galaxy->weight[b] * fluxes[parameters->map_bands[b]];
        cross_sum += weighted_flux * galaxy->flux[b];
        square_sum += weighted_flux * fluxes[parameters->map_bands[b]];
    }
    double amplitude = cross_sum > 0 ? cross_sum / square_sum : 0, hinge_chi2 = 0;
    for (int step = 0; galaxy->hinge_count > 0 && step <= galaxy->hinge_count + 1; step++) {
        double numerator = cross_sum, denominator = square_sum;
        hinge_chi2 = 0;
        for (int i = 0; i < galaxy->hinge_count; i++) {
            struct fit_hinge hinge = galaxy->hinges[i];
            double flux = fluxes[parameters->map_bands[hinge.band]];
            double excess = fmax(amplitude * flux - hinge.threshold, 0.0);
            double weight = excess > 0 ? hinge.weight : 0;
            numerator += weight * flux * hinge.threshold;
            denominator += weight * flux * flux;
            hinge_chi2 += weight * excess * excess;
        }
        double next_amplitude = numerator > 0 ? numerator / denominator : 0;
        if (!(next_amplitude < amplitude))
            break;
        amplitude = next_amplitude;
    }
    return hinge_chi2 + amplitude * (amplitude * square_sum - 2 * cross_sum);
}

/* The minimum chi2 of the templates of one kind, of which there must be at least one. */
ELEMENTWISE float fit_compute_point_source_chi2(const struct fit_parameters *parameters,
                                                const struct fit_galaxy *galaxy,
                                                struct fit_point_sources templates)
{
    /* galaxy->squared_norm has too few digits for the subtraction. */
    double squared_norm = 0, min_change = INFINITY;
    for (int b = 0; b < parameters->band_count; b++)
        squared_norm += (double)galaxy->weight[b] * galaxy->flux[b] * galaxy->flux[b];
    for (size_t i = 0; i < templates.count; i++) {
        double change = fit_compute_chi2_change(parameters, galaxy,
                                                templates.flux + i * parameters->map_band_count);
        min_change = min_change < change ? min_change : change;
    }
    return (float)fmax(squared_norm + min_change, 0.0);
}
