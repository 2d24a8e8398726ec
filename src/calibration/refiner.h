/* Refines each p(z) of a fit with a calibration's redshift forest, on either device. */
#pragma once

#include "map_coverage.h"
#include "redshift_forest.h"

struct calibration_refiner {
    struct fit_redshift_refiner interface; /* points to this struct */
    const struct calibration *calibration;
    struct redshift_forest *forest; /* the caller frees it */
    struct map_coverage coverage;
};

/* Collective. Borrows `map` and `calibration`. */
void calibration_refiner_init(struct calibration_refiner *refiner, const struct context *context,
                              const struct som_map *map, const struct calibration *calibration);
