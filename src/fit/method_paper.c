/* Method paper (Hemmati et al. 2019): adjacent-band colours are compared with the neurons at the
 * map's redshift. The values are the medians of the cell of minimum chi2, and the percentiles come
 * from noise realisations. */
#include <string.h>

#include <gsl/gsl_linalg.h>
#include <gsl/gsl_statistics_float.h>

#include "galmap/kernels/random.h"
#include "galmap/kernels/som/nearest.h"
#include "galmap/som/redshift_slices.h"
#include "method.h"
#include "redshift_prior.h"
#include "row.h"

/* A galaxy's realisations are consecutive deviates of one pool, from an offset keyed by its id. */
constexpr int POOL_OFFSET_COUNT = 1 << 14;
constexpr double REALISATIONS_PER_SECOND = 4e6;

/* The paper applies its map at z = 1 to 0.8 < z < 1.2. In units of 1 + z. */
constexpr double REDSHIFT_TOLERANCE = 0.1 + 1e-6;
constexpr float MAGNITUDES_PER_E_FOLD = 1.0857362f;
/* Of a cell's median, in dex or mag. It only keeps the distribution continuous. */
constexpr float MEDIAN_HALF_WIDTH = 0.002f;
/* Trailing axes are dropped if the neurons' total rms along them is below this, both in units of
 * the errors and as a fraction of the rms along all axes. chi2 changes by about as much. */
constexpr double NEGLIGIBLE_SPREAD = 0.005;

/* A "neuron" is a cell that has models at the map's redshift and a positive prior. */
struct paper_model {
    const struct som_map *map;
    size_t band_count, neuron_count, slice, realisation_count;
    int32_t *cells;     /* [neuron] */
    float *priors;      /* [neuron] */
    float *colours;     /* [colour][neuron] */
    double *covariance; /* of the colours over the neurons, with row stride band_count */
    float *magnitudes;  /* [neuron][band], of the cell's mean template */
    float *deviates;    /* [band][POOL_OFFSET_COUNT + realisation_count] */
};

struct paper_workspace {
    /* The current galaxy. Magnitudes are relative to its flux unit. */
    size_t colour_count;
    size_t first_bands[LIBRARY_MAX_BANDS];   /* [colour] */
    float inverse_errors[LIBRARY_MAX_BANDS]; /* [colour] */
    float magnitudes[LIBRARY_MAX_BANDS], magnitude_errors[LIBRARY_MAX_BANDS];
    float band_weights[LIBRARY_MAX_BANDS]; /* in the amplitude; their sum is 1 */
    float log_flux_unit, amplitude_error;

    float *chi2;            /* [neuron] */
    float *residuals;       /* [colour][neuron], neuron minus galaxy, in units of the errors */
    double *matrices;       /* three, for the QR decomposition */
    float *axes;            /* [axis][colour] */
    float *noise_transform; /* [axis, then amplitude][band], the shift for a deviate of 1 */
    float *neurons;         /* [axis, then chi2 / 2][neuron] */
    float *points;          /* [axis, then amplitude in mag][realisation] */
    struct nearest_task nearest_task;
    float *nearest_scratch;
    int32_t *nearest_neurons; /* [realisation] */
    float *sample_values;     /* as fit_bvh.values */
    size_t sample_count;
};

static void free_model_data(void *model_data)
{
    struct paper_model *paper = model_data;
    free(paper->cells);
    free(paper->priors);
    free(paper->colours);
    free(paper->covariance);
    free(paper->magnitudes);
    free(paper->deviates);
    free(paper);
}

static void compute_covariance(struct paper_model *paper)
{
    size_t band_count = paper->band_count, count = paper->neuron_count;
    for (size_t c = 0; c + 1 < band_count; c++)
        for (size_t d = 0; d <= c; d++) {
            const float *x = paper->colours + c * count, *y = paper->colours + d * count;
            double sum_x = 0, sum_y = 0, sum_xy = 0;
            for (size_t i = 0; i < count; i++) {
                sum_x += x[i];
                sum_y += y[i];
                sum_xy += (double)x[i] * y[i];
            }
            paper->covariance[c * band_count + d] = paper->covariance[d * band_count + c] =
                (sum_xy - sum_x * sum_y / (double)count) / (double)count;
        }
}

