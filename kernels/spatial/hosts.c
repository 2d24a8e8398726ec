#include "galmap/kernels/spatial/hosts.h"

#include "binning_inline.h"
#include "chunk_list.h"
#include "galmap/kernels/simd/scalar_math.h"

/* The best host found for each lane. Its index in the neighbours is -1 for the point itself. */
struct best_hosts {
    vfloat weight, distance_squared;
    vint index;
};

/* Up to LANE_COUNT query points from one column of bins. */
struct query_group {
    vfloat position[3];
    float lower[3], upper[3]; /* the padded bounding box of the points */

    struct best_hosts hosts[HOST_KIND_COUNT];
};

void KERNEL(host_compute_radii)(float unit_radius, float max_radius, const float *weights,
                                size_t count, float *restrict radii)
{
    for (size_t i = 0; i < count; i++) {
        const float radius =
            unit_radius * portable_exp10f(portable_log10f(weights[i]) * (1.0f / 3));
        radii[i] = radius < max_radius ? radius : max_radius;
    }
}

static inline struct query_group load_query_group(const struct host_search *search, int32_t first,
                                                  int32_t count)
{
    const struct labelled_points *queries = &search->queries.points;
    const struct best_hosts own = {load_padded(queries->weight + first, count),
                                   .index = vint_splat(-1)};
    struct query_group group = {.hosts = {own, own}};
    for (int axis = 0; axis < 3; axis++) {
        group.position[axis] = load_padded(queries->position[axis] + first, count);
        group.lower[axis] = vfloat_reduce_min(group.position[axis]) - search->padding;
        group.upper[axis] = search->padding - vfloat_reduce_min(-group.position[axis]);
    }
    return group;
}

static inline float get_outer_radius(const struct host_search *search, float radius)
{
    const float outer_radius = radius * search->radius_multiple;
    return outer_radius < search->max_radius ? outer_radius : search->max_radius;
}

static inline void update_hosts(struct best_hosts *best, vint is_inside, vfloat distance_squared,
                                float weight, int32_t index)
{
    const vint is_nearer = (best->weight == weight) & (distance_squared < best->distance_squared);
    const vint is_better = is_inside & ((best->weight < weight) | is_nearer);
    best->weight = vfloat_select(is_better, vfloat_splat(weight), best->weight);
    best->distance_squared = vfloat_select(is_better, distance_squared, best->distance_squared);
    best->index = vint_select(is_better, vint_splat(index), best->index);
}

static inline void test_candidate(struct query_group *group, const struct host_search *search,
                                  int32_t index)
{
    const struct labelled_points *neighbours = &search->neighbours.points;
    const vfloat dx = group->position[0] - neighbours->position[0][index];
    const vfloat dy = group->position[1] - neighbours->position[1][index];
    const vfloat dz = group->position[2] - neighbours->position[2][index];
    const vfloat distance_squared = dx * dx + dy * dy + dz * dz;
    const float weight = neighbours->weight[index], radius = search->neighbour_radii[index];
    const float outer_radius = get_outer_radius(search, radius);
    update_hosts(&group->hosts[HOST_OUTER], distance_squared <= outer_radius * outer_radius,
                 distance_squared, weight, index);
    update_hosts(&group->hosts[HOST_INNER], distance_squared <= radius * radius, distance_squared,
                 weight, index);
}

/* The distance along `axis` from the group to the bins with that `coordinate`; negative inside. */
static inline float measure_gap(const struct host_search *search, const struct query_group *group,
                                int axis, int32_t coordinate)
{
    const float bin_size = 1 / search->grid.inverse_bin_size[axis];
    const float lower = search->grid.origin[axis] + (float)coordinate * bin_size;
    const float above = lower - group->upper[axis], below = group->lower[axis] - (lower + bin_size);
    return (above > below ? above : below) - search->padding;
}

/* Tests the neighbours of `chunks` that are heavy enough, and whose spheres may reach the group.
 * Empties `chunks`. */
static inline void test_chunks(struct query_group *group, const struct host_search *search,
                               struct chunk_list *chunks)
{
    const struct labelled_points *neighbours = &search->neighbours.points;
    const float min_weight = vfloat_reduce_min(group->hosts[HOST_INNER].weight);
    int32_t candidates[MAX_CHUNK_COUNT * LANE_COUNT];
    int candidate_count = 0;
    for (int chunk = 0; chunk < chunks->count; chunk++) {
        const int32_t first = chunks->firsts[chunk];
        const vfloat gaps =
            measure_box_distances(group->lower, group->upper, neighbours->position, first) -
            vfloat_load(search->neighbour_radii + first) * search->radius_multiple;
        const vfloat excess =
            vfloat_max(gaps, min_weight - vfloat_load(neighbours->weight + first));
        candidate_count +=
            chunk_list_select_points(chunks, chunk, excess, candidates + candidate_count);
    }
    for (int i = 0; i < candidate_count; i++)
        test_candidate(group, search, candidates[i]);
    chunks->count = 0;
}

