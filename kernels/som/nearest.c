/* The filtering algorithm of Kanungo et al. (2002). The points are bisected recursively, and each
 * half keeps only the neurons that can be nearest somewhere in its bounding box.
 *
 * A neuron's score for point x is |neuron|^2 / 2 - neuron . x = (distance^2 - |x|^2) / 2.
 */
#include "galmap/kernels/som/nearest.h"

#include "simd/simd_math.h"

/* The register block of the exhaustive search: vectors of points by neurons. */
constexpr int VECTORS_PER_STEP = 2;
constexpr int NEURONS_PER_STEP = 4;
/* Up to these sizes, a bisection costs more than it saves. */
constexpr int MAX_LEAF_PAIRS = 16384;
constexpr int MAX_LEAF_POINTS = 64;
constexpr int PADDING = 32;

/* The rows that follow the coordinates in a point_set. */
enum {
    ROW_AUXILIARY, /* a point's excluded neuron, or a neuron's |neuron|^2 / 2 */
    ROW_INDEX,
    EXTRA_ROW_COUNT,
};

/* Points or neurons, [row][stride]. Each row is padded with PADDING copies of its first value. */
struct point_set {
    float *values;
    size_t count, stride;
};

struct search {
    int dimension_count;
    bool has_exclusions;
    const float *scratch_end;
    int32_t *nearest;
};

struct box {
    float centre[NEAREST_MAX_DIMENSIONS], half_width[NEAREST_MAX_DIMENSIONS];
};

static inline float *get_row(struct point_set set, int row)
{
    return set.values + row * set.stride;
}

static inline size_t get_padded_stride(size_t count)
{
    return nearest_get_stride(count + PADDING);
}

/* The first scratch address after the set. */
static inline float *get_end(const struct search *search, struct point_set set)
{
    return get_row(set, search->dimension_count + EXTRA_ROW_COUNT);
}

static void pad_rows(const struct search *search, struct point_set set)
{
    for (int row = 0; row < search->dimension_count + EXTRA_ROW_COUNT; row++)
        for (size_t i = 0; i < PADDING; i += LANE_COUNT)
            vfloat_store(get_row(set, row) + set.count + i, vfloat_splat(get_row(set, row)[0]));
}

/* Builds a set in `buffer` from values[row_count][stride], and numbers its members. */
static struct point_set copy_points(const struct search *search, float *buffer, const float *values,
                                    size_t count, size_t stride, int row_count)
{
    struct point_set set = {buffer, count, get_padded_stride(count)};
    for (int row = 0; row < row_count; row++)
        memcpy(get_row(set, row), values + row * stride, count * sizeof(float));
    for (int32_t i = 0; i < (int32_t)count; i++)
        get_row(set, search->dimension_count + ROW_INDEX)[i] = (float)i;
    return set;
}

/* Appends source member first + i to `target` for each bit i of `mask`. */
INLINE void append_masked_points(const struct search *search, struct point_set source, size_t first,
                                 unsigned mask, struct point_set *target)
{
    mask &= simd_make_tail_mask(source.count - first);
    if (!mask)
        return;
    struct simd_compress_mask compress_mask = simd_make_compress_mask(mask);
    for (int row = 0, row_count = search->dimension_count + EXTRA_ROW_COUNT; row < row_count; row++)
        vfloat_store(get_row(*target, row) + target->count,
                     vfloat_compress(compress_mask, vfloat_load(get_row(source, row) + first)));
    target->count += __builtin_popcount(mask);
}

static void compute_bounding_box(const struct search *search, struct point_set set, struct box *box)
{
    for (int d = 0; d < search->dimension_count; d++) {
        vfloat low = vfloat_load(get_row(set, d)), high = low;
        for (size_t i = LANE_COUNT; i < set.count; i += LANE_COUNT) {
            low = vfloat_min(low, vfloat_load(get_row(set, d) + i));
            high = vfloat_max(high, vfloat_load(get_row(set, d) + i));
        }
        float min = vfloat_reduce_min(low), max = -vfloat_reduce_min(-high);
        box->centre[d] = (min + max) / 2;
        box->half_width[d] = (max - min) / 2;
    }
}

/* Writes each neuron's score at the box's centre, followed by one vector of infinities. */
static void score_box_centre(const struct search *search, struct point_set neurons,
                             const struct box *box, float *scores)
{
    for (size_t i = 0; i < neurons.count; i += LANE_COUNT) {
        vfloat score = vfloat_load(get_row(neurons, search->dimension_count + ROW_AUXILIARY) + i);
        for (int d = 0; d < search->dimension_count; d++)
            score = vfloat_fma(-vfloat_load(get_row(neurons, d) + i), vfloat_splat(box->centre[d]),
                               score);
        vfloat_store(scores + i, score);
    }
    vfloat_store(scores + neurons.count, vfloat_splat(INFINITY));
}

