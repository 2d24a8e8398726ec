/* The points of a sample, distributed over the ranks in any way. All functions are local. */
#pragma once

#include <stdint.h>

#include "galmap/core/memory.h"

struct clustering_point {
    /* Comoving Mpc/h with the line of sight last, or a unit vector on the sky. */
    double position[3];
    int64_t region; /* of the jackknife; set by clustering_measure */
};

struct point_set {
    size_t count;
    struct clustering_point *points;
};

static inline struct point_set point_set_new(size_t count)
{
    return (struct point_set){count, NEW(struct clustering_point, count)};
}

static inline void point_set_free(struct point_set *set)
{
    free(set->points);
    *set = (struct point_set){};
}