static inline void search_group(const struct host_search *search, struct query_group *group,
                                const int32_t *columns, int column_count)
{
    const struct bin_grid *grid = &search->grid;
    struct chunk_list chunks;
    chunks.count = 0;
    for (int i = 0; i < column_count; i++) {
        const int32_t *offsets =
            search->neighbours.bin_offsets + (size_t)columns[i] * grid->bin_counts[2];
        const float radius = search->column_radii[columns[i]];
        int32_t first = offsets[compute_axis_bin(grid, 2, group->lower[2] - radius)];
        const int32_t end = offsets[compute_axis_bin(grid, 2, group->upper[2] + radius) + 1];
        do {
            if (chunk_list_append(&chunks, &first, end))
                test_chunks(group, search, &chunks);
        } while (first < end);
    }
    test_chunks(group, search, &chunks);
}

/* Lists the columns whose spheres may reach the group, in ascending order. */
static inline int list_columns(const struct host_search *search, const struct query_group *group,
                               float max_radius, int32_t *columns)
{
    const struct bin_grid *grid = &search->grid;
    const struct bin_box box = find_bin_box(grid, group->lower, group->upper, max_radius);
    int count = 0;
    for (int32_t x = box.first[0]; x <= box.last[0]; x++) {
        const float x_gap = measure_gap(search, group, 0, x);
        for (int32_t y = box.first[1]; y <= box.last[1]; y++) {
            const int32_t column = columns[count] = x * grid->bin_counts[1] + y;
            const float radius = search->column_radii[column];
            count += (x_gap <= radius) & (measure_gap(search, group, 1, y) <= radius);
        }
    }
    return count;
}

/* Fills search->column_radii, and returns their maximum. */
static float compute_column_radii(const struct host_search *search)
{
    const int32_t *bin_counts = search->grid.bin_counts;
    float max_radius = 0;
    for (size_t column = 0; column < (size_t)bin_counts[0] * bin_counts[1]; column++) {
        const int32_t *offsets = search->neighbours.bin_offsets + column * bin_counts[2];
        float extent[2] = {};
        if (offsets[bin_counts[2]] > offsets[0])
            KERNEL(binning_compute_extent)(search->neighbour_radii + offsets[0],
                                           (size_t)(offsets[bin_counts[2]] - offsets[0]), extent);
        const float radius = search->column_radii[column] = get_outer_radius(search, extent[1]);
        max_radius = radius > max_radius ? radius : max_radius;
    }
    return max_radius;
}

static inline void store_hosts(const struct host_search *search, const struct query_group *group,
                               const int32_t *labels, int32_t lane_count,
                               const struct host_results *results)
{
    const vint inner_index = group->hosts[HOST_INNER].index;
    for (int32_t lane = 0; lane < lane_count && results->inner_label; lane++)
        results->inner_label[labels[lane]] =
            inner_index[lane] < 0 ? labels[lane]
                                  : search->neighbours.points.label[inner_index[lane]];
    for (int kind = 0; kind < HOST_KIND_COUNT; kind++) {
        const struct best_hosts *hosts = &group->hosts[kind];
        vfloat radius = {};
        for (int32_t lane = 0; lane < LANE_COUNT; lane++)
            radius[lane] = search->neighbour_radii[hosts->index[lane] < 0 ? 0 : hosts->index[lane]];
        const vfloat distance = vfloat_sqrt(hosts->distance_squared) / radius;
        scatter_values(results->weight[kind], labels, hosts->weight, lane_count);
        scatter_values(results->distance[kind], labels,
                       vfloat_select(hosts->index < 0, vfloat_splat(0), distance), lane_count);
    }
}

void KERNEL(host_find_heaviest)(const struct host_search *search,
                                const struct host_results *results)
{
    const float max_radius = compute_column_radii(search);
    const int32_t *bin_counts = search->grid.bin_counts;
    for (size_t column = 0; column < (size_t)bin_counts[0] * bin_counts[1]; column++) {
        const int32_t *offsets = search->queries.bin_offsets + column * bin_counts[2];
        for (int32_t first = offsets[0], end = offsets[bin_counts[2]]; first < end;
             first += LANE_COUNT) {
            const int32_t lane_count = end - first < LANE_COUNT ? end - first : LANE_COUNT;
            struct query_group group = load_query_group(search, first, lane_count);
            search_group(search, &group, search->column_indices,
                         list_columns(search, &group, max_radius, search->column_indices));
            store_hosts(search, &group, search->queries.points.label + first, lane_count, results);
        }
    }
}