/* Returns the index of the minimum score, ignoring `excluded_index`. */
static int32_t find_min_score(const float *scores, size_t count, int32_t excluded_index)
{
    struct simd_argmin argmin = simd_init_argmin();
    for (int32_t i = 0; i < (int32_t)count; i += LANE_COUNT)
        simd_update_argmin(&argmin,
                           vfloat_select(vint_iota() + i == excluded_index, vfloat_splat(INFINITY),
                                         vfloat_load(scores + i)),
                           i);
    return simd_get_argmin_index(argmin);
}

/* Returns bit i if neuron first + i can be as near as neuron `reference` somewhere in the box.
 * `max_half_square` bounds |x|^2 / 2 in the box, and scales the rounding margin. */
INLINE unsigned test_neuron_bounds(const struct search *search, struct point_set neurons,
                                   size_t first, int32_t reference, const float *scores,
                                   const struct box *box, float max_half_square)
{
    const float *half_square = get_row(neurons, search->dimension_count + ROW_AUXILIARY);
    float epsilon = 4e-7f * (float)(search->dimension_count + 2);
    vfloat margin =
        (vfloat_load(half_square + first) + (half_square[reference] + max_half_square)) * epsilon;
    for (int d = 0; d < search->dimension_count; d++) {
        vfloat offset = vfloat_load(get_row(neurons, d) + first) - get_row(neurons, d)[reference];
        margin = vfloat_fma(vfloat_abs(offset), vfloat_splat(box->half_width[d]), margin);
    }
    return vfloat_compare_le(vfloat_load(scores + first) - scores[reference], margin);
}

/* Drops the neurons that are farther, throughout the box, than the neuron nearest to its centre.
 * With exclusions, they must also be farther than the second nearest. */
static struct point_set filter_neurons(const struct search *search, struct point_set neurons,
                                       const struct box *box, float *buffer)
{
    struct point_set candidates = {buffer, 0, get_padded_stride(neurons.count)};
    float *scores = get_end(search, candidates), max_half_square = 0;
    for (int d = 0; d < search->dimension_count; d++) {
        float max_coordinate = fabsf(box->centre[d]) + box->half_width[d];
        max_half_square += max_coordinate * max_coordinate / 2;
    }
    score_box_centre(search, neurons, box, scores);
    int32_t nearest = find_min_score(scores, neurons.count, -1);
    int32_t second =
        search->has_exclusions ? find_min_score(scores, neurons.count, nearest) : nearest;
    for (size_t i = 0; i < neurons.count; i += LANE_COUNT) {
        unsigned mask =
            test_neuron_bounds(search, neurons, i, nearest, scores, box, max_half_square);
        if (search->has_exclusions)
            mask |= test_neuron_bounds(search, neurons, i, second, scores, box, max_half_square);
        append_masked_points(search, neurons, i, mask, &candidates);
    }
    pad_rows(search, candidates);
    return candidates;
}

INLINE void score_register_block(int dimension_count, struct point_set points, size_t first_point,
                                 struct point_set neurons, size_t first_neuron,
                                 vfloat scores[NEURONS_PER_STEP][VECTORS_PER_STEP])
{
    for (int n = 0; n < NEURONS_PER_STEP; n++)
        for (int v = 0; v < VECTORS_PER_STEP; v++)
            scores[n][v] =
                vfloat_splat(get_row(neurons, dimension_count + ROW_AUXILIARY)[first_neuron + n]);
    for (int d = 0; d < dimension_count; d++)
#pragma GCC unroll 4
        for (int n = 0; n < NEURONS_PER_STEP; n++)
#pragma GCC unroll 4
            for (int v = 0; v < VECTORS_PER_STEP; v++)
                scores[n][v] =
                    vfloat_fma(-vfloat_load(get_row(points, d) + first_point + v * LANE_COUNT),
                               vfloat_splat(get_row(neurons, d)[first_neuron + n]), scores[n][v]);
}

/* Compares VECTORS_PER_STEP vectors of points with every neuron, and stores the results. */
INLINE void search_all_neurons(const struct search *search, struct point_set points,
                               size_t first_point, struct point_set neurons, bool has_exclusions)
{
    int dimension_count = search->dimension_count;
    const float *neuron_indices = get_row(neurons, dimension_count + ROW_INDEX);
    vfloat min_score[VECTORS_PER_STEP], nearest[VECTORS_PER_STEP];
    for (int v = 0; v < VECTORS_PER_STEP; v++) {
        min_score[v] = vfloat_splat(INFINITY);
        nearest[v] = vfloat_splat(0);
    }
    for (size_t first = 0; first < neurons.count; first += NEURONS_PER_STEP) {
        vfloat scores[NEURONS_PER_STEP][VECTORS_PER_STEP];
        score_register_block(dimension_count, points, first_point, neurons, first, scores);
#pragma GCC unroll 4
        for (int n = 0; n < NEURONS_PER_STEP; n++)
#pragma GCC unroll 4
            for (int v = 0; v < VECTORS_PER_STEP; v++) {
                vfloat index = vfloat_splat(neuron_indices[first + n]), score = scores[n][v];
                const float *excluded =
                    get_row(points, dimension_count + ROW_AUXILIARY) + first_point + v * LANE_COUNT;
                if (has_exclusions)
                    score = vfloat_select(vfloat_load(excluded) == index, min_score[v], score);
                nearest[v] = vfloat_select(score < min_score[v], index, nearest[v]);
                min_score[v] = vfloat_min(score, min_score[v]);
            }
    }
    int32_t results[VECTORS_PER_STEP * LANE_COUNT];
    for (int v = 0; v < VECTORS_PER_STEP; v++)
        vint_store(results + v * LANE_COUNT, __builtin_convertvector(nearest[v], vint));
    for (size_t i = 0; i < VECTORS_PER_STEP * LANE_COUNT && first_point + i < points.count; i++)
        search->nearest[(int32_t)get_row(points, dimension_count + ROW_INDEX)[first_point + i]] =
            results[i];
}

