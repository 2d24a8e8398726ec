#include "galmap/kernels/spatial/neighbours.h"

#include "binning_inline.h"
#include "chunk_list.h"
#include "simd/simd_double.h"

/* Half of the lanes of a vfloat. */
typedef float vhalf __attribute__((vector_size(2 * LANE_COUNT)));

/* One double for each lane. A single-precision sum would lose accuracy in a dense cluster. */
struct vsum {
    vdouble half[2];
};

/* Up to LANE_COUNT query points from one column of bins. */
struct query_group {
    vfloat position[3];
    vfloat weight_threshold; /* neighbours of larger weight are counted */
    vint label;
    float lower[3], upper[3]; /* the bounding box of the points' cubes */
};

struct accumulators {
    struct vsum weight, potential;
    vint count;
    vfloat max_weight, max_potential;
};

static inline struct vsum vsum_from_floats(vfloat values)
{
    struct vsum sum;
#if LANE_COUNT == 16
    sum.half[0] = _mm512_cvtps_pd(_mm512_castps512_ps256(values));
    sum.half[1] = _mm512_cvtps_pd(_mm512_extractf32x8_ps(values, 1));
#elif LANE_COUNT == 8
    sum.half[0] = _mm256_cvtps_pd(_mm256_castps256_ps128(values));
    sum.half[1] = _mm256_cvtps_pd(_mm256_extractf128_ps(values, 1));
#else
    sum.half[0] = (vdouble){values[0], values[1]};
    sum.half[1] = (vdouble){values[2], values[3]};
#endif
    return sum;
}

static inline void vsum_add(struct vsum *sum, vfloat values)
{
    const struct vsum term = vsum_from_floats(values);
    sum->half[0] += term.half[0];
    sum->half[1] += term.half[1];
}

/* sum * factor, rounded to single precision. */
static inline vfloat vsum_scale(struct vsum sum, double factor)
{
    const vhalf half[2] = {__builtin_convertvector(sum.half[0] * factor, vhalf),
                           __builtin_convertvector(sum.half[1] * factor, vhalf)};
    return vfloat_load((const float *)half);
}

/* ratio * weight, rounded down, so that a float compares with it as with the exact product. */
static inline vfloat compute_weight_thresholds(vfloat weight, double ratio)
{
    const struct vsum exact = vsum_from_floats(weight);
    const vfloat rounded = vsum_scale(exact, ratio);
    struct vsum excess = vsum_from_floats(rounded);
    for (int half = 0; half < 2; half++)
        excess.half[half] -= exact.half[half] * ratio;
    return (vfloat)((vint)rounded + (vsum_scale(excess, 1) > 0));
}

static inline struct query_group load_query_group(const struct neighbour_search *search,
                                                  int32_t first, int32_t count)
{
    const struct labelled_points *queries = &search->queries.points;
    struct query_group group = {
        .weight_threshold = compute_weight_thresholds(load_padded(queries->weight + first, count),
                                                      search->min_weight_ratio),
        .label = vint_load(queries->label + first),
    };
    for (int axis = 0; axis < 3; axis++) {
        group.position[axis] = load_padded(queries->position[axis] + first, count);
        group.lower[axis] = vfloat_reduce_min(group.position[axis]) - search->padded_half_side;
        group.upper[axis] = search->padded_half_side - vfloat_reduce_min(-group.position[axis]);
    }
    return group;
}

INLINE void accumulate_neighbour(struct accumulators *sums, const struct query_group *group,
                                 const struct neighbour_search *search, int32_t index,
                                 bool is_density_only)
{
    const struct labelled_points *neighbours = &search->neighbours.points;
    const vfloat dx = group->position[0] - neighbours->position[0][index];
    const vfloat dy = group->position[1] - neighbours->position[1][index];
    const vfloat dz = group->position[2] - neighbours->position[2][index];
    const vfloat max_offset =
        vfloat_max(vfloat_max(vfloat_abs(dx), vfloat_abs(dy)), vfloat_abs(dz));
    const vint is_inside =
        (max_offset <= search->half_side) & (group->label != neighbours->label[index]);

    /* The weight is masked to 0 outside the cube, which leaves all accumulators unchanged. */
    const vfloat weight = (vfloat)(is_inside & (vint)vfloat_splat(neighbours->weight[index]));
    vsum_add(&sums->weight, weight);
    if (is_density_only)
        return;

    const vfloat distance = vfloat_sqrt(dx * dx + dy * dy + dz * dz);
    const vfloat potential = weight / vfloat_max(distance, vfloat_splat(search->min_distance));
    vsum_add(&sums->potential, potential);
    sums->count -= weight > group->weight_threshold;

    /* Among neighbours of equal weight, select the nearest, which has the largest potential. */
    const vfloat current = (vfloat)((weight <= sums->max_weight) & (vint)sums->max_potential);
    const vfloat candidate = (vfloat)((weight >= sums->max_weight) & (vint)potential);
    sums->max_potential = vfloat_max(current, candidate);
    sums->max_weight = vfloat_max(sums->max_weight, weight);
}

