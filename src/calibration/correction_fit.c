#include "correction_fit.h"

#include <math.h>
#include <string.h>

#include <gsl/gsl_linalg.h>

#include "galmap/core/range.h"

/* The parameters are the correction's coefficients, then -ln(zero-point factor) of each band. */
constexpr size_t COEFFICIENT_COUNT = CORRECTION_TERM_COUNT * CORRECTION_KNOT_COUNT;
constexpr size_t MAX_PARAMETER_COUNT = COEFFICIENT_COUNT + LIBRARY_MAX_BANDS;
constexpr size_t ENTRIES_PER_RESIDUAL = 2 * CORRECTION_TERM_COUNT + 1;

/* Fixed, so that the order of summation does not depend on the thread count. */
constexpr int64_t PARTIAL_SUM_COUNT = 32;

constexpr double MIN_SNR = 5;
constexpr double CAUCHY_SCALE = 2; /* in standard deviations */
constexpr double MIN_RELATIVE_ERROR = 0.02;

/* The standard deviations of the Gaussian priors, in ln(flux). */
constexpr double OFFSET_SIGMA = 0.1;
constexpr double COEFFICIENT_SIGMA = 0.03;
constexpr double KNOT_DIFFERENCE_SIGMA = 0.015;

struct normal_equations {
    size_t size;
    double *matrix, *vector;
};

/* One band's residual, and its non-zero derivatives. */
struct residual {
    double value, weight;
    size_t entry_count, indices[ENTRIES_PER_RESIDUAL];
    double derivatives[ENTRIES_PER_RESIDUAL];
};

/* Returns false if the band cannot constrain the correction. */
static bool compute_residual(const struct fit_model *model, const struct fit_batch *batch,
                             size_t row, size_t index_band, struct residual *residual)
{
    const struct fit_result *result = fit_batch_get_result(batch, row);
    size_t map_band = model->index->bands.map_bands[index_band];
    struct fit_measurement measurement = fit_batch_get_measurement(batch, row, map_band);
    double template_flux = fit_result_get_template_flux(model, result, index_band);
    if (!(measurement.flux_error > 0 && measurement.flux > 0 &&
          template_flux > MIN_SNR * measurement.flux_error))
        return false;
    double value = log(measurement.flux / template_flux);
    double sigma =
        hypot(measurement.flux_error / template_flux, fmax(model->error_floor, MIN_RELATIVE_ERROR));
    double weight = 1 / (sigma * sigma + value * value / (CAUCHY_SCALE * CAUCHY_SCALE));
    *residual = (struct residual){value, weight, 1, {COEFFICIENT_COUNT + index_band}, {1}};

    double wavelength = model->map->library.bands.wavelength[map_band] /
                        (1 + model->map->cells.redshifts.items[result->slice]);
    if (isnan(wavelength))
        return true;
    const struct fit_bvh *bvh = &model->index->slices[result->slice].bvh;
    double terms[CORRECTION_TERM_COUNT];
    correction_compute_terms(
        fit_bvh_get_value(bvh, result->slot, FIT_ROW_PROPERTIES + 2 * SOM_PROPERTY_SSFR),
        fit_bvh_get_value(bvh, result->slot, FIT_ROW_PROPERTIES + 2 * SOM_PROPERTY_EBV), terms);
    struct correction_knot knot = correction_find_knot(wavelength);
    for (size_t t = 0; t < CORRECTION_TERM_COUNT; t++)
        for (size_t side = 0; side < 2; side++) {
            residual->indices[residual->entry_count] =
                t * CORRECTION_KNOT_COUNT + knot.index + side;
            residual->derivatives[residual->entry_count++] =
                terms[t] * (side ? knot.fraction : 1 - knot.fraction);
        }
    return true;
}

/* Adds one galaxy. Its amplitude is a free parameter, which the weighted mean over its bands
 * eliminates. */