/* Copies to `buffer` the points with coordinate `axis` > `threshold` if `is_upper`, else the rest.
 */
static struct point_set select_half(const struct search *search, struct point_set points, int axis,
                                    float threshold, bool is_upper, float *buffer)
{
    struct point_set half = {buffer, 0, get_padded_stride(points.count)};
    for (size_t i = 0; i < points.count; i += LANE_COUNT) {
        unsigned lower_mask =
            vfloat_compare_le(vfloat_load(get_row(points, axis) + i), vfloat_splat(threshold));
        append_masked_points(search, points, i, is_upper ? ~lower_mask : lower_mask, &half);
    }
    pad_rows(search, half);
    return half;
}

/* Returns the axis with the largest product of the points' and the neurons' extents. */
static int select_split_axis(const struct search *search, const struct box *box,
                             struct point_set neurons)
{
    struct box neuron_box;
    compute_bounding_box(search, neurons, &neuron_box);
    int axis = 0;
    for (int d = 1; d < search->dimension_count; d++)
        if (box->half_width[d] * neuron_box.half_width[d] >
            box->half_width[axis] * neuron_box.half_width[axis])
            axis = d;
    return axis;
}

/* `scratch` is used as a stack. The recursion also ends when too little of it remains. */
static void search_subtree(const struct search *search, struct point_set points,
                           struct point_set neurons, float *scratch)
{
    struct box box;
    compute_bounding_box(search, points, &box);
    neurons = filter_neurons(search, neurons, &box, scratch);
    scratch = get_end(search, neurons);

    size_t required_size = (get_padded_stride(points.count) + get_padded_stride(neurons.count)) *
                           (search->dimension_count + EXTRA_ROW_COUNT + 1);
    if (points.count > MAX_LEAF_POINTS && neurons.count > NEURONS_PER_STEP &&
        points.count * neurons.count > MAX_LEAF_PAIRS &&
        required_size <= (size_t)(search->scratch_end - scratch)) {
        int axis = select_split_axis(search, &box, neurons);
        struct point_set half = select_half(search, points, axis, box.centre[axis], false, scratch);
        if (half.count > 0 && half.count < points.count) {
            search_subtree(search, half, neurons, get_end(search, half));
            half = select_half(search, points, axis, box.centre[axis], true, scratch);
            search_subtree(search, half, neurons, get_end(search, half));
            return;
        }
    }
    for (size_t first = 0; first < points.count; first += (size_t)VECTORS_PER_STEP * LANE_COUNT) {
        if (search->has_exclusions)
            search_all_neurons(search, points, first, neurons, true);
        else
            search_all_neurons(search, points, first, neurons, false);
    }
}

void KERNEL(nearest_find_neurons)(const struct nearest_task *task, float *scratch, int32_t *nearest)
{
    int dimension_count = task->dimension_count;
    struct search search = {dimension_count, task->excluded_neurons != nullptr,
                            scratch + nearest_get_scratch_size(task), nearest};
    if (task->point_count == 0)
        return;
    struct point_set points = copy_points(&search, scratch, task->points, task->point_count,
                                          task->point_stride, dimension_count);
    for (size_t i = 0; i < task->point_count; i++)
        get_row(points, dimension_count + ROW_AUXILIARY)[i] =
            task->excluded_neurons ? (float)task->excluded_neurons[i] : -1;
    struct point_set neurons =
        copy_points(&search, get_end(&search, points), task->neurons, task->neuron_count,
                    task->neuron_stride, dimension_count + 1);
    pad_rows(&search, points);
    pad_rows(&search, neurons);
    search_subtree(&search, points, neurons, get_end(&search, neurons));
}

void KERNEL(nearest_transform_points)(const struct nearest_transform *transform, const float *input,
                                      size_t input_stride, size_t point_count, float *output,
                                      size_t output_stride)
{
    for (size_t i = 0; i < point_count; i += (size_t)4 * LANE_COUNT)
        for (int row = 0; row < transform->output_count; row++) {
            vfloat sums[4] = {};
            for (int column = 0; column < transform->input_count; column++)
                for (int v = 0; v < 4; v++)
                    sums[v] = vfloat_fma(
                        vfloat_load(input + column * input_stride + i + v * LANE_COUNT),
                        vfloat_splat(transform->matrix[row * transform->input_count + column]),
                        sums[v]);
            for (int v = 0; v < 4; v++)
                vfloat_store(output + row * output_stride + i + v * LANE_COUNT, sums[v]);
        }
}
