/* Kohonen's batch algorithm. The ranks divide the nearest-neuron search, and sum each cell's points
 * in fixed point, so that the map does not depend on the number of ranks or threads. */
#include "galmap/som/training.h"

#include <math.h>
#include <omp.h>
#include <string.h>

#include "galmap/core/log.h"
#include "galmap/core/memory.h"
#include "galmap/kernels/som/grid.h"
#include "galmap/parallel/comm.h"
#include "galmap/som/redshift_slices.h"

#include "nearest_gpu.h"
#include "point_partition.h"

constexpr int MAX_TRAINING_REDSHIFTS = 8;
/* An epoch uses SAMPLES_PER_NEIGHBOURHOOD * cell_count / radius^2 points, and at least
 * MIN_SAMPLE_SIZE. The last FULL_EPOCH_COUNT epochs use all points. */
constexpr int SAMPLES_PER_NEIGHBOURHOOD = 24;
constexpr int MIN_SAMPLE_SIZE = 2048;
constexpr int FULL_EPOCH_COUNT = 2;
constexpr int MAX_POINTS_PER_BIN = 1 << 16; /* on average; equal points can exceed it */
constexpr int MIN_BINS_PER_THREAD = 8;

constexpr double FIXED_POINT_SCALE = 0x1p24;

/* A model's weight in the training is this power of its prior weight, which makes the cells finer
 * where galaxies are common but leaves some for rare ones. */
constexpr double TRAINING_WEIGHT_EXPONENT = 0.7;
constexpr double MIN_TRAINING_WEIGHT = 0.1;

struct trainer {
    const struct context *context;
    size_t row_count, column_count, cell_count, model_count;
    struct point_partition partition;
    float *neurons;          /* as in struct nearest_task, with a stride of cell_count */
    int32_t *nearest;        /* for each point of `partition` */
    float *weights;          /* for each point of `partition` */
    struct scratch *scratch; /* [thread] */
};

/* Initialises the neurons as a grid that spans +-2 sigma of the first two principal components,
 * with the first along the map's longer side. */
static void init_neurons(struct trainer *trainer, const struct colour_components *components)
{
    size_t extents[2] = {trainer->row_count, trainer->column_count};
    size_t cell_count = trainer->cell_count;
    trainer->neurons = NEW_ZEROED(float, cell_count * (components->dimension_count + 1));
    for (size_t cell = 0; cell < cell_count; cell++) {
        size_t indices[2] = {cell / extents[1], cell % extents[1]};
        for (int d = 0; d < MIN(components->dimension_count, 2); d++) {
            int axis = extents[0] >= extents[1] ? d : 1 - d;
            double position = ((double)indices[axis] + 0.5) / (double)extents[axis] - 0.5;
            trainer->neurons[d * cell_count + cell] = (float)(4 * position * components->sigmas[d]);
        }
    }
}

/* Collective. Returns the number of bins per rank, which is 1 on a GPU. */
static size_t choose_bin_count(const struct context *context, size_t model_count)
{
    if (context->device)
        return 1;
    size_t thread_count = context->thread_count;
    size_t total_thread_count = thread_count * comm_get_size(context->comm);
    size_t bins_per_thread = model_count / (total_thread_count * MAX_POINTS_PER_BIN) + 1;
    double bin_count = (double)(thread_count * MAX(bins_per_thread, MIN_BINS_PER_THREAD));
    comm_allreduce_max_array(context->comm, &bin_count, 1);
    return (size_t)bin_count;
}

/* Collective. Returns {} on failure. */
static struct trainer trainer_new(const struct context *context, const struct som_map *map,
                                  bool is_single_redshift, struct error *error)
{
    const struct library *library = &map->library;
    size_t slice_count = library->redshifts.count;
    size_t map_slice = som_find_nearest_redshift(&library->redshifts, map->redshift);
    struct colour_components components =
        is_single_redshift ? colour_components_new(context, library, map_slice, map_slice, 1, error)
                           : colour_components_new(context, library, 0, slice_count - 1,
                                                   MIN(slice_count, MAX_TRAINING_REDSHIFTS), error);
    if (!components.values)
        return (struct trainer){};
    size_t bin_count = choose_bin_count(context, library->models.count);
    struct trainer trainer = {
        .context = context,
        .row_count = map->row_count,
        .column_count = map->column_count,
        .cell_count = som_map_count_cells(map),
        .model_count = library->models.count,
        .partition = point_partition_new(context, &components, bin_count),
        .scratch = NEW_ZEROED(struct scratch, context->thread_count),
    };
    trainer.nearest = NEW_ZEROED(int32_t, trainer.partition.stride);
    trainer.weights = NEW(float, trainer.partition.stride);
    for (size_t i = 0; i < point_partition_count_points(&trainer.partition); i++) {
        double weight = library_get_weight(library, trainer.partition.models[i]);
        trainer.weights[i] =
            (float)fmax(pow(weight, TRAINING_WEIGHT_EXPONENT), MIN_TRAINING_WEIGHT);
    }
    init_neurons(&trainer, &components);
    colour_components_free(context, &components);
    return trainer;
}

