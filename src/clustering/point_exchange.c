#include "point_exchange.h"

#include <math.h>

#include "galmap/core/counting_sort.h"
#include "galmap/parallel/comm.h"
#include "galmap/spatial/domain.h"
#include "point_tree.h"

/* A margin, as a fraction of the domain's side, for the rounding of positions to floats. */
constexpr double CELL_ROUNDING_MARGIN = 1e-6;

/* The destination ranks of each cell's points, in compressed sparse rows. */
struct cell_routes {
    size_t *offsets;
    int *ranks;
};

static void cell_routes_free(struct cell_routes *routes)
{
    free(routes->offsets);
    free(routes->ranks);
}

/* Collective. Returns the side of the bounding cube of all sets, and stores its corner. */
static double measure_bounding_cube(const struct context *context, const struct point_set *sets,
                                    int set_count, double origin[3])
{
    double maxima[2][3] = {{-INFINITY, -INFINITY, -INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
    for (int s = 0; s < set_count; s++) {
        struct pair_node bounds;
        point_compute_bounds(sets[s].points, sets[s].count, 1, &bounds);
        for (int axis = 0; axis < 3; axis++) {
            maxima[0][axis] = fmax(maxima[0][axis], -bounds.min[axis]);
            maxima[1][axis] = fmax(maxima[1][axis], bounds.max[axis]);
        }
    }
    comm_allreduce_max_array(context->comm, (double *)maxima, 6);
    double side = CELL_ROUNDING_MARGIN;
    for (int axis = 0; axis < 3; axis++) {
        origin[axis] = -maxima[0][axis];
        side = fmax(side, maxima[1][axis] - origin[axis]);
    }
    return side;
}

/* Collective. Returns the cell of each point of the concatenated sets, or nullptr on failure. */
static uint32_t *decompose_sets(const struct context *context, const struct pair_binning *binning,
                                const struct point_set *sets, int set_count, struct domain *domain,
                                struct error *error)
{
    double origin[3] = {};
    const double side = binning->period > 0
                            ? binning->period
                            : measure_bounding_cube(context, sets, set_count, origin);
    size_t count = 0;
    for (int s = 0; s < set_count; s++)
        count += sets[s].count;
    AUTO_FREE float *positions = NEW(float, 3 * count);
    size_t index = 0;
    for (int s = 0; s < set_count; s++)
        for (size_t i = 0; i < sets[s].count; i++, index++)
            for (int axis = 0; axis < 3; axis++)
                positions[axis * count + index] =
                    (float)(sets[s].points[i].position[axis] - origin[axis]);
    const struct domain_points points = {
        .count = count, .position = {positions, positions + count, positions + 2 * count}};
    AUTO_FREE uint32_t *cells = NEW(uint32_t, count);
    const double search_radius = sqrt(binning->squared_edges[binning->bin_count]);
    return domain_decompose(context, &points, side, search_radius, cells, domain, error)
               ? MOVE_POINTER(cells)
               : nullptr;
}

/* A whole cell belongs to the rank of its middle point. An empty cell has no route. */
static struct cell_routes plan_owner_routes(const struct domain *domain)
{
    const struct cell_routes routes = {NEW_ZEROED(size_t, domain->cell_count + 1),
                                       NEW(int, domain->cell_count)};
    size_t count = 0;
    for (size_t cell = 0; cell < domain->cell_count; routes.offsets[++cell] = count) {
        const int64_t first = domain->cell_offsets[cell], end = domain->cell_offsets[cell + 1];
        if (first < end)
            routes.ranks[count++] =
                range_find_owner(domain->rank_offsets, domain->rank_count, (first + end) / 2);
    }
    return routes;
}

/* True for exactly one order of two different ranks. */
static bool is_importer(int rank, int owner, int rank_count)
{
    const int distance = (rank - owner + rank_count) % rank_count;
    return distance > 0 &&
           (2 * distance < rank_count || (2 * distance == rank_count && rank > owner));
}

/* The cell coordinates within reach of `coordinate`, which must be reduced modulo the side. */
static struct range find_nearby_coordinates(const struct domain *domain,
                                            const struct pair_binning *binning, int axis,
                                            int64_t coordinate)
{
    const int64_t side = domain->cells_per_side;
    const double reach = binning->metric == PAIR_METRIC_PROJECTED && axis == 2
                             ? binning->max_depth
                             : sqrt(binning->squared_edges[binning->bin_count]);
    const int64_t layer_count =
        (int64_t)ceil(fmin(reach / domain->box_size + CELL_ROUNDING_MARGIN, 1) * (double)side);
    if (binning->period > 0)
        return (struct range){coordinate - layer_count + side, MIN(2 * layer_count + 1, side)};
    const int64_t first = MAX(coordinate - layer_count, 0);
    return (struct range){first, MIN(coordinate + layer_count + 1, side) - first};
}

/* Sets is_nearby[rank] for the owner of each cell within reach of `cell`. */
static void mark_nearby_ranks(const struct domain *domain, const struct pair_binning *binning,
                              const struct cell_routes *owners, int64_t cell, bool *is_nearby)
{
    const int64_t side = domain->cells_per_side;
    const struct range xs = find_nearby_coordinates(domain, binning, 0, cell / side / side);
    const struct range ys = find_nearby_coordinates(domain, binning, 1, cell / side % side);
    const struct range zs = find_nearby_coordinates(domain, binning, 2, cell % side);
    for (int64_t x = xs.first; x < xs.first + xs.count; x++)
        for (int64_t y = ys.first; y < ys.first + ys.count; y++)
            for (int64_t z = zs.first; z < zs.first + zs.count; z++) {
                const size_t *offsets =
                    &owners->offsets[(x % side * side + y % side) * side + z % side];
                if (offsets[0] < offsets[1])
                    is_nearby[owners->ranks[offsets[0]]] = true;
            }
}

/* Routes only the cells in `cells`. */
static struct cell_routes plan_ghost_routes(const struct domain *domain,
                                            const struct pair_binning *binning,
                                            const struct cell_routes *owners, const uint32_t *cells,
                                            size_t point_count)
{
    AUTO_FREE bool *has_points = NEW_ZEROED(bool, domain->cell_count);
    for (size_t i = 0; i < point_count; i++)
        has_points[cells[i]] = true;
    struct cell_routes routes = {NEW_ZEROED(size_t, domain->cell_count + 1)};
    size_t count = 0, capacity = 0;
    for (size_t cell = 0; cell < domain->cell_count; routes.offsets[++cell] = count) {
        if (!has_points[cell])
            continue;
        if (count + domain->rank_count > capacity)
            RESIZE(routes.ranks, capacity = 2 * count + domain->rank_count);
        AUTO_FREE bool *is_nearby = NEW_ZEROED(bool, domain->rank_count);
        mark_nearby_ranks(domain, binning, owners, (int64_t)cell, is_nearby);
        for (int rank = 0; rank < domain->rank_count; rank++)
            if (is_nearby[rank] &&
                is_importer(rank, owners->ranks[owners->offsets[cell]], domain->rank_count))
                routes.ranks[count++] = rank;
    }
    return routes;
}

/* Collective. Returns the points that arrive. */
static struct point_set send_points(const struct context *context, const struct point_set *set,
                                    const uint32_t *cells, const struct cell_routes *routes)
{
    const int rank_count = comm_get_size(context->comm);
    AUTO_FREE size_t *cursors = NEW_ZEROED(size_t, rank_count);
    AUTO_FREE size_t *offsets = NEW(size_t, rank_count + 1);
    for (size_t i = 0; i < set->count; i++)
        for (size_t k = routes->offsets[cells[i]]; k < routes->offsets[cells[i] + 1]; k++)
            cursors[routes->ranks[k]]++;
    compute_bucket_offsets(cursors, 1, rank_count, offsets);
    AUTO_FREE struct clustering_point *sent = NEW(struct clustering_point, offsets[rank_count]);
    for (size_t i = 0; i < set->count; i++)
        for (size_t k = routes->offsets[cells[i]]; k < routes->offsets[cells[i] + 1]; k++)
            sent[cursors[routes->ranks[k]]++] = set->points[i];
    convert_offsets_to_counts(offsets, rank_count);
    struct point_set received;
    received.points =
        comm_alltoallv(context->comm, sent, offsets, sizeof *sent, &received.count, nullptr);
    return received;
}

bool point_exchange_sets(const struct context *context, const struct pair_binning *binning,
                         struct point_set *sets, struct point_set *ghosts, int set_count,
                         struct error *error)
{
    if (comm_get_size(context->comm) == 1)
        return true;
    AUTO_CLEANUP(domain_free) struct domain domain = {};
    AUTO_FREE uint32_t *all_cells =
        decompose_sets(context, binning, sets, set_count, &domain, error);
    if (!all_cells)
        return false;
    AUTO_CLEANUP(cell_routes_free) struct cell_routes owner_routes = plan_owner_routes(&domain);
    const uint32_t *cells = all_cells;
    for (int s = 0; s < set_count; s++) {
        AUTO_CLEANUP(point_set_free) struct point_set original = sets[s];
        AUTO_CLEANUP(cell_routes_free)
        struct cell_routes ghost_routes =
            plan_ghost_routes(&domain, binning, &owner_routes, cells, original.count);
        ghosts[s] = send_points(context, &original, cells, &ghost_routes);
        sets[s] = send_points(context, &original, cells, &owner_routes);
        cells += original.count;
    }
    return true;
}
