#include "geometry.h"

#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/kernels/random.h"

/* Boxes grow by this fraction of the region's outer distance, which exceeds any rounding error. */
constexpr double RELATIVE_MARGIN = 1e-12;

static struct direction create_direction(double degrees)
{
    return (struct direction){cos(degrees * (M_PI / 180)), sin(degrees * (M_PI / 180))};
}

static double wrap_ra(double ra)
{
    return ra < 0 ? ra + 360 : ra > 360 ? ra - 360 : ra;
}

struct sky_region sky_region_create(struct value_range ra, struct value_range dec,
                                    struct value_range distance)
{
    const double width = ra.max - ra.min;
    return (struct sky_region){
        .limits = {distance.min * distance.min, distance.max * distance.max,
                   width < 360 ? wrap_ra(ra.min) : 0, width < 360 ? wrap_ra(ra.max) : 360, dec.min,
                   dec.max < 90 ? dec.max : INFINITY},
        .ra_width = width,
        .min_ra = create_direction(ra.min),
        .central_ra = create_direction(ra.min + width / 2),
        .max_ra = create_direction(ra.max),
        .min_dec = create_direction(dec.min),
        .max_dec = create_direction(dec.max),
        .has_min_dec = dec.min > -90,
        .has_max_dec = dec.max < 90,
    };
}

/* The values of a * u + b * v on a rectangle. */
static struct value_range bound_linear(double a, struct value_range u, double b,
                                       struct value_range v)
{
    return (struct value_range){MIN(a * u.min, a * u.max) + MIN(b * v.min, b * v.max),
                                MAX(a * u.min, a * u.max) + MAX(b * v.min, b * v.max)};
}

/* The signed distance of a rectangle from a line through 0; positive at greater angles. */
static struct value_range bound_offset(struct direction line, struct value_range u,
                                       struct value_range v)
{
    return bound_linear(-line.sine, u, line.cosine, v);
}

static struct value_range bound_square(struct value_range u)
{
    const double nearest = u.min > 0 ? u.min : MIN(u.max, 0), farthest = MAX(-u.min, u.max);
    return (struct value_range){nearest * nearest, farthest * farthest};
}

/* These two return OVERLAP_NONE, OVERLAP_FULL or OVERLAP_ANGLE. */
static enum overlap classify_ra(const struct sky_region *region, struct value_range x,
                                struct value_range y)
{
    if (region->ra_width >= 360)
        return OVERLAP_FULL;
    const struct value_range from_min = bound_offset(region->min_ra, x, y),
                             from_max = bound_offset(region->max_ra, x, y);
    if (region->ra_width > 180)
        return from_min.max < 0 && from_max.min > 0   ? OVERLAP_NONE
               : from_min.min > 0 || from_max.max < 0 ? OVERLAP_FULL
                                                      : OVERLAP_ANGLE;
    if (from_min.max < 0 || from_max.min > 0 ||
        bound_linear(region->central_ra.cosine, x, region->central_ra.sine, y).max < 0)
        return OVERLAP_NONE;
    return from_min.min > 0 && from_max.max < 0 ? OVERLAP_FULL : OVERLAP_ANGLE;
}

static enum overlap classify_dec(const struct sky_region *region, struct value_range radius_squared,
                                 struct value_range z)
{
    if (!region->has_min_dec && !region->has_max_dec)
        return OVERLAP_FULL;
    const struct value_range radius = {sqrt(radius_squared.min), sqrt(radius_squared.max)};
    const struct value_range from_min = bound_offset(region->min_dec, radius, z),
                             from_max = bound_offset(region->max_dec, radius, z);
    if ((region->has_min_dec && from_min.max < 0) || (region->has_max_dec && from_max.min > 0))
        return OVERLAP_NONE;
    return (!region->has_min_dec || from_min.min > 0) && (!region->has_max_dec || from_max.max < 0)
               ? OVERLAP_FULL
               : OVERLAP_ANGLE;
}

