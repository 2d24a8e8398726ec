#include "cross_validation.h"

#include <math.h>
#include <string.h>

#include <gsl/gsl_statistics_float.h>

#include "galmap/fit/redshift_pdf.h"
#include "galmap/forest/forest.h"
#include "map_coverage.h"
#include "redshift_forest.h"

/* A galaxy is uncovered beyond DISTANCE_FACTOR times this quantile of the out-of-fold distances. */
constexpr double DISTANCE_QUANTILE = 0.99;
constexpr double DISTANCE_FACTOR = 1.5;

constexpr double TARGET_COVERAGE = 0.68;
constexpr double MIN_SHARPENING = 0.25;
constexpr double MAX_SHARPENING = 8;
constexpr int BISECTION_STEP_COUNT = 7;
static const double template_powers[] = {0, 0.15, 0.4, 1};
/* The loss of a residual in dz / (1 + z) is quadratic below this, and bounded above it. */
constexpr double LOSS_SCALE = 0.05;

struct fold_predictions {
    const struct context *context;
    const struct double_array *redshifts;
    const struct calibration_rows *rows;
    float *forest_densities, *template_densities; /* [row][slice], logarithms */
    float *distances;                             /* [row] */
    bool *is_covered;                             /* [row] */
};

static size_t get_fold(uint64_t seed, size_t row, size_t fold_count)
{
    /* Each run of fold_count rows is rotated at random, so that the folds have equal sizes. */
    uint32_t word =
        random_generate_bits(seed, FOREST_RANDOM_VALIDATION_ROWS, row / fold_count, 0).word[0];
    return (row + word) % fold_count;
}

static void predict_fold(const struct som_map *map, const struct calibration *calibration,
                         size_t fold, size_t fold_count, const struct fold_predictions *predictions)
{
    const struct calibration_rows *rows = &calibration->rows;
    size_t input_count = rows->input_count, slice_count = predictions->redshifts->count, count = 0;
    AUTO_FREE float *inputs = NEW(float, rows->count * input_count);
    AUTO_FREE float *redshifts = NEW(float, rows->count);
    AUTO_FREE int32_t *cells = NEW(int32_t, rows->count);
    for (size_t row = 0; row < rows->count; row++)
        if (get_fold(calibration->seed, row, fold_count) != fold) {
            memcpy(inputs + count * input_count, rows->inputs + row * input_count,
                   input_count * sizeof *inputs);
            redshifts[count] = rows->redshifts[row];
            cells[count++] = rows->cells[row];
        }
    struct calibration_rows training_rows = {count, input_count, inputs, redshifts, cells};
    struct map_coverage coverage = map_coverage_compute(map, &training_rows);
    AUTO_RELEASE(redshift_forest_free)
    struct redshift_forest *forest = redshift_forest_train(
        predictions->context, map, &training_rows, calibration->tree_count, calibration->seed);
#pragma omp parallel for num_threads(predictions->context->thread_count)
    for (size_t row = 0; row < rows->count; row++)
        if (get_fold(calibration->seed, row, fold_count) == fold) {
            const float *row_inputs = rows->inputs + row * input_count;
            AUTO_FREE double *probabilities = NEW(double, slice_count);
            predictions->distances[row] =
                (float)redshift_forest_predict(forest, row_inputs, probabilities);
            predictions->is_covered[row] =
                map_coverage_contains(&coverage, rows->cells[row], row_inputs);
            calibration_compute_log_density(fit_view_redshift_grid(predictions->redshifts),
                                            probabilities, 0,
                                            predictions->forest_densities + row * slice_count);
        }
}

/* Writes the percentiles of the covered rows, and returns the fraction of them whose interval holds
 * the spectroscopic redshift. */
static double compute_percentiles(const struct fold_predictions *predictions,
                                  struct calibration_exponents exponents, float *const *percentiles)
{
    size_t slice_count = predictions->redshifts->count, count = 0, contained_count = 0;
#pragma omp parallel for num_threads(predictions->context->thread_count)                           \
    reduction(+ : count, contained_count)
    for (size_t row = 0; row < predictions->rows->count; row++) {
        if (!predictions->is_covered[row])
            continue;
        AUTO_FREE double *probabilities = NEW(double, slice_count);
        float values[3], z = predictions->rows->redshifts[row];
        calibration_combine_densities(fit_view_redshift_grid(predictions->redshifts), exponents,
                                      predictions->forest_densities + row * slice_count,
                                      predictions->template_densities + row * slice_count,
                                      probabilities);
        fit_compute_redshift_percentiles(predictions->redshifts, probabilities, values);
        for (int q = 0; q < 3; q++)
            percentiles[q][row] = values[q];
        count++;
        contained_count += values[0] <= z && z <= values[2];
    }
    return (double)contained_count / (double)count;
}

