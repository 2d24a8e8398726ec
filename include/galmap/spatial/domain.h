/* Decomposition of a periodic box among the ranks.
 *
 * The grid of cells depends only on the total point count. It defines a global order of the points:
 * by cell, with z varying fastest, then by id. Each rank has a contiguous range of that order,
 * chosen to balance the cost, so a dense cell may be split among several ranks.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/core/range.h"

/* This rank's points. The arrays are borrowed. */
struct domain_points {
    size_t count;
    const float *position[3]; /* in [0, box_size) */
    const float *weight;      /* used by ghosts and cell lists only */
    const int64_t *id;        /* copied to the ghosts, unless nullptr */
    /* Unless nullptr, a point has ghosts only within this distance, which is at most the search
     * radius. */
    const float *ghost_radius;
};

struct domain {
    double box_size;
    int cells_per_side;
    size_t cell_count;
    int rank, rank_count;
    int64_t *cell_offsets; /* global index of each cell's first point, then the total count */
    int64_t *rank_offsets; /* global index of each rank's first point, then the total count */
};

/* Collective. Decomposes the box, and stores the cell of each point in `cell_indices`, which has
 * points->count entries. The cost of a point grows with the point count in the cube of half-side
 * `search_radius` around it; with 0, all ranks get equal counts. The caller frees `domain`, which
 * is zeroed on failure. migration_plan then moves the points to their ranks. */
bool domain_decompose(const struct context *context, const struct domain_points *points,
                      double box_size, double search_radius, uint32_t *cell_indices,
                      struct domain *domain, struct error *error);

/* The functions below are local. */

void domain_free(struct domain *domain);

/* The cells from that of this rank's first point to that of its last. */
struct range domain_get_local_cells(const struct domain *domain);

/* The local indices of this rank's points in `cell`. */
struct range domain_get_local_points(const struct domain *domain, int64_t cell);
