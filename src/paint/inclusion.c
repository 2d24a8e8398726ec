#include "inclusion.h"

#include <gsl/gsl_multimin.h>
#include <gsl/gsl_statistics_float.h>

#include "galmap/core/range.h"
#include "galmap/kernels/simd/scalar_math.h"
#include "sample.h"

constexpr int MAX_SAMPLE_ROWS_PER_BIN = 4000;
constexpr int MIN_ROW_COUNT = 100;
constexpr int MIN_COMPLETE_ROW_COUNT = 10; /* of the catalogue; they fix the normalisation */
constexpr int MAX_ITERATIONS = 200;
constexpr float TRANSITION_WIDTH = 1; /* dex above complete_log_mass; heavier halos are selected */
constexpr double RIDGE = 0.01;        /* on the coefficients of the standardised features */
/* A training set with a lower fraction of satellites is a sample of centrals. */
constexpr double MIN_SATELLITE_FRACTION = 0.03;

/* A weighted sample of a table's rows. */
struct design_matrix {
    size_t row_count;
    float *features; /* [row][feature] */
    float *log_masses;
    double *weights;
};

struct inclusion_problem {
    size_t feature_count;
    size_t input_indices[PAINT_MAX_INPUTS];
    double means[PAINT_MAX_INPUTS], deviations[PAINT_MAX_INPUTS];
    float max_log_mass;
    struct design_matrix training, catalogue;
};

static void design_matrix_free(struct design_matrix *matrix)
{
    free(matrix->features);
    free(matrix->log_masses);
    free(matrix->weights);
}

static void inclusion_problem_free(struct inclusion_problem *problem)
{
    design_matrix_free(&problem->training);
    design_matrix_free(&problem->catalogue);
}

static bool has_satellites(const struct table *training_set)
{
    const float *values = table_get_floats(training_set, "is_satellite");
    values = values ? values : table_get_floats(training_set, "host_distance");
    size_t count = 0;
    for (size_t row = 0; row < training_set->row_count && values; row++)
        count += values[row] > 0;
    return !values || (double)count >= MIN_SATELLITE_FRACTION * (double)training_set->row_count;
}

/* The environment is omitted because a cut file also lacks neighbours. For a sample of centrals the
 * hosts are omitted too, or the catalogue's satellites would get no galaxies. */
static void choose_features(const struct paint_model *model, struct inclusion_problem *problem)
{
    const bool uses_hosts = has_satellites(&model->training_set);
    for (size_t i = 0; i < model->input_count; i++) {
        const char *name = model->inputs[i].name;
        const enum halo_column_kind kind = halo_get_column_kind(name);
        const bool is_host_input = kind == HALO_COLUMN_HOST || !strcmp(name, "is_satellite");
        if (kind != HALO_COLUMN_ENVIRONMENT && (uses_hosts || !is_host_input))
            problem->input_indices[problem->feature_count++] = i;
    }
}

/* `matching` is nullptr for the training set. Otherwise the call is collective. */
static struct design_matrix design_matrix_new(const struct context *context,
                                              const struct paint_model *model,
                                              const struct inclusion_problem *problem,
                                              const struct table *halos,
                                              const struct paint_matching *matching)
{
    AUTO_CLEANUP(table_free)
    struct table sample =
        sample_stratify_by_mass(context, halos, MAX_SAMPLE_ROWS_PER_BIN, matching);
    const size_t row_count = sample.row_count, width = problem->feature_count;
    const struct design_matrix matrix = {row_count, NEW(float, row_count * width),
                                         NEW(float, row_count),
                                         sample_compute_weights(context, halos, &sample, matching)};
    const float *masses = table_get_floats(&sample, "dm_mass");
    for (size_t row = 0; row < row_count; row++)
        matrix.log_masses[row] = portable_log10f(masses[row]);
    for (size_t f = 0; f < width; f++) {
        const size_t i = problem->input_indices[f];
        const struct paint_input *input = &model->inputs[i];
        const float *values = table_get_floats(&sample, input->name);
        for (size_t row = 0; row < row_count; row++) {
            float scaled = input->range.is_logarithmic ? portable_log10f(values[row]) : values[row];
            if (matching && matching->is_shifted[i])
                scaled += mass_grid_interpolate_value(matching->shifts[i], matrix.log_masses[row]);
            matrix.features[row * width + f] = inclusion_get_feature(&input->range, scaled);
        }
    }
    return matrix;
}