/* Returns the exponents whose intervals have TARGET_COVERAGE, and writes their percentiles. */
static struct calibration_exponents fit_sharpening(const struct fold_predictions *predictions,
                                                   double template_power, float *const *percentiles)
{
    struct calibration_exponents exponents = {template_power};
    double low = MIN_SHARPENING, high = MAX_SHARPENING;
    for (int step = 0; step < BISECTION_STEP_COUNT; step++) {
        exponents.sharpening = sqrt(low * high);
        if (compute_percentiles(predictions, exponents, percentiles) > TARGET_COVERAGE)
            low = exponents.sharpening;
        else
            high = exponents.sharpening;
    }
    return exponents;
}

static double compute_loss(const struct fold_predictions *predictions, const float *medians)
{
    const struct calibration_rows *rows = predictions->rows;
    double loss = 0;
    for (size_t row = 0; row < rows->count; row++) {
        double residual =
            (medians[row] - rows->redshifts[row]) / (1 + rows->redshifts[row]) / LOSS_SCALE;
        loss += predictions->is_covered[row] ? residual * residual / (1 + residual * residual) : 0;
    }
    return loss;
}

void calibration_cross_validate(const struct context *context, const struct som_map *map,
                                size_t fold_count, const float *template_pdfs,
                                struct calibration *calibration,
                                struct calibration_validation *validation)
{
    const struct calibration_rows *rows = &calibration->rows;
    const struct double_array *redshifts = &map->cells.redshifts;
    AUTO_FREE float *forest_densities = NEW(float, rows->count * redshifts->count);
    AUTO_FREE float *template_densities = NEW(float, rows->count * redshifts->count);
    AUTO_FREE float *distances = NEW(float, 2 * rows->count);
    AUTO_FREE bool *is_covered = NEW(bool, rows->count);
    struct fold_predictions predictions = {
        context, redshifts, rows, forest_densities, template_densities, distances, is_covered};
    for (size_t fold = 0; fold < fold_count; fold++)
        predict_fold(map, calibration, fold, fold_count, &predictions);

    float *unordered_distances =
        memcpy(distances + rows->count, distances, rows->count * sizeof *distances);
    size_t quantile_index = (size_t)(DISTANCE_QUANTILE * (double)(rows->count - 1));
    calibration->max_distance =
        DISTANCE_FACTOR *
        gsl_stats_float_select(unordered_distances, 1, rows->count, quantile_index);
    float *const *percentiles = validation->percentiles[CALIBRATION_STEP_FOREST];
    size_t uncovered_count = 0;
#pragma omp parallel for reduction(+ : uncovered_count) num_threads(context->thread_count)
    for (size_t row = 0; row < rows->count; row++) {
        AUTO_FREE double *probabilities = NEW(double, redshifts->count);
        is_covered[row] &= distances[row] <= calibration->max_distance;
        uncovered_count += !is_covered[row];
        for (int q = 0; q < 3; q++)
            percentiles[q][row] = validation->percentiles[CALIBRATION_STEP_TEMPLATES][q][row];
        for (size_t s = 0; s < redshifts->count; s++)
            probabilities[s] = template_pdfs[row * redshifts->count + s];
        calibration_compute_log_density(fit_view_redshift_grid(redshifts), probabilities,
                                        CALIBRATION_MIN_TEMPLATE_DENSITY,
                                        template_densities + row * redshifts->count);
    }
    validation->uncovered_count += uncovered_count;

    double min_loss = INFINITY;
    for (size_t i = 0; i < COUNT_OF(template_powers); i++) {
        struct calibration_exponents exponents =
            fit_sharpening(&predictions, template_powers[i], percentiles);
        double loss = compute_loss(&predictions, percentiles[1]);
        if (loss < min_loss) {
            min_loss = loss;
            calibration->exponents = exponents;
        }
    }
    compute_percentiles(&predictions, calibration->exponents, percentiles);
}
