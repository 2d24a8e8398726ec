#include "colour_components.h"

#include <math.h>

#include <gsl/gsl_eigen.h>

#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/kernels/som/nearest.h"
#include "galmap/parallel/node.h"
#include "galmap/som/redshift_slices.h"

constexpr int MAX_DIMENSIONS = 16;
constexpr int MAX_COLOURS = LIBRARY_MAX_BANDS;
constexpr int COVARIANCE_SAMPLE_SIZE = 4096;
constexpr int COVARIANCE_ROWS_PER_TASK = 8;
constexpr int MODELS_PER_BLOCK = 32;

/* Trailing components are dropped while their total rms stays below this, in magnitudes. */
constexpr double MAX_DROPPED_RMS = 0.002;
/* With several redshifts, magnitudes are clamped to the model's brightest plus this. Otherwise
 * unobservable differences in drop-out bands would dominate the map. */
constexpr float MAX_MAGNITUDE_RANGE = 10;
constexpr float MAX_POPULATION_MAGNITUDE_RANGE = 5; /* for a library with weights */
constexpr double POPULATION_SLICE_EXPONENT = 1.3;

/* The library redshifts whose colours are concatenated. */
struct colour_space {
    const struct library *library;
    size_t slice_count, colour_count;
    size_t slices[MAX_COLOURS];
};

struct principal_axes {
    double mean[MAX_COLOURS];
    double vectors[MAX_COLOURS * MAX_DIMENSIONS]; /* [colour][MAX_DIMENSIONS] */
};

size_t som_get_point_model(size_t point, size_t model_count)
{
    /* The multiplier is a prime above any model_count, so this is a permutation. */
    return (size_t)((uint64_t)point * 2654435761u % model_count);
}

/* Writes colours[colour][i] for models[i]. */
static void compute_block_colours(const struct colour_space *space,
                                  const size_t models[MODELS_PER_BLOCK],
                                  double (*colours)[MODELS_PER_BLOCK])
{
    const struct library *library = space->library;
    size_t band_count = library->bands.names.count, model_count = library->models.count;
    double scale = 1 / sqrt((double)space->slice_count);
    float max_range =
        library_has_weights(library) ? MAX_POPULATION_MAGNITUDE_RANGE : MAX_MAGNITUDE_RANGE;
    max_range = space->slice_count > 1 ? max_range : INFINITY;
    for (size_t s = 0; s < space->slice_count; s++) {
        const float *source = library->magnitude + space->slices[s] * model_count * band_count;
        float magnitudes[LIBRARY_MAX_BANDS][MODELS_PER_BLOCK], max_magnitude[MODELS_PER_BLOCK];
        for (size_t b = 0; b < band_count; b++)
            for (size_t i = 0; i < MODELS_PER_BLOCK; i++)
                magnitudes[b][i] = source[models[i] * band_count + b];
        for (size_t i = 0; i < MODELS_PER_BLOCK; i++)
            max_magnitude[i] = INFINITY;
        for (size_t b = 0; b < band_count; b++)
            for (size_t i = 0; i < MODELS_PER_BLOCK; i++)
                max_magnitude[i] = MIN(max_magnitude[i], magnitudes[b][i] + max_range);
        for (size_t b = 0; b + 1 < band_count; b++, colours++)
            for (size_t i = 0; i < MODELS_PER_BLOCK; i++)
                (*colours)[i] = scale * (MIN(magnitudes[b][i], max_magnitude[i]) -
                                         MIN(magnitudes[b + 1][i], max_magnitude[i]));
    }
}

/* Returns the colours of the first `point_count` points, [point][colour]; the caller frees them. */
static double *sample_colours(const struct context *context, const struct colour_space *space,
                              size_t point_count)
{
    double *sample = NEW(double, point_count * space->colour_count);
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t first = 0; first < point_count; first += MODELS_PER_BLOCK) {
        size_t models[MODELS_PER_BLOCK];
        double colours[MAX_COLOURS][MODELS_PER_BLOCK];
        for (size_t i = 0; i < MODELS_PER_BLOCK; i++)
            models[i] = som_get_point_model(first + i, space->library->models.count);
        compute_block_colours(space, models, colours);
        for (size_t point = first; point < MIN(first + MODELS_PER_BLOCK, point_count); point++)
            for (size_t c = 0; c < space->colour_count; c++)
                sample[point * space->colour_count + c] = colours[c][point - first];
    }
    return sample;
}

/* Accumulates into the zeroed `mean` and the lower triangle of `covariance`, which is all that GSL
 * reads. Threads divide the matrix rows, so the summation order does not depend on their number. */
static void compute_covariance(const struct context *context, const struct colour_space *space,
                               double *mean, gsl_matrix *covariance)
{
    size_t colour_count = space->colour_count;
    size_t point_count = MIN(space->library->models.count, COVARIANCE_SAMPLE_SIZE);
    double *sample = sample_colours(context, space, point_count);
    double *end = sample + point_count * colour_count;
    for (const double *colours = sample; colours < end; colours += colour_count)
        for (size_t i = 0; i < colour_count; i++)
            mean[i] += colours[i] / (double)point_count;
    for (double *colours = sample; colours < end; colours += colour_count)
        for (size_t i = 0; i < colour_count; i++)
            colours[i] -= mean[i];
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count)
    for (size_t first = 0; first < colour_count; first += COVARIANCE_ROWS_PER_TASK)
        for (const double *colours = sample; colours < end; colours += colour_count)
            for (size_t i = first; i < MIN(first + COVARIANCE_ROWS_PER_TASK, colour_count); i++) {
                double *row = gsl_matrix_ptr(covariance, i, 0);
                double factor = colours[i] / (double)point_count;
                for (size_t j = 0; j <= i; j++)
                    row[j] += factor * colours[j];
            }
    free(sample);
}

