/* The pairs at one separation vector are the points within a shifted region, which a summed-area
 * table gives. A bin is a weighted sum over the vectors of that table's grid. */
#include "box_regions.h"

#include <gsl/gsl_integration.h>
#include <math.h>

#include "galmap/core/counting_sort.h"
#include "galmap/parallel/comm.h"

constexpr int TARGET_GRID_SIDE = 64;
constexpr int MAX_KERNEL_STEP_COUNT = 10; /* along each axis; a wider bin skips grid points */
constexpr int QUADRATURE_ORDER = 16;      /* along each coordinate of an octant of a bin */

static int get_regions_per_side(int region_count)
{
    return (int)lround(cbrt(region_count));
}

static int find_cell(double position, double cells_per_length, int side)
{
    return MIN((int)(position * cells_per_length), side - 1);
}

void box_regions_assign(const struct context *context, struct point_set *set, double box_size,
                        int region_count)
{
    const int side = get_regions_per_side(region_count);
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t i = 0; i < set->count; i++) {
        struct clustering_point *point = &set->points[i];
        point->region = 0;
        for (int axis = 0; axis < 3; axis++)
            point->region =
                point->region * side + find_cell(point->position[axis], side / box_size, side);
    }
}

/* sums[x][y][z], for indices up to `side`, is the count in the cells below all three. */
struct summed_area_table {
    int side, cells_per_region;
    int64_t *sums; /* nullptr for the uniform distribution */
};

/* Collective. */
static int64_t *sum_points(const struct context *context, const struct point_set *set,
                           double box_size, int side)
{
    const size_t extent = side + 1, size = extent * extent * extent;
    int64_t *sums = NEW_ZEROED(int64_t, size);
#pragma omp parallel num_threads(context->thread_count)
    {
        AUTO_FREE uint32_t *counts = NEW_ZEROED(uint32_t, size);
#pragma omp for nowait
        for (size_t i = 0; i < set->count; i++) {
            size_t index = 0;
            for (int axis = 0; axis < 3; axis++)
                index = index * extent + 1 +
                        find_cell(set->points[i].position[axis], side / box_size, side);
            counts[index]++;
        }
        add_counts_atomically(sums, counts, size);
    }
    comm_allreduce_sum_array(context->comm, sums, size);
    for (size_t stride = 1; stride < size; stride *= extent)
        for (size_t first = 0; first < size; first += stride * extent)
            for (size_t i = first + stride; i < first + stride * extent; i++)
                sums[i] += sums[i - stride];
    return sums;
}

/* The sum over an interval of one axis, as a signed sum over the table's indices. */
struct axis_terms {
    int count, indices[3], signs[3];
};

/* The bounds are in cells, and one of them may be outside the box. */
static struct axis_terms compute_axis_terms(int side, int lower, int upper)
{
    const int image = upper <= 0 ? side : lower >= side ? -side : 0;
    lower += image;
    upper += image;
    const bool is_wrapped = lower < 0 || upper > side;
    return (struct axis_terms){
        2 + is_wrapped,
        {lower < 0 ? lower + side : lower, upper > side ? upper - side : upper, side},
        {-1, 1, 1}};
}

static double sum_cuboid(const struct summed_area_table *table, const int lower[3],
                         const int upper[3])
{
    double volume = 1;
    for (int axis = 0; axis < 3; axis++)
        volume *= (double)MAX(upper[axis] - lower[axis], 0) / table->side;
    if (!table->sums || volume == 0)
        return volume;
    const struct axis_terms x = compute_axis_terms(table->side, lower[0], upper[0]);
    const struct axis_terms y = compute_axis_terms(table->side, lower[1], upper[1]);
    const struct axis_terms z = compute_axis_terms(table->side, lower[2], upper[2]);
    const size_t extent = table->side + 1;
    int64_t sum = 0;
    for (int i = 0; i < x.count; i++)
        for (int j = 0; j < y.count; j++) {
            const int64_t *row = table->sums + (x.indices[i] * extent + y.indices[j]) * extent;
            for (int k = 0; k < z.count; k++)
                sum += row[z.indices[k]] * x.signs[i] * y.signs[j] * z.signs[k];
        }
    return (double)sum;
}

/* Averages over the eight reflections of `offset`, which is in cells. */
static void sum_region_pairs(const struct summed_area_table *table, int region, const int offset[3],
                             double *internal, double *endpoints)
{
    const int regions_per_side = table->side / table->cells_per_region;
    int lower[3], upper[3];
    for (int axis = 2; axis >= 0; axis--, region /= regions_per_side) {
        lower[axis] = region % regions_per_side * table->cells_per_region;
        upper[axis] = lower[axis] + table->cells_per_region;
    }
    *internal = 0;
    *endpoints = sum_cuboid(table, lower, upper);
    for (int octant = 0; octant < 8; octant++) {
        int shifted_lower[3], shifted_upper[3], common_lower[3], common_upper[3];
        for (int axis = 0; axis < 3; axis++) {
            const int shift = octant >> axis & 1 ? -offset[axis] : offset[axis];
            shifted_lower[axis] = lower[axis] + shift;
            shifted_upper[axis] = upper[axis] + shift;
            common_lower[axis] = MAX(lower[axis], shifted_lower[axis]);
            common_upper[axis] = MIN(upper[axis], shifted_upper[axis]);
        }
        *internal += sum_cuboid(table, common_lower, common_upper) / 8;
        *endpoints += sum_cuboid(table, shifted_lower, shifted_upper) / 8;
    }
}

