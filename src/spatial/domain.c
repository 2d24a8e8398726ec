#include "galmap/spatial/domain.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "galmap/core/counting_sort.h"
#include "galmap/core/memory.h"
#include "galmap/parallel/comm.h"

/* With at least 4 cells, a cell plus the search radius cannot cross two opposite box faces. */
constexpr int MIN_CELLS_PER_SIDE = 4;
constexpr int MAX_CELLS_PER_SIDE = 256;
constexpr int MAX_MEAN_POINTS_PER_CELL = 16384; /* so that a cell's points fit in cache */
constexpr int COST_SAMPLE_SIZE = 1 << 16;
constexpr int PAIRS_PER_POINT_COST = 100; /* this many neighbour pairs cost as much as one point */

static int select_cells_per_side(int64_t point_count)
{
    int side = MIN_CELLS_PER_SIDE;
    while (side < MAX_CELLS_PER_SIDE &&
           point_count > (int64_t)MAX_MEAN_POINTS_PER_CELL * side * side * side)
        side *= 2;
    return side;
}

static void compute_cell_indices(const struct context *context, const struct domain *domain,
                                 const struct domain_points *points, uint32_t *cell_indices)
{
    const int side = domain->cells_per_side;
    const double cell_size = domain->box_size / side;
    const float *x = points->position[0], *y = points->position[1], *z = points->position[2];
#pragma omp parallel for simd num_threads(context->thread_count)
    for (size_t i = 0; i < points->count; i++) {
        const int x_index = (int)(x[i] / cell_size), y_index = (int)(y[i] / cell_size);
        const int z_index = (int)(z[i] / cell_size);
        cell_indices[i] = (MIN(x_index, side - 1) * side + MIN(y_index, side - 1)) * side +
                          MIN(z_index, side - 1);
    }
}

/* Adds to `counts`. */
static void count_cell_points(const struct context *context, const uint32_t *cell_indices,
                              size_t point_count, int64_t *counts, size_t cell_count)
{
#pragma omp parallel num_threads(context->thread_count)
    {
        AUTO_FREE uint32_t *local_counts = NEW_ZEROED(uint32_t, cell_count);
#pragma omp for nowait
        for (size_t i = 0; i < point_count; i++)
            local_counts[cell_indices[i]]++;
        add_counts_atomically(counts, local_counts, cell_count);
    }
}

/* A sampled point's cell, and its cube on a grid of spacing 2 * search_radius. */
struct cost_sample {
    int32_t cell, cube[3];
};

static int compare_samples(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct cost_sample));
}

/* Adds the cost of the neighbour pairs to each cell, estimated from the sampled points that are in
 * the same cube. A cube with only two samples is ignored as sampling noise. */
static void add_pair_costs(const struct context *context, const struct domain *domain,
                           const struct domain_points *points, const uint32_t *cell_indices,
                           double search_radius, double *costs)
{
    const size_t stride = 1 + domain->cell_offsets[domain->cell_count] / COST_SAMPLE_SIZE;
    AUTO_FREE struct cost_sample *local_samples =
        NEW(struct cost_sample, points->count / stride + 1);
    size_t count = 0;
    for (size_t i = 0; i < points->count; i += stride, count++) {
        local_samples[count].cell = (int32_t)cell_indices[i];
        for (int axis = 0; axis < 3; axis++)
            local_samples[count].cube[axis] =
                (int32_t)fmin(points->position[axis][i] / (2 * search_radius), 1e9);
    }
    AUTO_FREE struct cost_sample *samples =
        comm_allgather(context->comm, local_samples, count, sizeof *local_samples, &count);
    qsort(samples, count, sizeof *samples, compare_samples);

    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_samples(&samples[first], &samples[end]) == 0)
            end++;
        const double occupancy = (double)(end - first), scale = (double)stride;
        if (occupancy > 2)
            costs[samples[first].cell] +=
                occupancy * (occupancy - 1) * scale * scale / PAIRS_PER_POINT_COST;
    }
}