/* Gives no weight to training rows outside the catalogue's range of mass, where the ratio of the
 * densities is undefined. Returns whether enough rows remain. */
static bool restrict_to_overlap(struct inclusion_problem *problem, float complete_log_mass)
{
    const struct design_matrix *training = &problem->training, *catalogue = &problem->catalogue;
    float min_log_mass = INFINITY, max_log_mass = -INFINITY;
    size_t complete_count = 0, training_count = 0;
    for (size_t row = 0; row < catalogue->row_count; row++) {
        min_log_mass = MIN(min_log_mass, catalogue->log_masses[row]);
        max_log_mass = MAX(max_log_mass, catalogue->log_masses[row]);
        complete_count += catalogue->log_masses[row] > complete_log_mass;
    }
    for (size_t row = 0; row < training->row_count; row++)
        if (training->log_masses[row] < min_log_mass || training->log_masses[row] > max_log_mass)
            training->weights[row] = 0;
        else
            training_count++;
    return training_count >= MIN_ROW_COUNT && catalogue->row_count >= MIN_ROW_COUNT &&
           complete_count >= MIN_COMPLETE_ROW_COUNT;
}

static void standardise_feature(struct inclusion_problem *problem, size_t feature)
{
    const size_t width = problem->feature_count, row_count = problem->training.row_count;
    const float *values = problem->training.features + feature;
    const double mean = problem->means[feature] = gsl_stats_float_mean(values, width, row_count);
    const double deviation = gsl_stats_float_sd_m(values, width, row_count, mean);
    problem->deviations[feature] = deviation > 0 ? deviation : INFINITY;
    const struct design_matrix *matrices[] = {&problem->training, &problem->catalogue};
    for (size_t m = 0; m < COUNT_OF(matrices); m++)
        for (size_t row = 0; row < matrices[m]->row_count; row++) {
            float *value = &matrices[m]->features[row * width + feature];
            *value = (float)((*value - mean) / problem->deviations[feature]);
        }
}

/* `parameters` are one coefficient per feature, then the intercept. */
static double compute_probability(const struct inclusion_problem *problem,
                                  const struct design_matrix *matrix, size_t row,
                                  const double *parameters)
{
    if (matrix->log_masses[row] > problem->max_log_mass)
        return 1;
    const size_t width = problem->feature_count;
    double logit = parameters[width];
    for (size_t f = 0; f < width; f++)
        logit += parameters[f] * matrix->features[row * width + f];
    return 1 / (1 + exp(-MAX(logit, -200)));
}

static void add_row_gradient(const struct design_matrix *matrix, size_t row, size_t width,
                             double factor, double *gradient)
{
    for (size_t f = 0; f < width; f++)
        gradient[f] += factor * matrix->features[row * width + f];
    gradient[width] += factor;
}

/* The negative log-likelihood per training row, log(sum of the catalogue's p) minus the mean of the
 * training set's log(p), with its gradient. */
static void evaluate_loss(const gsl_vector *vector, void *user_data, double *loss,
                          gsl_vector *gradient)
{
    const struct inclusion_problem *problem = user_data;
    const struct design_matrix *training = &problem->training, *catalogue = &problem->catalogue;
    const size_t width = problem->feature_count;
    double training_gradient[PAINT_MAX_INPUTS + 1] = {};
    double catalogue_gradient[PAINT_MAX_INPUTS + 1] = {};
    double training_count = 0, log_sum = 0, expected_count = 0;
    for (size_t row = 0; row < training->row_count; row++) {
        const double p = compute_probability(problem, training, row, vector->data);
        training_count += training->weights[row];
        log_sum += training->weights[row] * log(p);
        add_row_gradient(training, row, width, training->weights[row] * (1 - p), training_gradient);
    }
    for (size_t row = 0; row < catalogue->row_count; row++) {
        const double p = compute_probability(problem, catalogue, row, vector->data);
        expected_count += catalogue->weights[row] * p;
        add_row_gradient(catalogue, row, width, catalogue->weights[row] * p * (1 - p),
                         catalogue_gradient);
    }
    *loss = log(expected_count) - log_sum / training_count;
    for (size_t f = 0; f <= width; f++) {
        const double parameter = vector->data[f];
        *loss += 0.5 * RIDGE * parameter * parameter / training_count;
        if (gradient)
            gradient->data[f] = catalogue_gradient[f] / expected_count +
                                (RIDGE * parameter - training_gradient[f]) / training_count;
    }
}