static void add_galaxy(const struct fit_model *model, const struct fit_batch *batch, size_t row,
                       struct normal_equations *equations)
{
    size_t size = equations->size;
    double derivative_sums[MAX_PARAMETER_COUNT] = {}, weight_sum = 0, value_sum = 0;
    for (size_t b = 0; b < model->index->bands.count; b++) {
        struct residual residual;
        if (!compute_residual(model, batch, row, b, &residual))
            continue;
        weight_sum += residual.weight;
        value_sum += residual.weight * residual.value;
        for (size_t i = 0; i < residual.entry_count; i++) {
            double weighted = residual.weight * residual.derivatives[i];
            derivative_sums[residual.indices[i]] += weighted;
            equations->vector[residual.indices[i]] += weighted * residual.value;
            for (size_t j = 0; j < residual.entry_count; j++)
                equations->matrix[residual.indices[i] * size + residual.indices[j]] +=
                    weighted * residual.derivatives[j];
        }
    }
    for (size_t i = 0; i < size; i++) {
        if (derivative_sums[i] == 0)
            continue;
        double mean = derivative_sums[i] / weight_sum;
        equations->vector[i] -= mean * value_sum;
        for (size_t j = 0; j < size; j++)
            equations->matrix[i * size + j] -= mean * derivative_sums[j];
    }
}

static void add_galaxies(const struct context *context, const struct fit_model *model,
                         const struct fit_batch *batch, struct normal_equations *equations)
{
    const size_t size = equations->size, stride = size * (size + 1);
    AUTO_FREE double *sums = NEW(double, PARTIAL_SUM_COUNT * stride);
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count)
    for (int64_t part = 0; part < PARTIAL_SUM_COUNT; part++) {
        double *matrix = memset(sums + part * stride, 0, stride * sizeof *sums);
        struct normal_equations partial = {size, matrix, matrix + size * size};
        const struct range rows =
            range_get_part((int64_t)batch->photometry->row_count, part, PARTIAL_SUM_COUNT);
        for (int64_t row = rows.first; row < rows.first + rows.count; row++)
            if (fit_batch_get_result(batch, row)->cell >= 0)
                add_galaxy(model, batch, row, &partial);
    }
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t i = 0; i < stride; i++) {
        double *total =
            i < size * size ? &equations->matrix[i] : &equations->vector[i - size * size];
        for (int64_t part = 0; part < PARTIAL_SUM_COUNT; part++)
            *total += sums[part * stride + i];
    }
}

static void add_priors(const double *parameters, struct normal_equations *equations)
{
    size_t size = equations->size;
    for (size_t i = 0; i < size; i++) {
        double weight = pow(i < COEFFICIENT_COUNT ? COEFFICIENT_SIGMA : OFFSET_SIGMA, -2);
        equations->matrix[i * size + i] += weight;
        equations->vector[i] -= weight * parameters[i];
        if (i >= COEFFICIENT_COUNT || i % CORRECTION_KNOT_COUNT == 0)
            continue;
        weight = pow(KNOT_DIFFERENCE_SIGMA, -2);
        for (size_t a = i - 1, b = i; a <= i; a++, b--) {
            equations->matrix[a * size + a] += weight;
            equations->matrix[a * size + b] -= weight;
            equations->vector[a] -= weight * (parameters[a] - parameters[b]);
        }
    }
}

void calibration_update_correction(const struct context *context, const struct fit_model *model,
                                   const struct fit_batch *batch, float *factors,
                                   struct template_correction *correction)
{
    const struct template_index_bands *bands = &model->index->bands;
    size_t size = COEFFICIENT_COUNT + bands->count;
    AUTO_FREE double *matrix = NEW_ZEROED(double, size * size);
    double parameters[MAX_PARAMETER_COUNT], steps[MAX_PARAMETER_COUNT] = {};
    struct normal_equations equations = {size, matrix, steps};
    for (size_t i = 0; i < size; i++)
        parameters[i] =
            i < COEFFICIENT_COUNT
                ? correction->coefficients[i / CORRECTION_KNOT_COUNT][i % CORRECTION_KNOT_COUNT]
                : -log((double)factors[bands->map_bands[i - COEFFICIENT_COUNT]]);
    add_galaxies(context, model, batch, &equations);
    add_priors(parameters, &equations);

    /* The priors make the matrix positive definite. */
    gsl_matrix_view matrix_view = gsl_matrix_view_array(matrix, size, size);
    gsl_vector_view step_view = gsl_vector_view_array(steps, size);
    gsl_linalg_cholesky_decomp1(&matrix_view.matrix);
    gsl_linalg_cholesky_svx(&matrix_view.matrix, &step_view.vector);
    for (size_t i = 0; i < COEFFICIENT_COUNT; i++)
        correction->coefficients[i / CORRECTION_KNOT_COUNT][i % CORRECTION_KNOT_COUNT] +=
            (float)steps[i];
    for (size_t b = 0; b < bands->count; b++)
        factors[bands->map_bands[b]] *= (float)exp(-steps[COEFFICIENT_COUNT + b]);
}