static bool load_neurons(struct paper_model *paper, const float *cell_prior, struct error *error)
{
    const struct som_map *map = paper->map;
    size_t cell_count = som_map_count_cells(map), band_count = paper->band_count;
    for (size_t cell = 0; cell < cell_count; cell++)
        if (map->cells.model_counts[paper->slice * cell_count + cell] > 0 && cell_prior[cell] > 0) {
            paper->priors[paper->neuron_count] = cell_prior[cell];
            paper->cells[paper->neuron_count++] = (int32_t)cell;
        }
    if (paper->neuron_count == 0)
        return error_set(error,
                         "method paper works at z = %g, where every model of %s is older than the "
                         "Universe or pruned by the prior; use another method, or a lower "
                         "som.redshift",
                         map->redshift, map->path);

    AUTO_FREE float *fluxes = NEW(float, cell_count * band_count);
    if (!som_map_read_slice(map, paper->slice, fluxes, nullptr, nullptr, error))
        return false;
    for (size_t i = 0; i < paper->neuron_count; i++) {
        const float *flux = fluxes + paper->cells[i] * band_count;
        const float *colours = map->colours + paper->cells[i] * (band_count - 1);
        for (size_t b = 0; b < band_count; b++)
            paper->magnitudes[i * band_count + b] = -2.5f * log10f(MAX(flux[b], 1e-20f));
        for (size_t c = 0; c + 1 < band_count; c++)
            paper->colours[c * paper->neuron_count + i] = colours[c];
    }
    return true;
}

static bool init_model(struct fit_model *model, struct error *error)
{
    const struct som_map *map = model->map;
    size_t cell_count = som_map_count_cells(map), band_count = som_map_count_bands(map);
    size_t realisation_count = model->config.realisation_count;
    size_t pool_size = POOL_OFFSET_COUNT + realisation_count;
    struct paper_model *paper = NEW(struct paper_model, 1);
    *paper = (struct paper_model){
        .map = map,
        .band_count = band_count,
        .slice = som_find_nearest_redshift(&map->cells.redshifts, map->redshift),
        .realisation_count = realisation_count,
        .cells = NEW(int32_t, cell_count),
        .priors = NEW(float, cell_count),
        .colours = NEW(float, cell_count * band_count),
        .covariance = NEW(double, band_count * band_count),
        .magnitudes = NEW(float, cell_count * band_count),
        .deviates = NEW_ZEROED(float, band_count * pool_size + NEAREST_ROW_PADDING),
    };
    model->method_data = paper;
    model->min_redshift = map->redshift - REDSHIFT_TOLERANCE * (1 + map->redshift);
    model->max_redshift = map->redshift + REDSHIFT_TOLERANCE * (1 + map->redshift);
    model->max_sample_tile_count =
        MAX(model->max_sample_tile_count, realisation_count / FIT_TILE_SIZE + 1);
    if (!load_neurons(paper, model->index->cell_prior, error))
        return false;
    compute_covariance(paper);
    for (size_t b = 0; b < band_count; b++)
        for (size_t i = 0; i < pool_size; i++) {
            struct random_bits bits =
                random_generate_bits(model->config.seed, RANDOM_FIT, i, (uint32_t)b);
            paper->deviates[b * pool_size + i] = random_get_normal(bits.word[0], bits.word[1]);
        }
    return true;
}