static void trainer_free(struct trainer *trainer)
{
    if (!trainer->context)
        return;
    for (int thread = 0; thread < trainer->context->thread_count; thread++)
        free(trainer->scratch[thread].data);
    free(trainer->scratch);
    free(trainer->nearest);
    free(trainer->weights);
    free(trainer->neurons);
    point_partition_free(&trainer->partition);
}

static void find_nearest_on_cpu(enum isa isa, const struct nearest_task *task,
                                struct scratch *scratch, int32_t *nearest)
{
    const size_t max_count = (size_t)2 * MAX_POINTS_PER_BIN;
    for (size_t first = 0; first < task->point_count; first += max_count) {
        struct nearest_task subtask =
            nearest_get_subtask(task, first, MIN(max_count, task->point_count - first));
        float *buffer = scratch_reserve(scratch, nearest_get_scratch_size(&subtask), sizeof(float));
        KERNEL_CALL(isa, nearest_find_neurons)(&subtask, buffer, nearest + first);
    }
}

/* Collective. Writes `nearest` for the points in the partition's sample. */
static bool find_nearest_neurons(const struct trainer *trainer, const int32_t *excluded_neurons,
                                 int32_t *nearest, struct error *error)
{
    const struct context *context = trainer->context;
    const struct point_partition *partition = &trainer->partition;
    size_t dimension_count = partition->dimension_count, cell_count = trainer->cell_count;
    float *half_square =
        memset(trainer->neurons + dimension_count * cell_count, 0, cell_count * sizeof(float));
    for (const float *x = trainer->neurons; x < half_square; x += cell_count)
        for (size_t cell = 0; cell < cell_count; cell++)
            half_square[cell] += x[cell] * x[cell] / 2;

    const struct nearest_task task = {
        .points = partition->values,
        .point_stride = partition->stride,
        .neurons = trainer->neurons,
        .neuron_stride = cell_count,
        .neuron_count = (int)cell_count,
        .dimension_count = (int)dimension_count,
        .excluded_neurons = excluded_neurons,
    };
    if (context->device) {
        struct nearest_task subtask = nearest_get_subtask(&task, 0, partition->sample_counts[0]);
        som_find_nearest_on_gpu(context, &subtask, nearest, error);
        return comm_check_error(context->comm, error);
    }
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count)
    for (size_t bin = 0; bin < partition->bin_count; bin++) {
        size_t first = partition->bin_offsets[bin];
        struct nearest_task subtask =
            nearest_get_subtask(&task, first, partition->sample_counts[bin]);
        find_nearest_on_cpu(context->isa, &subtask, &trainer->scratch[omp_get_thread_num()],
                            nearest + first);
    }
    return true;
}

/* Collective. Sums values[dimension][stride] by cell over all ranks' samples. Returns fixed-point
 * sums[dimension + 1][cell], whose last row sums the weights; the caller frees them. */
static int64_t *sum_by_cell(const struct trainer *trainer, const float *values, size_t stride,
                            size_t dimension_count)
{
    const struct point_partition *partition = &trainer->partition;
    size_t cell_count = trainer->cell_count;
    int64_t *sums = NEW(int64_t, cell_count * (dimension_count + 1));
#pragma omp parallel for schedule(static) num_threads(trainer->context->thread_count)
    for (size_t d = 0; d <= dimension_count; d++) {
        int64_t *row = memset(sums + d * cell_count, 0, cell_count * sizeof *row);
        for (size_t bin = 0; bin < partition->bin_count; bin++)
            for (size_t i = partition->bin_offsets[bin], end = i + partition->sample_counts[bin];
                 i < end; i++)
                row[trainer->nearest[i]] +=
                    (int64_t)((d < dimension_count ? values[d * stride + i] : 1) *
                              trainer->weights[i] * FIXED_POINT_SCALE);
    }
    comm_allreduce_sum_array(trainer->context->comm, sums, cell_count * (dimension_count + 1));
    return sums;
}

