#include "sky_regions.h"

#include <string.h>

#include "galmap/kernels/random.h"
#include "galmap/parallel/comm.h"
#include "point_tree.h"

constexpr int SAMPLE_POINTS_PER_REGION = 1000;

/* The plane below which lie the regions before the one that it is stored for. */
struct region_boundary {
    int axis;
    double position;
};

/* Collective. A subsample that does not depend on how the ranks share `randoms`. */
static struct point_set gather_subsample(const struct context *context,
                                         const struct point_set *randoms, int region_count)
{
    const double fraction = (double)SAMPLE_POINTS_PER_REGION * region_count /
                            (double)comm_allreduce_sum(context->comm, (int64_t)randoms->count);
    struct point_set sample = point_set_new(randoms->count);
    size_t count = 0;
    for (size_t i = 0; i < randoms->count; i++) {
        uint64_t bits[3];
        memcpy(bits, randoms->points[i].position, sizeof bits);
        const uint32_t word = random_generate_bits(bits[0], RANDOM_CLUSTERING, bits[2], 0).word[0];
        if (random_get_uniform(word) < fraction)
            sample.points[count++] = randoms->points[i];
    }
    sample.points = comm_allgather_resize(context->comm, sample.points, count,
                                          sizeof *sample.points, &sample.count);
    return sample;
}

static void find_boundaries(struct clustering_point *points, size_t count, int region_count,
                            struct region_boundary *boundaries)
{
    if (region_count == 1 || count == 0)
        return;
    const int lower_region_count = region_count / 2;
    const size_t lower_count = count * lower_region_count / region_count;
    const int axis = point_compute_bounds(points, count, 1, &(struct pair_node){});
    point_select_nth(points, count, lower_count, axis);
    const double position = points[lower_count].position[axis];
    boundaries[lower_region_count] = (struct region_boundary){axis, position};

    /* Points on the boundary all go to the upper side, so that their order has no effect. */
    const size_t below_count = point_partition(points, lower_count, axis, position);
    find_boundaries(points, below_count, lower_region_count, boundaries);
    find_boundaries(points + below_count, count - below_count, region_count - lower_region_count,
                    boundaries + lower_region_count);
}

static int find_region(const struct region_boundary *boundaries, int region_count,
                       const double position[3])
{
    int first = 0;
    while (region_count > 1) {
        const int lower_region_count = region_count / 2;
        const struct region_boundary *boundary = &boundaries[first + lower_region_count];
        const bool is_above = position[boundary->axis] >= boundary->position;
        first += is_above ? lower_region_count : 0;
        region_count = is_above ? region_count - lower_region_count : lower_region_count;
    }
    return first;
}

void sky_regions_assign(const struct context *context, const struct point_set *randoms,
                        struct point_set *sets, int set_count, int region_count)
{
    AUTO_CLEANUP(point_set_free)
    struct point_set sample = gather_subsample(context, randoms, region_count);
    AUTO_FREE struct region_boundary *boundaries = NEW_ZEROED(struct region_boundary, region_count);
    find_boundaries(sample.points, sample.count, region_count, boundaries);
    for (int s = 0; s < set_count; s++) {
        struct clustering_point *points = sets[s].points;
#pragma omp parallel for num_threads(context->thread_count)
        for (size_t i = 0; i < sets[s].count; i++)
            points[i].region = find_region(boundaries, region_count, points[i].position);
    }
}