/* Accumulates the neighbours of `chunks` that are in the group's bounding box, and empties it. */
INLINE void accumulate_chunks(struct accumulators *sums, const struct query_group *group,
                              const struct neighbour_search *search, struct chunk_list *chunks,
                              bool is_density_only)
{
    int32_t candidates[MAX_CHUNK_COUNT * LANE_COUNT];
    int candidate_count = 0;
    for (int chunk = 0; chunk < chunks->count; chunk++) {
        const vfloat distances = measure_box_distances(
            group->lower, group->upper, search->neighbours.points.position, chunks->firsts[chunk]);
        candidate_count +=
            chunk_list_select_points(chunks, chunk, distances, candidates + candidate_count);
    }
    for (int i = 0; i < candidate_count; i++)
        accumulate_neighbour(sums, group, search, candidates[i], is_density_only);
    chunks->count = 0;
}

INLINE struct accumulators accumulate_group(const struct neighbour_search *search,
                                            const struct query_group *group, bool is_density_only)
{
    const struct bin_grid *grid = &search->grid;
    const struct bin_box box = find_bin_box(grid, group->lower, group->upper, 0);
    struct chunk_list chunks;
    chunks.count = 0;
    struct accumulators sums = {};
    for (int32_t x = box.first[0]; x <= box.last[0]; x++)
        for (int32_t y = box.first[1]; y <= box.last[1]; y++) {
            const int32_t *offsets = get_column_offsets(grid, &search->neighbours, x, y);
            int32_t first = offsets[box.first[2]];
            const int32_t end = offsets[box.last[2] + 1];
            do {
                if (chunk_list_append(&chunks, &first, end))
                    accumulate_chunks(&sums, group, search, &chunks, is_density_only);
            } while (first < end);
        }
    accumulate_chunks(&sums, group, search, &chunks, is_density_only);
    return sums;
}

void KERNEL(neighbour_compute_sums)(const struct neighbour_search *search,
                                    const struct neighbour_sums *sums)
{
    const bool is_density_only = neighbour_needs_only_density(sums);
    const int32_t *bin_counts = search->grid.bin_counts;
    for (size_t column = 0; column < (size_t)bin_counts[0] * bin_counts[1]; column++) {
        const int32_t *offsets = search->queries.bin_offsets + column * bin_counts[2];
        const int32_t end = offsets[bin_counts[2]];
        for (int32_t first = offsets[0]; first < end; first += LANE_COUNT) {
            const int32_t lane_count = end - first < LANE_COUNT ? end - first : LANE_COUNT;
            const struct query_group group = load_query_group(search, first, lane_count);
            const struct accumulators totals = is_density_only
                                                   ? accumulate_group(search, &group, true)
                                                   : accumulate_group(search, &group, false);

            const vfloat density = vsum_scale(totals.weight, search->density_factor);
            const vfloat potential = vsum_scale(totals.potential, search->potential_factor);
            const vfloat max_potential =
                vsum_scale(vsum_from_floats(totals.max_potential), search->potential_factor);
            const vfloat count = __builtin_convertvector(totals.count, vfloat);
            const int32_t *labels = search->queries.points.label + first;
            scatter_values(sums->density, labels, density, lane_count);
            scatter_values(sums->count, labels, count, lane_count);
            scatter_values(sums->potential, labels, potential, lane_count);
            scatter_values(sums->max_potential, labels, max_potential, lane_count);
        }
    }
}
