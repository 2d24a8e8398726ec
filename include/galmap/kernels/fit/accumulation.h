/* One row's contributions to the integer statistics of a fit. */
#pragma once

#include "galmap/kernels/fit/result.h"

/* The fixed-point representation of 1 dex. */
constexpr double FIT_LOG_MASS_SCALE = 0x1p16;

struct fit_cell_statistics {
    int64_t galaxy_count, poor_fit_count;
    int64_t log_mass_sum; /* log10(stellar mass / Msun) * FIT_LOG_MASS_SCALE */
};

/* A view of an accumulator array. */
struct fit_statistics {
    int64_t *flag_counts;              /* [FIT_FLAG_COUNT] */
    struct fit_cell_statistics *cells; /* [cell] */
    int64_t *redshift_distribution;    /* [slice], galaxies * FIT_UNIT_PROBABILITY */
};

constexpr int FIT_PIT_BIN_COUNT = 20;

/* Bins of (measured - template) / template flux. The first and last also hold the values beyond. */
constexpr int FIT_RESIDUAL_BIN_COUNT = 1001;
constexpr double FIT_RESIDUAL_BIN_WIDTH = 0.002;

/* A view of an accumulator array. The n(z) are of the galaxies that have both redshifts. */
struct fit_diagnostics {
    int64_t *pit_counts;             /* [FIT_PIT_BIN_COUNT] */
    int64_t *reference_distribution; /* [slice], galaxies */
    int64_t *fitted_distribution;    /* [slice], galaxies * FIT_UNIT_PROBABILITY */
    int64_t *residual_counts;        /* [map band][FIT_RESIDUAL_BIN_COUNT] */
};

/* The bin of zero difference. The first and last bins include all larger differences. */
constexpr int MASS_COMPARISON_CENTRE_BIN = 3000;
constexpr int MASS_COMPARISON_BIN_COUNT = 2 * MASS_COMPARISON_CENTRE_BIN + 1;
constexpr double MASS_COMPARISON_BIN_WIDTH = 0.001; /* dex */

/* Residuals use the first rows of the catalogue and a sample of the rest, because reading every
 * row's template would slow the fastest methods. */
constexpr int64_t FIT_RESIDUAL_DENSE_ROW_COUNT = 1 << 16;
constexpr int64_t FIT_RESIDUAL_ROW_STRIDE = 64;
constexpr float FIT_RESIDUAL_MIN_SNR = 5;

/* The threads of a GPU share a batch's accumulators; a CPU thread has its own. */
ELEMENTWISE void fit_add_to_accumulator(int64_t *accumulator, int64_t value)
{
#ifdef __CUDA_ARCH__
    if (value != 0)
        atomicAdd((unsigned long long *)accumulator, (unsigned long long)value);
#else
    *accumulator += value;
#endif
}

/* A probability in units of 1 / FIT_UNIT_PROBABILITY. */
ELEMENTWISE int64_t fit_quantise_probability(double probability)
{
    return (int64_t)(probability * (double)FIT_UNIT_PROBABILITY + 0.5);
}

/* Adds a fitted row to its cell and, if its redshift is fixed, to n(z). */
ELEMENTWISE void fit_accumulate_occupancy(const struct fit_parameters *parameters,
                                          const struct fit_result *result,
                                          const struct fit_statistics *statistics)
{
    if (result->cell < 0)
        return;
    struct fit_cell_statistics *cell = &statistics->cells[result->cell];
    float log_mass = fit_get_median(parameters, result, SOM_PROPERTY_MASS);
    fit_add_to_accumulator(&cell->galaxy_count, 1);
    fit_add_to_accumulator(&cell->poor_fit_count, (result->flags & FIT_FLAG_POOR_FIT) != 0);
    fit_add_to_accumulator(&cell->log_mass_sum, (int64_t)(log_mass * FIT_LOG_MASS_SCALE));
    if (result->fixed_slice >= 0)
        fit_add_to_accumulator(&statistics->redshift_distribution[result->fixed_slice],
                               FIT_UNIT_PROBABILITY);
}

/* `row` is in the batch of `photometry`, which starts at `first_row` of the catalogue. */
ELEMENTWISE void fit_accumulate_residuals(const struct fit_parameters *parameters,
                                          const struct fit_photometry *photometry,
                                          int64_t first_row, int64_t row,
                                          const struct fit_result *result,
                                          const struct fit_diagnostics *diagnostics)
{
    if ((first_row + row >= FIT_RESIDUAL_DENSE_ROW_COUNT &&
         (first_row + row) % FIT_RESIDUAL_ROW_STRIDE != 0) ||
        result->cell < 0 || result->slot < 0)
        return;
    for (int b = 0; b < parameters->band_count; b++) {
        struct fit_measurement measurement = fit_get_measurement(photometry, row, b);
        /* A cut on the measured flux would favour positive noise. */
        double template_flux = fit_get_template_flux(parameters, result, b);
        if (!(measurement.flux_error > 0 &&
              template_flux > FIT_RESIDUAL_MIN_SNR * measurement.flux_error))
            continue;
        double bin = (measurement.flux / template_flux - 1) / FIT_RESIDUAL_BIN_WIDTH +
                     FIT_RESIDUAL_BIN_COUNT / 2.0;
        size_t index = (size_t)parameters->map_bands[b] * FIT_RESIDUAL_BIN_COUNT +
                       (size_t)fmin(fmax(bin, 0.0), FIT_RESIDUAL_BIN_COUNT - 1.0);
        fit_add_to_accumulator(&diagnostics->residual_counts[index], 1);
    }
}

/* Compares a row's `pdf` with its `reference` redshift. Does nothing if it lacks either. */
ELEMENTWISE void fit_accumulate_redshift_test(struct redshift_grid grid,
                                              const struct fit_result *result, const float *pdf,
                                              double reference,
                                              const struct fit_diagnostics *diagnostics)
{
    if (result->cell < 0 || result->fixed_slice >= 0 || isnan(reference))
        return;
    double cumulative = 0;
    for (size_t s = 0; s < grid.count; s++) {
        cumulative += pdf[s] * redshift_grid_get_fraction_below(grid, s, reference);
        fit_add_to_accumulator(&diagnostics->reference_distribution[s],
                               reference >= redshift_grid_get_edge(grid, s) &&
                                   reference < redshift_grid_get_edge(grid, s + 1));
        fit_add_to_accumulator(&diagnostics->fitted_distribution[s],
                               llrint(pdf[s] * (double)FIT_UNIT_PROBABILITY));
    }
    int bin = (int)(cumulative * FIT_PIT_BIN_COUNT);
    fit_add_to_accumulator(
        &diagnostics->pit_counts[bin < FIT_PIT_BIN_COUNT ? bin : FIT_PIT_BIN_COUNT - 1], 1);
}

/* `difference` is in dex, or NaN unless both maps fit the row. */
ELEMENTWISE void fit_accumulate_mass_difference(float difference, int64_t *histogram)
{
    double bin = difference / MASS_COMPARISON_BIN_WIDTH + MASS_COMPARISON_CENTRE_BIN + 0.5;
    if (!isnan(bin))
        fit_add_to_accumulator(
            &histogram[(int)fmin(fmax(bin, 0.0), MASS_COMPARISON_BIN_COUNT - 1.0)], 1);
}