static void *create_workspace_data(const struct fit_model *model)
{
    const struct paper_model *paper = model->method_data;
    size_t band_count = paper->band_count;
    size_t sample_capacity = MAX(paper->realisation_count, paper->neuron_count) + FIT_TILE_SIZE;
    struct nearest_task task = {
        .point_count = paper->realisation_count,
        .point_stride = nearest_get_stride(paper->realisation_count + NEAREST_ROW_PADDING),
        .neuron_stride = nearest_get_stride(paper->neuron_count + NEAREST_ROW_PADDING),
        .neuron_count = (int)paper->neuron_count,
        .dimension_count = (int)band_count - 1,
    };
    struct paper_workspace *workspace = NEW(struct paper_workspace, 1);
    *workspace = (struct paper_workspace){
        .chi2 = NEW(float, paper->neuron_count),
        .residuals = NEW_ZEROED(float, band_count * task.neuron_stride),
        .matrices = NEW(double, 3 * band_count * band_count),
        .axes = NEW(float, band_count * band_count),
        .noise_transform = NEW(float, band_count * band_count),
        .neurons = NEW(float, band_count * task.neuron_stride),
        .points = NEW(float, band_count * task.point_stride),
        .nearest_task = task,
        .nearest_scratch = NEW(float, nearest_get_scratch_size(&task)),
        .nearest_neurons = NEW(int32_t, task.point_count),
        .sample_values =
            NEW(float, sample_capacity * fit_count_tile_rows(model->map->properties.count)),
    };
    workspace->nearest_task.points = workspace->points;
    workspace->nearest_task.neurons = workspace->neurons;
    return workspace;
}

static void free_workspace_data(void *workspace_data)
{
    struct paper_workspace *workspace = workspace_data;
    free(workspace->chi2);
    free(workspace->residuals);
    free(workspace->matrices);
    free(workspace->axes);
    free(workspace->noise_transform);
    free(workspace->neurons);
    free(workspace->points);
    free(workspace->nearest_scratch);
    free(workspace->nearest_neurons);
    free(workspace->sample_values);
    free(workspace);
}

/* A colour needs two adjacent bands with positive fluxes. */
static void compute_colours(struct paper_workspace *workspace, const struct fit_galaxy *galaxy,
                            size_t band_count)
{
    float *errors = workspace->magnitude_errors, total_squared_snr = 0;
    workspace->colour_count = 0;
    for (size_t b = 0; b < band_count; b++) {
        float snr = galaxy->flux[b] * sqrtf(galaxy->weight[b]);
        bool is_usable = snr > 1e-6f;
        workspace->magnitudes[b] = is_usable ? -2.5f * log10f(galaxy->flux[b]) : 0;
        errors[b] = is_usable ? MAGNITUDES_PER_E_FOLD / snr : 0;
        workspace->band_weights[b] = is_usable ? snr * snr : 0;
        total_squared_snr += workspace->band_weights[b];
        if (b > 0 && is_usable && errors[b - 1] > 0) {
            size_t colour = workspace->colour_count++;
            workspace->first_bands[colour] = b - 1;
            workspace->inverse_errors[colour] = 1 / hypotf(errors[b - 1], errors[b]);
        }
    }
    for (size_t b = 0; b < band_count; b++)
        workspace->band_weights[b] /= total_squared_snr;
    workspace->amplitude_error = MAGNITUDES_PER_E_FOLD / sqrtf(total_squared_snr);
}

/* Fills the residuals and chi2 of every neuron, and returns the neuron of minimum chi2. */
static size_t score_neurons(const struct paper_model *paper, struct paper_workspace *workspace)
{
    size_t neuron_count = paper->neuron_count;
    float *restrict chi2 = workspace->chi2;
    for (size_t i = 0; i < neuron_count; i++)
        chi2[i] = 0;
    for (size_t c = 0; c < workspace->colour_count; c++) {
        size_t b = workspace->first_bands[c];
        float *restrict residual = workspace->residuals + c * workspace->nearest_task.neuron_stride;
        float colour = workspace->magnitudes[b] - workspace->magnitudes[b + 1];
        float inverse_error = workspace->inverse_errors[c];
        for (size_t i = 0; i < neuron_count; i++) {
            residual[i] = (paper->colours[b * neuron_count + i] - colour) * inverse_error;
            chi2[i] += residual[i] * residual[i];
        }
    }
    return gsl_stats_float_min_index(chi2, 1, neuron_count);
}

/* The weighted mean over the bands of the galaxy's magnitude minus the neuron's. */
static float compute_magnitude_offset(const struct paper_model *paper,
                                      const struct paper_workspace *workspace, size_t neuron)
{
    const float *magnitudes = paper->magnitudes + neuron * paper->band_count;
    float offset = 0;
    for (size_t b = 0; b < paper->band_count; b++)
        offset += workspace->band_weights[b] * (workspace->magnitudes[b] - magnitudes[b]);
    return offset;
}

