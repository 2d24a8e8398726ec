/* Tests of axis-aligned boxes against a light cone, and the copies of the periodic box. Distances
 * are in comoving Mpc/h. All functions are local. */
#pragma once

#include "galmap/core/selection.h"
#include "galmap/kernels/lightcone/sky.h"

struct bounding_box {
    double min[3], max[3];
};

struct direction {
    double cosine, sine;
};

/* The part of a spherical shell that is within a rectangle of ra and dec. */
struct sky_region {
    struct sky_limits limits;
    double ra_width; /* degrees */
    struct direction min_ra, central_ra, max_ra, min_dec, max_dec;
    bool has_min_dec, has_max_dec;
};

/* `ra` and `dec` are as in struct lightcone_header. */
struct sky_region sky_region_create(struct value_range ra, struct value_range dec,
                                    struct value_range distance);

/* In order of the work that a box's rows need. */
enum overlap {
    OVERLAP_NONE,     /* no point of the box is in the region */
    OVERLAP_FULL,     /* every point is */
    OVERLAP_DISTANCE, /* a point's distance decides */
    OVERLAP_ANGLE,    /* its direction does too */
};

/* `box` is relative to the observer. The result is conservative: it may be later in the enum. */
enum overlap sky_region_classify_box(const struct sky_region *region,
                                     const struct bounding_box *box);

struct replica {
    int64_t index;
    struct replica_axis axes[3];
};

/* Classifies the copy in `replica` of `box`, which is in the coordinates of the periodic box. */
enum overlap replica_classify_box(const struct replica *replica, const struct sky_region *region,
                                  const struct bounding_box *box);

struct replica_lattice {
    double box_size, observer[3];
    bool is_randomised;
    uint64_t seed;
};

/* Stores the replicas that may overlap `region`, by ascending index, and their count. The caller
 * frees them. Returns nullptr if there are more than `max_count`. */
struct replica *replica_lattice_find_replicas(const struct replica_lattice *lattice,
                                              const struct sky_region *region, size_t max_count,
                                              size_t *count);

/* Rows may be this fraction of the box outside their cell, since headers and positions are
 * rounded. */
constexpr double POSITION_TOLERANCE = 1e-4;
