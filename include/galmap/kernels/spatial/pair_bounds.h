/* Bounds on the separations of two nodes' points, for CPU and GPU code. */
#pragma once

#include <math.h>

#include "galmap/kernels/spatial/pair_counts.h"

/* Widens the bounds of squared distances by more than their rounding error. */
constexpr double PAIR_BOUND_MARGIN = 1e-14;

struct pair_bounds {
    double min_square, max_square;
    bool needs_depth_test; /* some pairs may be beyond max_depth */
};

/* `shift` is added to the positions of `a`. Returns false if no pair can be in a bin. */
ELEMENTWISE bool pair_compute_bounds(const struct pair_binning *binning, enum pair_metric metric,
                                     const struct pair_node *a, const struct pair_node *b,
                                     const double shift[3], struct pair_bounds *bounds)
{
    double min_distance[3], max_distance[3];
    for (int axis = 0; axis < 3; axis++) {
        const double below = b->min[axis] - (a->max[axis] + shift[axis]);
        const double above = (a->min[axis] + shift[axis]) - b->max[axis];
        const double gap = below > above ? below : above;
        min_distance[axis] = 0.5 * (gap + fabs(gap));
        max_distance[axis] = below < above ? below : above;
    }
    bounds->needs_depth_test = false;
    if (metric == PAIR_METRIC_PROJECTED) {
        if (min_distance[2] >= binning->max_depth)
            return false;
        bounds->needs_depth_test = -max_distance[2] >= binning->max_depth;
        min_distance[2] = max_distance[2] = 0;
    }
    double min_square = 0, max_square = 0;
    for (int axis = 0; axis < 3; axis++) {
        min_square += min_distance[axis] * min_distance[axis];
        max_square += max_distance[axis] * max_distance[axis];
    }
    bounds->min_square = min_square * (1 - PAIR_BOUND_MARGIN);
    bounds->max_square = max_square * (1 + PAIR_BOUND_MARGIN);
    return bounds->min_square < binning->squared_edges[binning->bin_count] &&
           bounds->max_square >= binning->squared_edges[0];
}

/* The multiples of the period that bring one node within reach of another: along each axis, `count`
 * consecutive ones from `first`. */
struct pair_images {
    int first[3], count[3];
};

/* Returns the number of images, which is 0 if `a` and `b` are too far apart. */
ELEMENTWISE int pair_find_images(const struct pair_binning *binning, const struct pair_node *a,
                                 const struct pair_node *b, struct pair_images *images)
{
    const double max_distance = sqrt(binning->squared_edges[binning->bin_count]);
    const int max_image = binning->period > 0;
    for (int axis = 0; axis < 3; axis++) {
        const bool is_depth = binning->metric == PAIR_METRIC_PROJECTED && axis == 2;
        const double reach =
            (is_depth ? binning->max_depth : max_distance) * (1 + PAIR_BOUND_MARGIN);
        int first = 0, count = 0;
        for (int image = max_image; image >= -max_image; image--) {
            const double shift = image * binning->period;
            if (b->min[axis] - (a->max[axis] + shift) <= reach &&
                (a->min[axis] + shift) - b->max[axis] <= reach)
                first = image, count++;
        }
        if (count == 0)
            return 0;
        images->first[axis] = first, images->count[axis] = count;
    }
    return images->count[0] * images->count[1] * images->count[2];
}

/* Stores the shift of image `index`. Returns the sign of its first non-zero component, or 0. */
ELEMENTWISE int pair_get_image_shift(const struct pair_images *images, int index, double period,
                                     double shift[3])
{
    int order = 0;
    for (int axis = 0; axis < 3; index /= images->count[axis++]) {
        const int image = images->first[axis] + index % images->count[axis];
        shift[axis] = image * period;
        order = order ? order : image;
    }
    return order;
}