static inline const float *get_medians(const struct paper_model *paper, size_t neuron)
{
    const struct som_map *map = paper->map;
    return map->cells.median + (size_t)paper->cells[neuron] * (map->properties.count + 1);
}

static inline float compute_log_amplitude(const struct paper_workspace *workspace,
                                          float magnitude_offset)
{
    return workspace->log_flux_unit - 0.4f * magnitude_offset;
}

static void append_sample(const struct paper_model *paper, struct paper_workspace *workspace,
                          struct fit_samples *samples, size_t neuron, float magnitude_offset,
                          float weight)
{
    size_t sample = workspace->sample_count++;
    size_t tile = sample / FIT_TILE_SIZE, lane = sample % FIT_TILE_SIZE;
    float *values = workspace->sample_values +
                    tile * fit_count_tile_rows(samples->property_count) * FIT_TILE_SIZE;
    float (*rows)[FIT_TILE_SIZE] = (float (*)[FIT_TILE_SIZE])values;
    samples->values[tile] = values;
    samples->weight[sample] = weight;
    samples->log_amplitude[sample] = compute_log_amplitude(workspace, magnitude_offset);
    rows[FIT_ROW_CELL][lane] = (float)paper->cells[neuron];
    for (int p = 0; p < samples->property_count; p++) {
        rows[FIT_ROW_PROPERTIES + 2 * p][lane] = get_medians(paper, neuron)[p];
        rows[FIT_ROW_PROPERTIES + 2 * p + 1][lane] =
            samples->scaled_mask >> p & 1 ? 0 : 0.5f / MEDIAN_HALF_WIDTH;
    }
}

/* Pads the last tile. `half_width` applies to the properties that scale with the amplitude. */
static void finalise_samples(const struct paper_model *paper, struct paper_workspace *workspace,
                             struct fit_samples *samples, float half_width)
{
    while (workspace->sample_count % FIT_TILE_SIZE)
        append_sample(paper, workspace, samples, 0, 0, 0);
    samples->tile_count = workspace->sample_count / FIT_TILE_SIZE;
    samples->amplitude_width_squared = 4 * half_width * half_width;
    workspace->sample_count = 0;
}

static size_t count_significant_axes(const double *variances, size_t axis_count)
{
    double total = 0, dropped = 0;
    for (size_t axis = 0; axis < axis_count; axis++)
        total += variances[axis];
    double negligible = NEGLIGIBLE_SPREAD * NEGLIGIBLE_SPREAD * MIN(total, 1);
    while (axis_count > 1 && (dropped += variances[axis_count - 1]) < negligible)
        axis_count--;
    return axis_count;
}

/* Approximates the neurons' principal axes, in units of the galaxy's errors, by one step of the
 * pivoted QR algorithm. They let the nearest-neuron search prune most neurons. Returns the number
 * of significant axes. */
static size_t compute_axes(const struct paper_model *paper, struct paper_workspace *workspace)
{
    size_t n = workspace->colour_count, pivots[LIBRARY_MAX_BANDS];
    const size_t *first_bands = workspace->first_bands;
    double tau_data[LIBRARY_MAX_BANDS], norm_data[LIBRARY_MAX_BANDS];
    gsl_matrix covariance = gsl_matrix_view_array(workspace->matrices, n, n).matrix;
    gsl_matrix q = gsl_matrix_view_array(workspace->matrices + n * n, n, n).matrix;
    gsl_matrix r = gsl_matrix_view_array(workspace->matrices + 2 * n * n, n, n).matrix;
    gsl_vector tau = gsl_vector_view_array(tau_data, n).vector;
    gsl_vector norms = gsl_vector_view_array(norm_data, n).vector;
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++)
            covariance.data[i * n + j] =
                paper->covariance[first_bands[i] * paper->band_count + first_bands[j]] *
                workspace->inverse_errors[i] * workspace->inverse_errors[j];
    int sign;
    gsl_linalg_QRPT_decomp2(&covariance, &q, &r, &tau, &(gsl_permutation){n, pivots}, &sign,
                            &norms);
    double variances[LIBRARY_MAX_BANDS] = {};
    for (size_t axis = 0; axis < n; axis++)
        for (size_t c = 0; c < n; c++) {
            workspace->axes[axis * n + c] = (float)q.data[c * n + axis];
            variances[axis] += r.data[axis * n + c] * q.data[pivots[c] * n + axis];
        }
    return count_significant_axes(variances, n);
}

