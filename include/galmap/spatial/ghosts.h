/* Ghosts: copies of the points, or of their periodic images, that lie near a domain cell. */
#pragma once

#include "galmap/spatial/domain.h"

struct ghost {
    float position[3]; /* relative to the cell's origin */
    float weight;
    uint32_t list_index; /* 2 * cell, plus 1 if the point follows the cell's local points */
    int64_t id;
};

/* For each local cell, the points within search_radius of it, except its local points. The i-th
 * local cell has list 2i, of the ghosts that precede its local points in the global order, and list
 * 2i + 1, of those that follow them. Sums therefore have the same order for any rank count. */
struct ghost_lists {
    double search_radius;
    double min_bin_size; /* of cell lists; initially search_radius */
    float min_weight;
    struct range local_cells;
    struct ghost *ghosts;
    size_t *list_offsets;  /* index of each list's first ghost, then the total count */
    size_t imported_count; /* ghosts received from other ranks */
};

/* Collective. Builds the ghosts of the points with weight >= `min_weight`. `points` are in the
 * order of `domain`, and `search_radius` is less than half the box size. The caller frees the
 * result. */
struct ghost_lists ghost_lists_exchange(const struct context *context, const struct domain *domain,
                                        const struct domain_points *points, double search_radius,
                                        float min_weight);

/* Local. */
void ghost_lists_free(struct ghost_lists *lists);

/* Local. The offset to subtract from positions in and around `cell`. It is the box size on each
 * axis where the cell plus `search_radius` crosses the upper face of the box, and else 0, so that
 * periodic images lose no precision. */
void ghost_get_cell_origin(const struct domain *domain, int64_t cell, double search_radius,
                           float origin[3]);

/* The search radius plus a margin for the rounding of single-precision positions. */
static inline double ghost_pad_radius(const struct domain *domain, double search_radius)
{
    return search_radius + 1e-6 * domain->box_size;
}
