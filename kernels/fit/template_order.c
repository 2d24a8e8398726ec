/* Recursive median splits along each subset's first principal axis. */
#include "galmap/kernels/fit/template_order.h"

#include "simd/elementwise.h"

constexpr int AXIS_SAMPLE_SIZE = 24;
constexpr int POWER_ITERATION_COUNT = 3;

/* As a fraction of a template's mean flux. */
constexpr float SKY_LEVEL = 0.02f;

/* The templates' colours, zero-padded to whole vectors, and scratch arrays. */
struct point_set {
    size_t vector_count; /* per point */
    vfloat *points;
    vfloat *sample; /* AXIS_SAMPLE_SIZE points, then the axis */
    float *keys, *scratch_keys;
    int32_t *scratch_order;
};

/* Computes log10(flux + sky level) for flux[template][band]. Errors are roughly proportional to
 * flux + sky level, so grouping by these coordinates gives small boxes in the chi2 norm. Writes
 * each template's mean over bands to `means`, and its coordinates minus that mean to
 * colours[template * stride], zero-padded to a whole vector. */
static void compute_template_colours(const float *flux, size_t template_count, int band_count,
                                     float *colours, size_t stride, float *means)
{
    const vfloat zero = {};
    for (size_t i = 0; i < template_count; i++, flux += band_count, colours += stride) {
        vfloat sum = zero;
        for (int b = 0; b < band_count; b += LANE_COUNT) {
            vfloat logarithm = vfloat_log10(vfloat_load(flux + b) + SKY_LEVEL);
            vfloat_store(colours + b, logarithm);
            sum += vfloat_select(vint_iota() + b < band_count, logarithm, zero);
        }
        float mean = means[i] = vfloat_reduce_add(sum) / (float)band_count;
        for (int b = 0; b < band_count; b += LANE_COUNT)
            vfloat_store(colours + b, vfloat_select(vint_iota() + b < band_count,
                                                    vfloat_load(colours + b) - mean, zero));
    }
}

INLINE float compute_dot_product(const vfloat *a, const vfloat *b, size_t vector_count)
{
    vfloat sum = a[0] * b[0];
    for (size_t v = 1; v < vector_count; v++)
        sum = vfloat_fma(a[v], b[v], sum);
    return vfloat_reduce_add(sum);
}

/* Estimates the first principal axis of points order[0 .. count), by power iteration on a sample.
 * The result is not normalised. */
INLINE const vfloat *estimate_principal_axis(const struct point_set *set, size_t vector_count,
                                             const int32_t *order, size_t count)
{
    vfloat *sample = set->sample, *axis = sample + AXIS_SAMPLE_SIZE * vector_count;
    for (size_t v = 0; v < vector_count; v++) {
        vfloat sum = {};
        for (size_t i = 0; i < AXIS_SAMPLE_SIZE; i++)
            sum += sample[i * vector_count + v] =
                set->points[order[i * count / AXIS_SAMPLE_SIZE] * vector_count + v];
        for (size_t i = 0; i < AXIS_SAMPLE_SIZE; i++)
            sample[i * vector_count + v] -= sum / (float)AXIS_SAMPLE_SIZE;
    }
    float products[AXIS_SAMPLE_SIZE];
    size_t farthest = 0;
    for (size_t i = 0; i < AXIS_SAMPLE_SIZE; i++) {
        const vfloat *point = sample + i * vector_count;
        products[i] = compute_dot_product(point, point, vector_count);
        farthest = products[i] > products[farthest] ? i : farthest;
    }
    memcpy(axis, sample + farthest * vector_count, vector_count * sizeof *axis);
    for (int iteration = 0; iteration < POWER_ITERATION_COUNT; iteration++) {
        float inverse_norm = 1 / (sqrtf(compute_dot_product(axis, axis, vector_count)) + 1e-20f);
        for (size_t i = 0; i < AXIS_SAMPLE_SIZE; i++)
            products[i] =
                compute_dot_product(sample + i * vector_count, axis, vector_count) * inverse_norm;
        for (size_t v = 0; v < vector_count; v++) {
            vfloat sum[2] = {};
            for (size_t i = 0; i < AXIS_SAMPLE_SIZE; i++)
                sum[i % 2] =
                    vfloat_fma(vfloat_splat(products[i]), sample[i * vector_count + v], sum[i % 2]);
            axis[v] = sum[0] + sum[1];
        }
    }
    return axis;
}