/* Fills workspace->points with realisations of the noise in each band's magnitude. */
static void generate_realisations(enum isa isa, const struct paper_model *paper,
                                  struct paper_workspace *workspace, size_t pool_offset)
{
    size_t band_count = paper->band_count, colour_count = workspace->colour_count;
    size_t axis_count = workspace->nearest_task.dimension_count;
    const float *errors = workspace->magnitude_errors;
    float *matrix = workspace->noise_transform;
    memset(matrix, 0, axis_count * band_count * sizeof *matrix);
    for (size_t axis = 0; axis < axis_count; axis++)
        for (size_t c = 0; c < colour_count; c++) {
            size_t b = workspace->first_bands[c];
            float component =
                workspace->axes[axis * colour_count + c] * workspace->inverse_errors[c];
            matrix[axis * band_count + b] += component * errors[b];
            matrix[axis * band_count + b + 1] -= component * errors[b + 1];
        }
    for (size_t b = 0; b < band_count; b++)
        matrix[axis_count * band_count + b] = workspace->band_weights[b] * errors[b];
    struct nearest_transform transform = {matrix, (int)band_count, (int)axis_count + 1};
    KERNEL_CALL(isa, nearest_transform_points)
    (&transform, paper->deviates + pool_offset, POOL_OFFSET_COUNT + paper->realisation_count,
     paper->realisation_count, workspace->points, workspace->nearest_task.point_stride);
}

/* Makes one sample from the nearest neuron of each realisation. */
static void sample_realisations(const struct fit_task *task, size_t pool_offset)
{
    enum isa isa = task->model->isa;
    const struct paper_model *paper = task->model->method_data;
    struct paper_workspace *workspace = task->workspace->method_data;
    struct nearest_task *nearest_task = &workspace->nearest_task;
    size_t stride = nearest_task->neuron_stride;
    int axis_count = (int)compute_axes(paper, workspace);
    nearest_task->dimension_count = axis_count;
    generate_realisations(isa, paper, workspace, pool_offset);
    struct nearest_transform transform = {workspace->axes, (int)workspace->colour_count,
                                          axis_count};
    KERNEL_CALL(isa, nearest_transform_points)
    (&transform, workspace->residuals, stride, paper->neuron_count, workspace->neurons, stride);
    for (size_t i = 0; i < paper->neuron_count; i++)
        workspace->neurons[axis_count * stride + i] = workspace->chi2[i] / 2;
    KERNEL_CALL(isa, nearest_find_neurons)
    (nearest_task, workspace->nearest_scratch, workspace->nearest_neurons);

    const float *amplitude_noise = workspace->points + axis_count * nearest_task->point_stride;
    for (size_t r = 0; r < paper->realisation_count; r++) {
        size_t neuron = workspace->nearest_neurons[r];
        float offset = compute_magnitude_offset(paper, workspace, neuron) + amplitude_noise[r];
        append_sample(paper, workspace, &task->workspace->samples, neuron, offset, 1);
    }
    finalise_samples(paper, workspace, &task->workspace->samples, MEDIAN_HALF_WIDTH);
}

