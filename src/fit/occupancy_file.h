/* Reads the cell occupancy from the output of an earlier fit. */
#pragma once

#include "galmap/som/map.h"

/* Both arrays are [cell], and have the same sum. */
struct fit_occupancy {
    double *observed; /* the galaxies that are not poor fits */
    double *expected; /* if they were drawn uniformly from the models at their redshifts */
};

/* Collective. Rejects the output of a fit with another map. Call fit_occupancy_free afterwards,
 * even on failure. */
bool fit_read_occupancy(const struct context *context, const char *path, const struct som_map *map,
                        struct fit_occupancy *occupancy, struct error *error);

void fit_occupancy_free(struct fit_occupancy *occupancy);