static double compute_loss(const gsl_vector *vector, void *user_data)
{
    double loss;
    evaluate_loss(vector, user_data, &loss, nullptr);
    return loss;
}

static void compute_gradient(const gsl_vector *vector, void *user_data, gsl_vector *gradient)
{
    double loss;
    evaluate_loss(vector, user_data, &loss, gradient);
}

static void minimise_loss(struct inclusion_problem *problem, double *parameters)
{
    const size_t count = problem->feature_count + 1;
    gsl_multimin_function_fdf function = {compute_loss, compute_gradient, evaluate_loss, count,
                                          problem};
    const gsl_vector_view start = gsl_vector_view_array(parameters, count);
    gsl_multimin_fdfminimizer *minimiser =
        gsl_multimin_fdfminimizer_alloc(gsl_multimin_fdfminimizer_vector_bfgs2, count);
    gsl_multimin_fdfminimizer_set(minimiser, &function, &start.vector, 1, 0.1);
    for (int i = 0; i < MAX_ITERATIONS; i++)
        if (gsl_multimin_fdfminimizer_iterate(minimiser) != GSL_SUCCESS ||
            gsl_multimin_test_gradient(minimiser->gradient, 1e-5) == GSL_SUCCESS)
            break;
    memcpy(parameters, minimiser->x->data, count * sizeof *parameters);
    gsl_multimin_fdfminimizer_free(minimiser);
}

static void tabulate_completeness(const struct inclusion_problem *problem, const double *parameters,
                                  float completeness[MASS_GRID_SIZE])
{
    const struct design_matrix *catalogue = &problem->catalogue;
    double counts[MASS_GRID_SIZE] = {}, selected_counts[MASS_GRID_SIZE] = {};
    for (size_t row = 0; row < catalogue->row_count; row++) {
        const int bin = mass_grid_find_bin(catalogue->log_masses[row]);
        counts[bin] += catalogue->weights[row];
        selected_counts[bin] +=
            catalogue->weights[row] * compute_probability(problem, catalogue, row, parameters);
    }
    for (int bin = 0; bin < MASS_GRID_SIZE; bin++)
        if (counts[bin] > 0)
            completeness[bin] = (float)(selected_counts[bin] / counts[bin]);
}

void inclusion_fit_probability(const struct context *context, const struct paint_model *model,
                               const struct table *halos, struct paint_matching *matching)
{
    AUTO_CLEANUP(inclusion_problem_free)
    struct inclusion_problem problem = {.max_log_mass =
                                            matching->complete_log_mass + TRANSITION_WIDTH};
    choose_features(model, &problem);
    problem.training = design_matrix_new(context, model, &problem, &model->training_set, nullptr);
    problem.catalogue = design_matrix_new(context, model, &problem, halos, matching);
    if (problem.feature_count == 0 || !restrict_to_overlap(&problem, matching->complete_log_mass))
        return;
    for (size_t f = 0; f < problem.feature_count; f++)
        standardise_feature(&problem, f);
    double parameters[PAINT_MAX_INPUTS + 1] = {};
    minimise_loss(&problem, parameters);
    tabulate_completeness(&problem, parameters, matching->completeness);

    struct paint_inclusion *inclusion = &matching->inclusion;
    *inclusion = (struct paint_inclusion){.is_fitted = true, .max_log_mass = problem.max_log_mass};
    double intercept = parameters[problem.feature_count];
    for (size_t f = 0; f < problem.feature_count; f++) {
        const double coefficient = parameters[f] / problem.deviations[f];
        inclusion->coefficients[problem.input_indices[f]] = (float)coefficient;
        intercept -= coefficient * problem.means[f];
    }
    inclusion->intercept = (float)intercept;
    log_info(context,
             "the training set lacks light halos: below %.3g Msun, a halo draws a galaxy with the "
             "probability that the training set would include it",
             portable_exp10f(problem.max_log_mass));
}
