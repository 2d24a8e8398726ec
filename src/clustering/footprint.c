#include "galmap/clustering/footprint.h"

#include "galmap/kernels/random.h"
#include "galmap/parallel/comm.h"

constexpr double RADIANS_PER_DEGREE = M_PI / 180;
constexpr int RA_BIN_COUNT = 360;
constexpr int MIN_MEAN_POINTS_PER_CELL = 100;
constexpr int MAX_GRID_SIDE = 64;
/* Keeps a point on a bound inside it, despite the conversion to a unit vector and back. */
constexpr double ANGLE_TOLERANCE = 1e-9;

struct clustering_point footprint_make_point(double ra, double dec)
{
    const double longitude = ra * RADIANS_PER_DEGREE, latitude = dec * RADIANS_PER_DEGREE;
    return (struct clustering_point){
        {cos(latitude) * cos(longitude), cos(latitude) * sin(longitude), sin(latitude)}};
}

/* The right ascension of `point` minus `origin`, in [0, 360]. */
static double get_ra_offset(const struct clustering_point *point, double origin)
{
    const double offset =
        atan2(point->position[1], point->position[0]) / RADIANS_PER_DEGREE - origin;
    return fmax(offset - 360 * floor((offset + ANGLE_TOLERANCE) / 360), 0);
}

/* The area of a footprint is uniform in the sine of the declination. */
static struct value_range get_sine_range(const struct footprint *footprint)
{
    return (struct value_range){sin(footprint->dec.min * RADIANS_PER_DEGREE),
                                sin(footprint->dec.max * RADIANS_PER_DEGREE)};
}

/* Collective. The middle of the longest range of right ascension without points; 0 without one. */
static double find_ra_gap(const struct context *context, const struct point_set *set)
{
    int64_t counts[RA_BIN_COUNT] = {};
    for (size_t i = 0; i < set->count; i++)
        counts[(int)get_ra_offset(&set->points[i], 0) % RA_BIN_COUNT]++;
    comm_allreduce_sum_array(context->comm, counts, RA_BIN_COUNT);
    double middle = 0;
    for (int bin = 0, length = 0, max_length = 0; bin < 2 * RA_BIN_COUNT; bin++) {
        length = counts[bin % RA_BIN_COUNT] ? 0 : length + 1;
        if (length > max_length) {
            max_length = length;
            middle = fmod(bin + 1 - length / 2.0, 360);
        }
    }
    return middle;
}

void footprint_infer_bounds(const struct context *context, const struct point_set *set,
                            struct footprint *footprint)
{
    const double origin = find_ra_gap(context, set);
    double maxima[] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
    for (size_t i = 0; i < set->count; i++) {
        const double ra = get_ra_offset(&set->points[i], origin);
        const double values[] = {-ra, ra, -set->points[i].position[2], set->points[i].position[2]};
        for (size_t k = 0; k < COUNT_OF(maxima); k++)
            maxima[k] = fmax(maxima[k], values[k]);
    }
    comm_allreduce_max_array(context->comm, maxima, COUNT_OF(maxima));
    /* The extreme points are inside the true bounds by one mean spacing. */
    const double gap_count =
        fmax((double)comm_allreduce_sum(context->comm, (int64_t)set->count) - 1, 1);
    const double ra_margin = (maxima[0] + maxima[1]) / gap_count + ANGLE_TOLERANCE;
    const double sine_margin = (maxima[2] + maxima[3]) / gap_count + ANGLE_TOLERANCE;
    if (isnan(footprint->ra.min)) {
        const double min = origin - maxima[0] - ra_margin;
        const double width = fmin(maxima[0] + maxima[1] + 2 * ra_margin, 360);
        footprint->ra.min = min - (min + width / 2 >= 360 ? 360 : 0);
        footprint->ra.max = footprint->ra.min + width;
    }
    if (isnan(footprint->dec.min))
        footprint->dec.min = -asin(fmin(maxima[2] + sine_margin, 1)) / RADIANS_PER_DEGREE;
    if (isnan(footprint->dec.max))
        footprint->dec.max = asin(fmin(maxima[3] + sine_margin, 1)) / RADIANS_PER_DEGREE;
}

void footprint_filter_points(const struct footprint *footprint, struct point_set *set)
{
    const struct value_range sines = get_sine_range(footprint);
    const double width = footprint->ra.max - footprint->ra.min + ANGLE_TOLERANCE;
    size_t count = 0;
    for (const struct clustering_point *point = set->points; point < set->points + set->count;
         point++)
        if (get_ra_offset(point, footprint->ra.min) <= width && point->position[2] >= sines.min &&
            point->position[2] <= sines.max)
            set->points[count++] = *point;
    set->count = count;
}

double footprint_measure_empty_fraction(const struct context *context,
                                        const struct footprint *footprint,
                                        const struct point_set *set)
{
    const double total_count = (double)comm_allreduce_sum(context->comm, (int64_t)set->count);
    const int side = (int)fmin(sqrt(total_count / MIN_MEAN_POINTS_PER_CELL), MAX_GRID_SIDE);
    if (side < 2)
        return 0;
    const struct value_range sines = get_sine_range(footprint);
    const size_t cell_count = (size_t)side * side;
    AUTO_FREE int64_t *counts = NEW_ZEROED(int64_t, cell_count);
    for (size_t i = 0; i < set->count; i++) {
        const int column = (int)(side * get_ra_offset(&set->points[i], footprint->ra.min) /
                                 (footprint->ra.max - footprint->ra.min));
        const int row =
            (int)(side * (set->points[i].position[2] - sines.min) / (sines.max - sines.min));
        counts[MIN(row, side - 1) * side + MIN(column, side - 1)]++;
    }
    comm_allreduce_sum_array(context->comm, counts, cell_count);
    double empty_count = 0;
    for (size_t cell = 0; cell < cell_count; cell++)
        empty_count += counts[cell] == 0;
    return empty_count / (double)cell_count;
}

static double interpolate_range(struct value_range range, uint32_t high_word, uint32_t low_word)
{
    return range.min + (range.max - range.min) * (high_word + low_word * 0x1p-32) * 0x1p-32;
}

struct point_set footprint_generate_randoms(const struct context *context,
                                            const struct footprint *footprint, int64_t total_count,
                                            uint64_t seed)
{
    const struct range rows = comm_get_local_range(context->comm, total_count);
    const struct value_range sines = get_sine_range(footprint);
    const struct point_set randoms = point_set_new((size_t)rows.count);
#pragma omp parallel for num_threads(context->thread_count)
    for (int64_t i = 0; i < rows.count; i++) {
        const struct random_bits bits =
            random_generate_bits(seed, RANDOM_CLUSTERING + 1, rows.first + i, 0);
        randoms.points[i] = footprint_make_point(
            interpolate_range(footprint->ra, bits.word[0], bits.word[1]),
            asin(interpolate_range(sines, bits.word[2], bits.word[3])) / RADIANS_PER_DEGREE);
    }
    return randoms;
}