enum overlap sky_region_classify_box(const struct sky_region *region,
                                     const struct bounding_box *box)
{
    const struct sky_limits *limits = &region->limits;
    const double margin = RELATIVE_MARGIN * sqrt(limits->max_distance_squared);
    struct value_range sides[3], squares[3];
    for (int axis = 0; axis < 3; axis++) {
        sides[axis] = (struct value_range){box->min[axis] - margin, box->max[axis] + margin};
        squares[axis] = bound_square(sides[axis]);
    }
    const struct value_range radius_squared = {squares[0].min + squares[1].min,
                                               squares[0].max + squares[1].max};
    const double nearest = radius_squared.min + squares[2].min,
                 farthest = radius_squared.max + squares[2].max;
    if (nearest >= limits->max_distance_squared || farthest < limits->min_distance_squared)
        return OVERLAP_NONE;
    const enum overlap ra = classify_ra(region, sides[0], sides[1]);
    const enum overlap dec = ra ? classify_dec(region, radius_squared, sides[2]) : OVERLAP_NONE;
    if (dec == OVERLAP_NONE)
        return OVERLAP_NONE;
    if (ra == OVERLAP_ANGLE || dec == OVERLAP_ANGLE)
        return OVERLAP_ANGLE;
    return nearest >= limits->min_distance_squared && farthest < limits->max_distance_squared
               ? OVERLAP_FULL
               : OVERLAP_DISTANCE;
}

/* A periodic shift splits an interval into at most two. Returns their count. */
static int transform_interval(const struct replica_axis *axis, const struct bounding_box *box,
                              struct value_range parts[2])
{
    const double min = box->min[axis->box_axis] + axis->shift,
                 max = box->max[axis->box_axis] + axis->shift;
    int count = 0;
    if (min < axis->period)
        parts[count++] = (struct value_range){min, MIN(max, axis->period)};
    if (max >= axis->period)
        parts[count++] = (struct value_range){MAX(min - axis->period, 0), max - axis->period};
    for (struct value_range *part = parts; part < parts + count; part++)
        *part = axis->sign > 0
                    ? (struct value_range){axis->origin + part->min, axis->origin + part->max}
                    : (struct value_range){axis->origin - part->max, axis->origin - part->min};
    return count;
}

enum overlap replica_classify_box(const struct replica *replica, const struct sky_region *region,
                                  const struct bounding_box *box)
{
    struct value_range parts[3][2];
    int counts[3];
    for (int axis = 0; axis < 3; axis++)
        counts[axis] = transform_interval(&replica->axes[axis], box, parts[axis]);
    enum overlap result = OVERLAP_NONE;
    bool has_outside_part = false;
    for (const struct value_range *x = parts[0]; x < parts[0] + counts[0]; x++)
        for (const struct value_range *y = parts[1]; y < parts[1] + counts[1]; y++)
            for (const struct value_range *z = parts[2]; z < parts[2] + counts[2]; z++) {
                const enum overlap overlap = sky_region_classify_box(
                    region,
                    &(struct bounding_box){{x->min, y->min, z->min}, {x->max, y->max, z->max}});
                result = MAX(result, overlap);
                has_outside_part |= overlap == OVERLAP_NONE;
            }
    return result && has_outside_part ? OVERLAP_ANGLE : result;
}

/* Numbers the lattice's points in concentric cubic layers, from 0 at the origin, and
 * lexicographically within each layer. */
static int64_t compute_replica_index(const int64_t point[3])
{
    const int64_t layer = MAX(MAX(llabs(point[0]), llabs(point[1])), llabs(point[2]));
    if (layer == 0)
        return 0;
    const int64_t side = 2 * layer + 1, inner_side = side - 2;
    int64_t rank = 0, earlier_inner_count = 0;
    bool is_inner = true;
    for (int axis = 0; axis < 3; axis++) {
        const int64_t coordinate = point[axis] + layer;
        rank = rank * side + coordinate;
        earlier_inner_count =
            earlier_inner_count * inner_side + (is_inner ? MAX(coordinate - 1, 0) : 0);
        is_inner &= llabs(point[axis]) < layer;
    }
    return inner_side * inner_side * inner_side + rank - earlier_inner_count;
}