static void fit_single_row(const struct fit_task *task, size_t row_index)
{
    const struct fit_model *model = task->model;
    const struct paper_model *paper = model->method_data;
    const struct photometry_batch *photometry = task->batch->photometry;
    const struct fit_samples *samples = &task->workspace->samples;
    struct paper_workspace *workspace = task->workspace->method_data;
    struct fit_row row = fit_get_row(task, row_index, task->workspace->hinges);
    compute_colours(workspace, &row.galaxy, paper->band_count);
    if ((int64_t)workspace->colour_count + 1 < model->config.min_band_count) {
        fit_mark_unfitted(&model->parameters, row.result, FIT_FLAG_FEW_BANDS);
        return;
    }

    float z = fit_has_catalogue_redshift(model, task->batch, row_index)
                  ? photometry->redshift[row_index]
                  : (float)model->map->redshift;
    struct distance_table_value distance = distance_table_interpolate_value(model->distances, z);
    float flux_unit = row.record[FIT_RECORD_FLUX_UNIT];
    workspace->log_flux_unit = (float)log10(flux_unit * distance.distance_factor);
    size_t best = score_neurons(paper, workspace);
    float offset = compute_magnitude_offset(paper, workspace, best);
    *row.result = (struct fit_result){
        .cell = paper->cells[best],
        .chi2 = workspace->chi2[best],
        .redshift = {z, z, z},
        .fixed_slice = (int32_t)distance_table_find_slice(model->distances, z),
        .slice = (int32_t)paper->slice,
        .slot = -1,
        .amplitude = flux_unit * powf(10, -0.4f * offset),
    };

    struct random_bits bits =
        random_generate_bits(model->config.seed, RANDOM_FIT + 1, photometry->id[row_index], 0);
    sample_realisations(task, random_get_index(bits.word[0], POOL_OFFSET_COUNT));
    KERNEL_CALL(model->isa, fit_compute_percentiles)
    (samples, 1, task->search->percentile_tolerance, &(float *){row.result->values});
    for (int p = 0; p < samples->property_count; p++)
        row.result->values[3 * p + 1] =
            get_medians(paper, best)[p] +
            (samples->scaled_mask >> p & 1 ? compute_log_amplitude(workspace, offset) : 0);
    /* A chi2 of colours does not reduce the signal in the fluxes. */
    fit_finalise_values(&model->parameters, &row, distance.log_age, row.galaxy.squared_norm);
}

static void fit_rows(const struct fit_task *task, struct range sorted_range)
{
    for (int64_t i = 0; i < sorted_range.count; i++)
        fit_single_row(task, task->batch->sorted_rows[sorted_range.first + i]);
}

static void sample_cell_posterior(const struct fit_task *task)
{
    const struct paper_model *paper = task->model->method_data;
    struct paper_workspace *workspace = task->workspace->method_data;
    struct fit_samples *samples = &task->workspace->samples;
    float min_chi2 = INFINITY;
    for (size_t i = 0; i < paper->neuron_count; i++)
        min_chi2 = MIN(min_chi2, workspace->chi2[i]);
    for (size_t i = 0; i < paper->neuron_count; i++)
        if (workspace->chi2[i] <= min_chi2 + task->search->max_delta_chi2)
            append_sample(paper, workspace, samples, i,
                          compute_magnitude_offset(paper, workspace, i),
                          paper->priors[i] * expf((min_chi2 - workspace->chi2[i]) / 2));
    float half_width = 0.4f * workspace->amplitude_error * sqrtf(SOM_UNIFORM_VARIANCE_FACTOR);
    finalise_samples(paper, workspace, samples, MAX(MEDIAN_HALF_WIDTH, half_width));
}

static double estimate_row_rate(const struct fit_model *model)
{
    return REALISATIONS_PER_SECOND / (double)model->config.realisation_count;
}

#define PAPER_SEARCH                                                                               \
    .computes_posterior = true, .max_delta_chi2 = FIT_EXACT_MAX_DELTA_CHI2,                        \
    .percentile_tolerance = FIT_EXACT_PERCENTILE_TOLERANCE

const struct fit_method_ops fit_method_paper = {
    .map_load_mode = SOM_LOAD_CELLS,
    .requires_all_bands = true, /* the map's colours are those of adjacent bands */
    .max_free_group_size = 1,
    .search = {PAPER_SEARCH},
    .diagnostic_search = {PAPER_SEARCH},
    .init_model = init_model,
    .free_model_data = free_model_data,
    .create_workspace_data = create_workspace_data,
    .free_workspace_data = free_workspace_data,
    .estimate_row_rate = estimate_row_rate,
    .fit_rows = fit_rows,
    .fit_single_row = fit_single_row,
    .sample_cell_posterior = sample_cell_posterior,
};