static void smooth_sums(const struct trainer *trainer, const int64_t *sums, double radius,
                        double *smoothed, double *scratch)
{
    for (size_t cell = 0; cell < trainer->cell_count; cell++)
        smoothed[cell] = (double)sums[cell];
    KERNEL_CALL(trainer->context->isa, grid_convolve_gaussian)
    (smoothed, trainer->row_count, trainer->column_count, radius, scratch);
}

/* From the result of sum_by_cell, sets means[dimension][cell] to the mean over a Gaussian
 * neighbourhood of `radius` cells. A cell with an empty neighbourhood keeps its values. */
static void update_means(const struct trainer *trainer, const int64_t *sums, size_t dimension_count,
                         double radius, float *means)
{
    size_t cell_count = trainer->cell_count;
#pragma omp parallel num_threads(MIN(trainer->context->thread_count, (int)dimension_count))
    {
        double *weights = NEW(double, 4 * cell_count);
        double *smoothed = weights + cell_count, *scratch = smoothed + cell_count;
        smooth_sums(trainer, sums + dimension_count * cell_count, radius, weights, scratch);
#pragma omp for schedule(static)
        for (size_t d = 0; d < dimension_count; d++) {
            smooth_sums(trainer, sums + d * cell_count, radius, smoothed, scratch);
            for (size_t cell = 0; cell < cell_count; cell++)
                if (weights[cell] > 0)
                    means[d * cell_count + cell] = (float)(smoothed[cell] / weights[cell]);
        }
        free(weights);
    }
}

/* The radius decreases geometrically from 1/8 of the map's longer side to final_radius. */
static bool run_epochs(struct trainer *trainer, const struct som_training_config *config,
                       struct error *error)
{
    struct point_partition *partition = &trainer->partition;
    size_t dimension_count = partition->dimension_count, epoch_count = config->epoch_count;
    double cell_count = (double)trainer->cell_count, final_radius = config->final_radius;
    double initial_radius =
        fmax(final_radius, (double)MAX(trainer->row_count, trainer->column_count) / 8);

    struct progress progress =
        progress_begin(trainer->context, "training", "epochs", (int64_t)epoch_count);
    for (size_t epoch = 0; epoch < epoch_count; epoch++) {
        double remaining_fraction =
            epoch_count > 1 ? (double)(epoch_count - 1 - epoch) / (double)(epoch_count - 1) : 0;
        double radius = final_radius * pow(initial_radius / final_radius, remaining_fraction);
        double required_size =
            fmax(MIN_SAMPLE_SIZE, SAMPLES_PER_NEIGHBOURHOOD * cell_count / (radius * radius));
        size_t sample_size = trainer->model_count;
        if (epoch + FULL_EPOCH_COUNT < epoch_count && required_size < (double)sample_size)
            sample_size = (size_t)required_size;

        point_partition_set_sample(partition, sample_size);
        if (!find_nearest_neurons(trainer, nullptr, trainer->nearest, error))
            return false;
        int64_t *sums = sum_by_cell(trainer, partition->values, partition->stride, dimension_count);
        update_means(trainer, sums, dimension_count, radius, trainer->neurons);
        free(sums);
        progress_update(&progress, (int64_t)epoch + 1);
    }
    progress_end(&progress);
    return true;
}

static bool compute_topographic_error(const struct trainer *trainer, struct som_map *map,
                                      struct error *error)
{
    const int32_t *nearest = trainer->nearest, column_count = (int32_t)trainer->column_count;
    AUTO_FREE int32_t *second = NEW(int32_t, trainer->partition.stride);
    if (!find_nearest_neurons(trainer, nearest, second, error))
        return false;
    int64_t non_adjacent_count = 0;
#pragma omp parallel for reduction(+ : non_adjacent_count)                                         \
    num_threads(trainer->context->thread_count)
    for (size_t i = 0; i < point_partition_count_points(&trainer->partition); i++)
        non_adjacent_count += abs(nearest[i] / column_count - second[i] / column_count) > 1 ||
                              abs(nearest[i] % column_count - second[i] % column_count) > 1;
    map->topographic_error =
        (double)comm_allreduce_sum(trainer->context->comm, non_adjacent_count) /
        (double)trainer->model_count;
    return true;
}

/* Returns the local points' colours at the map's redshift, [colour][point]; the caller frees them.
 */