static struct replica create_replica(const struct replica_lattice *lattice, const int64_t point[3])
{
    static const int permutations[6][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
                                           {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    struct replica replica = {compute_replica_index(point)};
    const struct random_bits bits =
        lattice->is_randomised
            ? random_generate_bits(lattice->seed, RANDOM_LIGHTCONE, (uint64_t)replica.index, 0)
            : (struct random_bits){};
    const uint32_t symmetry = random_get_index(bits.word[3], 48); /* of the cube */
    for (int axis = 0; axis < 3; axis++) {
        const int is_reflected = symmetry >> axis & 1;
        replica.axes[axis] = (struct replica_axis){
            .origin =
                (double)(point[axis] + is_reflected) * lattice->box_size - lattice->observer[axis],
            .shift = bits.word[axis] * 0x1p-32 * lattice->box_size,
            .period = lattice->is_randomised ? lattice->box_size : INFINITY,
            .box_axis = permutations[symmetry / 8][axis],
            .sign = is_reflected ? -1 : 1,
        };
    }
    return replica;
}

struct replica_search {
    const struct replica_lattice *lattice;
    const struct sky_region *region;
    struct replica *replicas; /* nullptr to count only */
    size_t count, max_count;
};

/* Bisects a range of lattice points, so that those outside the region are never visited. */
static void search_lattice(struct replica_search *search, const struct range ranges[3])
{
    const struct replica_lattice *lattice = search->lattice;
    struct bounding_box box;
    int longest = 0;
    for (int axis = 0; axis < 3; axis++) {
        const double first = (double)ranges[axis].first, end = first + (double)ranges[axis].count;
        box.min[axis] =
            (first - 2 * POSITION_TOLERANCE) * lattice->box_size - lattice->observer[axis];
        box.max[axis] =
            (end + 2 * POSITION_TOLERANCE) * lattice->box_size - lattice->observer[axis];
        longest = ranges[axis].count > ranges[longest].count ? axis : longest;
    }
    if (search->count > search->max_count)
        return;
    const enum overlap overlap = sky_region_classify_box(search->region, &box);
    if (overlap == OVERLAP_NONE)
        return;
    if (!search->replicas && (overlap == OVERLAP_FULL || ranges[longest].count == 1)) {
        search->count += ranges[0].count * ranges[1].count * ranges[2].count;
    } else if (ranges[longest].count == 1) {
        search->replicas[search->count++] =
            create_replica(lattice, (int64_t[]){ranges[0].first, ranges[1].first, ranges[2].first});
    } else {
        for (int half = 0; half < 2; half++) {
            struct range halves[] = {ranges[0], ranges[1], ranges[2]};
            halves[longest] = range_get_part(ranges[longest].count, half, 2);
            halves[longest].first += ranges[longest].first;
            search_lattice(search, halves);
        }
    }
}

static int compare_replicas(const void *left, const void *right)
{
    const int64_t left_index = ((const struct replica *)left)->index,
                  right_index = ((const struct replica *)right)->index;
    return (left_index > right_index) - (left_index < right_index);
}

struct replica *replica_lattice_find_replicas(const struct replica_lattice *lattice,
                                              const struct sky_region *region, size_t max_count,
                                              size_t *count)
{
    constexpr double MAX_LAYER = 1e6; /* so that an index fits in 63 bits */
    struct range ranges[3];
    for (int axis = 0; axis < 3; axis++) {
        const double centre = lattice->observer[axis] / lattice->box_size;
        const double radius = sqrt(region->limits.max_distance_squared) / lattice->box_size + 2;
        if (fabs(centre) + radius > MAX_LAYER)
            return nullptr;
        ranges[axis] = (struct range){(int64_t)floor(centre - radius), (int64_t)(2 * radius) + 1};
    }
    struct replica_search search = {lattice, region, .max_count = max_count};
    search_lattice(&search, ranges);
    if (search.count > max_count)
        return nullptr;
    search.replicas = NEW(struct replica, search.count);
    search.count = 0;
    search_lattice(&search, ranges);
    qsort(search.replicas, search.count, sizeof *search.replicas, compare_replicas);
    *count = search.count;
    return search.replicas;
}