/* The volume of a bin at each offset of one octant of the grid, as a fraction of the box. */
struct bin_kernel {
    int extents[3], strides[3];               /* a stride is in cells */
    double (*weights)[PAIR_MAX_MOMENT_COUNT]; /* [x][y][z][order] */
};

/* Adds `weights` to the eight grid points around `offset`, by trilinear interpolation. */
static void deposit_weights(const struct bin_kernel *kernel, const double offset[3],
                            const double weights[PAIR_MAX_MOMENT_COUNT])
{
    for (int corner = 0; corner < 8; corner++) {
        int index = 0;
        double fraction = 1;
        for (int axis = 0; axis < 3; axis++) {
            const double coordinate = offset[axis] / kernel->strides[axis];
            const int cell = (int)coordinate + (corner >> axis & 1);
            index = index * kernel->extents[axis] + cell;
            fraction *= 1 - fabs(coordinate - cell);
        }
        for (int order = 0; order < PAIR_MAX_MOMENT_COUNT; order++)
            kernel->weights[index][order] += fraction * weights[order];
    }
}

/* Gauss-Legendre quadrature integrates the volume and its multipoles exactly. The caller frees the
 * weights. */
static struct bin_kernel compute_bin_kernel(const struct pair_binning *binning, int bin, int side)
{
    const bool is_projected = binning->metric == PAIR_METRIC_PROJECTED;
    const double scale = side / binning->period, max_depth = scale * binning->max_depth;
    const double inner = scale * sqrt(binning->squared_edges[bin]);
    const double outer = scale * sqrt(binning->squared_edges[bin + 1]);
    struct bin_kernel kernel = {};
    size_t size = 1;
    for (int axis = 0; axis < 3; axis++) {
        const double reach = is_projected && axis == 2 ? max_depth : outer;
        kernel.strides[axis] = 1 + (int)(reach / MAX_KERNEL_STEP_COUNT);
        kernel.extents[axis] = 2 + (int)(reach / kernel.strides[axis]);
        size *= kernel.extents[axis];
    }
    kernel.weights = memory_new_zeroed(size, sizeof *kernel.weights);
    gsl_integration_glfixed_table *nodes = gsl_integration_glfixed_table_alloc(QUADRATURE_ORDER);
    for (int i = 0; i < QUADRATURE_ORDER * QUADRATURE_ORDER; i++) {
        double radius, radius_weight, mu, mu_weight;
        gsl_integration_glfixed_point(inner, outer, i / QUADRATURE_ORDER, &radius, &radius_weight,
                                      nodes);
        gsl_integration_glfixed_point(0, 1, i % QUADRATURE_ORDER, &mu, &mu_weight, nodes);
        const double length = is_projected ? max_depth : radius;
        const double across = is_projected ? radius : radius * sqrt(1 - mu * mu);
        const double volume = 4 * M_PI * radius * length * radius_weight * mu_weight /
                              ((double)QUADRATURE_ORDER * side * side * side);
        double weights[PAIR_MAX_MOMENT_COUNT] = {volume, volume * mu * mu, volume * pow(mu, 4)};
        convert_moments_to_multipoles(weights);
        for (int k = 0; k < QUADRATURE_ORDER; k++) {
            const double azimuth = M_PI / 2 * (k + 0.5) / QUADRATURE_ORDER;
            const double offset[] = {across * cos(azimuth), across * sin(azimuth), length * mu};
            deposit_weights(&kernel, offset, weights);
        }
    }
    gsl_integration_glfixed_table_free(nodes);
    return kernel;
}

static void integrate_bin(const struct summed_area_table *table, const struct pair_binning *binning,
                          int bin, int region_count, const struct region_pairs *pairs)
{
    const int order_count = pair_metric_get_moment_count(binning->metric);
    const struct bin_kernel kernel = compute_bin_kernel(binning, bin, table->side);
    const int *extents = kernel.extents;
    for (int i = 0; i < extents[0] * extents[1] * extents[2]; i++) {
        int offset[3];
        for (int axis = 2, digits = i; axis >= 0; digits /= extents[axis--])
            offset[axis] = digits % extents[axis] * kernel.strides[axis];
        double internal = 0, endpoints = 0;
        for (int region = 0; region < region_count && kernel.weights[i][0] > 0; region++) {
            if (table->sums || region == 0)
                sum_region_pairs(table, region, offset, &internal, &endpoints);
            for (int order = 0; order < order_count; order++) {
                const int index = (region * order_count + order) * binning->bin_count + bin;
                pairs->internal[index] += kernel.weights[i][order] * internal;
                pairs->endpoints[index] += kernel.weights[i][order] * endpoints;
            }
        }
    }
    free(kernel.weights);
}

struct region_pairs box_regions_compute_uniform_pairs(const struct context *context,
                                                      const struct pair_binning *binning,
                                                      const struct point_set *set, int region_count)
{
    const int regions_per_side = get_regions_per_side(region_count);
    const int cells_per_region = TARGET_GRID_SIDE / regions_per_side;
    const int side = regions_per_side * cells_per_region;
    AUTO_FREE int64_t *sums = set ? sum_points(context, set, binning->period, side) : nullptr;
    const struct summed_area_table table = {side, cells_per_region, sums};
    const struct region_pairs pairs = region_pairs_new(
        region_count, (size_t)binning->bin_count * pair_metric_get_moment_count(binning->metric));
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count)
    for (int bin = 0; bin < binning->bin_count; bin++)
        integrate_bin(&table, binning, bin, region_count, &pairs);
    return pairs;
}