/* Sets the keys to the points' projections on their principal axis. */
INLINE void compute_keys(const struct point_set *set, size_t vector_count, const int32_t *order,
                         size_t count)
{
    const vfloat *axis = estimate_principal_axis(set, vector_count, order, count);
    for (size_t i = 0; i < count; i++)
        set->keys[i] =
            compute_dot_product(set->points + order[i] * vector_count, axis, vector_count);
}

enum comparison {
    LESS,
    EQUAL,
    GREATER,
};

/* Copies the 4-byte items whose key compares with `pivot` as specified. Returns their number. */
INLINE size_t filter_items(const float *keys, size_t count, float pivot, enum comparison comparison,
                           const void *items, void *output)
{
    size_t output_count = 0;
    for (size_t i = 0; i < count; i += LANE_COUNT) {
        unsigned le_mask = vfloat_compare_le(vfloat_load(keys + i), vfloat_splat(pivot));
        unsigned ge_mask = vfloat_compare_le(vfloat_splat(pivot), vfloat_load(keys + i));
        unsigned mask = comparison == LESS      ? ~ge_mask
                        : comparison == GREATER ? ~le_mask
                                                : ge_mask & le_mask;
        mask &= simd_make_tail_mask(count - i);
        vfloat values = vfloat_load((const float *)items + i);
        vfloat_store((float *)output + output_count,
                     vfloat_compress(simd_make_compress_mask(mask), values));
        output_count += __builtin_popcount(mask);
    }
    return output_count;
}

/* Quickselect: returns the key at index `rank` in ascending order. */
static float select_key(const float *keys, size_t count, size_t rank, float *scratch_a,
                        float *scratch_b)
{
    for (;;) {
        float a = keys[count / 4], b = keys[count / 2], c = keys[count - 1];
        float low = a < b ? a : b, high = a < b ? b : a;
        float pivot = c < low ? low : c > high ? high : c;
        float *output = keys == scratch_a ? scratch_b : scratch_a;
        size_t less_count = filter_items(keys, count, pivot, LESS, keys, output);
        if (rank < less_count) {
            count = less_count;
        } else {
            size_t greater_count = filter_items(keys, count, pivot, GREATER, keys, output);
            if (rank < count - greater_count)
                return pivot;
            rank -= count - greater_count;
            count = greater_count;
        }
        keys = output;
    }
}

/* Splits order[0 .. count) recursively down to single tiles. Each split is at the box boundary
 * nearest below the median. */
static void split_points(const struct point_set *set, int32_t *order, size_t count)
{
    if (count <= FIT_TILE_SIZE)
        return;
    size_t box_size = FIT_TILE_SIZE;
    while (box_size * FIT_TILE_SIZE < count)
        box_size *= FIT_TILE_SIZE;
    size_t left_count = (count + box_size - 1) / box_size / 2 * box_size;

    if (set->vector_count == 1)
        compute_keys(set, 1, order, count);
    else
        compute_keys(set, set->vector_count, order, count);
    int32_t *partitioned = set->scratch_order;
    float pivot = select_key(set->keys, count, left_count, set->scratch_keys, (float *)partitioned);
    size_t offset = filter_items(set->keys, count, pivot, LESS, order, partitioned);
    offset += filter_items(set->keys, count, pivot, EQUAL, order, partitioned + offset);
    filter_items(set->keys, count, pivot, GREATER, order, partitioned + offset);
    memcpy(order, partitioned, count * sizeof *order);
    split_points(set, order, left_count);
    split_points(set, order + left_count, count - left_count);
}

void KERNEL(fit_order_templates)(const float *flux, size_t template_count, int band_count,
                                 float *scratch, int32_t *order, float *scale)
{
    struct point_set set = {(band_count + LANE_COUNT - 1) / LANE_COUNT, (vfloat *)scratch};
    set.sample = set.points + template_count * set.vector_count;
    set.keys = (float *)(set.sample + (AXIS_SAMPLE_SIZE + 1) * set.vector_count);
    set.scratch_keys = set.keys + template_count + LANE_COUNT;
    set.scratch_order = (int32_t *)(set.scratch_keys + template_count + LANE_COUNT);
    compute_template_colours(flux, template_count, band_count, scratch,
                             set.vector_count * LANE_COUNT, scale);
    for (size_t i = 0; i < template_count; i += LANE_COUNT) /* scale = 10^-mean */
        vfloat_store(scale + i, vfloat_exp2(vfloat_load(scale + i) * -3.3219281f));
    for (size_t i = 0; i < template_count; i++)
        order[i] = (int32_t)i;
    split_points(&set, order, template_count);
}