/* Fills the zeroed `axes`, and the dimension_count and sigmas of `components`. */
static void find_principal_axes(const struct context *context, const struct colour_space *space,
                                struct principal_axes *axes, struct colour_components *components)
{
    size_t colour_count = space->colour_count;
    gsl_matrix *covariance = gsl_matrix_calloc(colour_count, colour_count);
    gsl_matrix *eigenvectors = gsl_matrix_alloc(colour_count, colour_count);
    gsl_vector *variances = gsl_vector_alloc(colour_count);
    gsl_eigen_symmv_workspace *workspace = gsl_eigen_symmv_alloc(colour_count);
    compute_covariance(context, space, axes->mean, covariance);
    gsl_eigen_symmv(covariance, variances, eigenvectors, workspace);
    gsl_eigen_symmv_sort(variances, eigenvectors, GSL_EIGEN_SORT_VAL_DESC);

    size_t dimension_count = colour_count;
    for (double dropped_variance = 0; dimension_count > 2; dimension_count--) {
        dropped_variance += gsl_vector_get(variances, dimension_count - 1);
        if (dimension_count <= MAX_DIMENSIONS &&
            dropped_variance > MAX_DROPPED_RMS * MAX_DROPPED_RMS)
            break;
    }
    components->dimension_count = (int)dimension_count;
    for (size_t d = 0; d < dimension_count; d++)
        for (size_t i = 0; i < colour_count; i++)
            axes->vectors[i * MAX_DIMENSIONS + d] = gsl_matrix_get(eigenvectors, i, d);
    for (size_t d = 0; d < MIN(dimension_count, 2); d++)
        components->sigmas[d] = sqrt(fmax(gsl_vector_get(variances, d), 0));

    gsl_eigen_symmv_free(workspace);
    gsl_vector_free(variances);
    gsl_matrix_free(eigenvectors);
    gsl_matrix_free(covariance);
}

/* Writes the components of the block of models that starts at `first`. */
static void project_block(const struct colour_space *space, const struct principal_axes *axes,
                          size_t first, const struct colour_components *components)
{
    size_t models[MODELS_PER_BLOCK];
    double colours[MAX_COLOURS][MODELS_PER_BLOCK];
    for (size_t i = 0; i < MODELS_PER_BLOCK; i++)
        models[i] = MIN(first + i, components->model_count - 1);
    compute_block_colours(space, models, colours);
    for (size_t m = first; m < MIN(first + MODELS_PER_BLOCK, components->model_count); m++) {
        double projection[MAX_DIMENSIONS] = {};
        for (size_t i = 0; i < space->colour_count; i++)
            for (int d = 0; d < MAX_DIMENSIONS; d++)
                projection[d] +=
                    (colours[i][m - first] - axes->mean[i]) * axes->vectors[i * MAX_DIMENSIONS + d];
        for (int d = 0; d < components->dimension_count; d++)
            components->values[d * components->stride + m] = (float)projection[d];
    }
}

/* Returns the slice at `fraction` of the range in ln(1 + z), which is raised to a power because
 * most galaxies of a survey are in the lower part of a library's redshift range. */
static size_t select_population_slice(const struct library *library, size_t first_slice,
                                      size_t last_slice, double fraction)
{
    double low = log1p(library->redshifts.items[first_slice]),
           high = log1p(library->redshifts.items[last_slice]);
    return som_find_nearest_redshift(
        &library->redshifts, expm1(low + (high - low) * pow(fraction, POPULATION_SLICE_EXPONENT)));
}

struct colour_components colour_components_new(const struct context *context,
                                               const struct library *library, size_t first_slice,
                                               size_t last_slice, size_t slice_count,
                                               struct error *error)
{
    size_t colours_per_slice = library->bands.names.count - 1;
    struct colour_space space = {library, MIN(slice_count, MAX_COLOURS / colours_per_slice)};
    space.colour_count = space.slice_count * colours_per_slice;
    for (size_t s = 0; s < space.slice_count; s++)
        space.slices[s] =
            library_has_weights(library)
                ? select_population_slice(library, first_slice, last_slice,
                                          ((double)s + 0.5) / (double)space.slice_count)
                : first_slice +
                      (2 * s + 1) * (last_slice - first_slice + 1) / (2 * space.slice_count);

    struct colour_components components = {.model_count = library->models.count};
    struct principal_axes axes = {};
    find_principal_axes(context, &space, &axes, &components);

    components.stride = nearest_get_stride(components.model_count);
    components.values = node_memory_new(
        context->comm, components.stride * components.dimension_count * sizeof(float), error);
    if (!components.values)
        return components;
    int64_t block_count =
        (int64_t)(components.model_count + MODELS_PER_BLOCK - 1) / MODELS_PER_BLOCK;
    struct range blocks =
        range_get_part(block_count, node_get_rank(context->comm), node_get_size(context->comm));
#pragma omp parallel for num_threads(context->thread_count)
    for (int64_t block = blocks.first; block < blocks.first + blocks.count; block++)
        project_block(&space, &axes, block * MODELS_PER_BLOCK, &components);
    node_synchronise_memory(context->comm);
    return components;
}

void colour_components_free(const struct context *context, struct colour_components *components)
{
    node_memory_free(context->comm, components->values);
    *components = (struct colour_components){};
}