/* Splits the global order into ranges of equal cost. All points of a cell have the same cost. */
static void compute_rank_offsets(struct domain *domain, const double *costs)
{
    const int rank_count = domain->rank_count;
    double total_cost = 0, cumulative_cost = 0;
    for (size_t cell = 0; cell < domain->cell_count; cell++)
        total_cost += costs[cell];

    int rank = 1;
    for (size_t cell = 0; cell < domain->cell_count; cumulative_cost += costs[cell++]) {
        const int64_t first = domain->cell_offsets[cell];
        const int64_t count = domain->cell_offsets[cell + 1] - first;
        for (; rank < rank_count && total_cost * rank / rank_count < cumulative_cost + costs[cell];
             rank++) {
            const double fraction =
                (total_cost * rank / rank_count - cumulative_cost) / costs[cell];
            domain->rank_offsets[rank] = first + (int64_t)(fraction * (double)count);
        }
    }
    for (; rank <= rank_count; rank++)
        domain->rank_offsets[rank] = domain->cell_offsets[domain->cell_count];
}

/* Collective. Local point indices are 32-bit. */
static bool check_local_point_count(const struct context *context, const struct domain *domain,
                                    struct error *error)
{
    const int64_t count =
        domain->rank_offsets[domain->rank + 1] - domain->rank_offsets[domain->rank];
    if (count > INT32_MAX)
        error_set(error,
                  "rank %d would have %" PRId64 " points, but the limit is %d; use more ranks",
                  domain->rank, count, INT32_MAX);
    return comm_check_error(context->comm, error);
}

bool domain_decompose(const struct context *context, const struct domain_points *points,
                      double box_size, double search_radius, uint32_t *cell_indices,
                      struct domain *domain, struct error *error)
{
    const int side =
        select_cells_per_side(comm_allreduce_sum(context->comm, (int64_t)points->count));
    const size_t cell_count = (size_t)side * side * side;
    const int rank_count = comm_get_size(context->comm);
    *domain = (struct domain){
        .box_size = box_size,
        .cells_per_side = side,
        .cell_count = cell_count,
        .rank = comm_get_rank(context->comm),
        .rank_count = rank_count,
        .cell_offsets = NEW_ZEROED(int64_t, cell_count + 1),
        .rank_offsets = NEW_ZEROED(int64_t, rank_count + 1),
    };

    compute_cell_indices(context, domain, points, cell_indices);
    count_cell_points(context, cell_indices, points->count, domain->cell_offsets + 1, cell_count);
    comm_allreduce_sum_array(context->comm, domain->cell_offsets + 1, cell_count);

    AUTO_FREE double *costs = NEW(double, cell_count);
    for (size_t cell = 0; cell < cell_count; cell++) {
        costs[cell] = (double)domain->cell_offsets[cell + 1];
        domain->cell_offsets[cell + 1] += domain->cell_offsets[cell];
    }
    if (search_radius > 0 && rank_count > 1)
        add_pair_costs(context, domain, points, cell_indices, search_radius, costs);
    compute_rank_offsets(domain, costs);

    if (check_local_point_count(context, domain, error))
        return true;
    domain_free(domain);
    return false;
}

void domain_free(struct domain *domain)
{
    free(domain->cell_offsets);
    free(domain->rank_offsets);
    *domain = (struct domain){};
}

struct range domain_get_local_cells(const struct domain *domain)
{
    const int64_t begin = domain->rank_offsets[domain->rank];
    const int64_t end = domain->rank_offsets[domain->rank + 1];
    if (begin == end)
        return (struct range){0, 0};
    int64_t first_cell = 0;
    while (domain->cell_offsets[first_cell + 1] <= begin)
        first_cell++;
    int64_t last_cell = first_cell;
    while (domain->cell_offsets[last_cell + 1] < end)
        last_cell++;
    return (struct range){first_cell, last_cell - first_cell + 1};
}

struct range domain_get_local_points(const struct domain *domain, int64_t cell)
{
    const int64_t *rank_offsets = &domain->rank_offsets[domain->rank];
    const int64_t begin = MAX(domain->cell_offsets[cell], rank_offsets[0]);
    const int64_t end = MIN(domain->cell_offsets[cell + 1], rank_offsets[1]);
    return (struct range){begin - rank_offsets[0], MAX(end - begin, 0)};
}