static float *compute_point_colours(const struct trainer *trainer, const struct som_map *map)
{
    size_t band_count = som_map_count_bands(map), colour_count = band_count - 1;
    size_t slice = som_find_nearest_redshift(&map->library.redshifts, map->redshift);
    size_t point_count = point_partition_count_points(&trainer->partition);
    const float *magnitudes = map->library.magnitude + slice * trainer->model_count * band_count;
    float *colours = NEW(float, colour_count * point_count);
#pragma omp parallel for num_threads(trainer->context->thread_count)
    for (size_t i = 0; i < point_count; i++) {
        const float *magnitude = magnitudes + trainer->partition.models[i] * band_count;
        for (size_t c = 0; c < colour_count; c++)
            colours[c * point_count + i] = magnitude[c] - magnitude[c + 1];
    }
    return colours;
}

/* Sets map->colours by one more batch update, applied to `point_colours`. */
static void compute_neuron_colours(const struct trainer *trainer, const float *point_colours,
                                   double radius, struct som_map *map)
{
    size_t colour_count = som_map_count_bands(map) - 1, cell_count = trainer->cell_count;
    AUTO_FREE float *means = NEW(float, colour_count * cell_count);
    AUTO_FREE int64_t *sums = sum_by_cell(
        trainer, point_colours, point_partition_count_points(&trainer->partition), colour_count);
    /* The larger radii give values to the neurons whose neighbourhood at `radius` is empty. */
    const double radii[] = {(double)MAX(map->row_count, map->column_count), 3 * radius, radius};
    for (size_t i = 0; i < COUNT_OF(radii); i++)
        update_means(trainer, sums, colour_count, radii[i], means);
    map->colours = NEW(float, cell_count * colour_count);
    for (size_t cell = 0; cell < cell_count; cell++)
        for (size_t c = 0; c < colour_count; c++)
            map->colours[cell * colour_count + c] = means[c * cell_count + cell];
}

static double compute_quantisation_error(const struct trainer *trainer, const float *point_colours,
                                         const struct som_map *map)
{
    size_t colour_count = som_map_count_bands(map) - 1;
    size_t point_count = point_partition_count_points(&trainer->partition);
    int64_t total_distance = 0;
#pragma omp parallel for reduction(+ : total_distance) num_threads(trainer->context->thread_count)
    for (size_t i = 0; i < point_count; i++) {
        double squared_distance = 0;
        for (size_t c = 0; c < colour_count; c++) {
            double difference = point_colours[c * point_count + i] -
                                map->colours[trainer->nearest[i] * colour_count + c];
            squared_distance += difference * difference;
        }
        total_distance += llrint(sqrt(squared_distance) * FIXED_POINT_SCALE);
    }
    return (double)comm_allreduce_sum(trainer->context->comm, total_distance) / FIXED_POINT_SCALE /
           (double)trainer->model_count;
}

static void gather_model_cells(const struct trainer *trainer, struct som_map *map)
{
    const struct comm *comm = trainer->context->comm;
    size_t local_count = point_partition_count_points(&trainer->partition), model_count;
    AUTO_FREE int32_t *models =
        comm_allgather(comm, trainer->partition.models, local_count, sizeof(int32_t), &model_count);
    AUTO_FREE int32_t *cells =
        comm_allgather(comm, trainer->nearest, local_count, sizeof(int32_t), &model_count);
    map->model_cells = NEW(int32_t, model_count);
#pragma omp parallel for num_threads(trainer->context->thread_count)
    for (size_t i = 0; i < model_count; i++)
        map->model_cells[models[i]] = cells[i];
}

bool som_train_map(const struct context *context, struct som_map *map,
                   const struct som_training_config *config, struct error *error)
{
    AUTO_CLEANUP(trainer_free)
    struct trainer trainer = trainer_new(context, map, config->is_single_redshift, error);
    if (!trainer.context || !run_epochs(&trainer, config, error))
        return false;

    point_partition_set_sample(&trainer.partition, trainer.model_count);
    if (!find_nearest_neurons(&trainer, nullptr, trainer.nearest, error) ||
        !compute_topographic_error(&trainer, map, error))
        return false;
    float *point_colours = compute_point_colours(&trainer, map);
    compute_neuron_colours(&trainer, point_colours, config->final_radius, map);
    map->quantisation_error = compute_quantisation_error(&trainer, point_colours, map);
    free(point_colours);
    gather_model_cells(&trainer, map);
    return true;
}
