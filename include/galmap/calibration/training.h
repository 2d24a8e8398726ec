/* Learns a calibration from galaxies of known redshift. */
#pragma once

#include "galmap/calibration/calibration.h"
#include "galmap/core/table.h"
#include "galmap/photometry/reader.h"

struct calibration_config {
    struct fit_config fit; /* the method and the redshift options are ignored */
    int64_t tree_count, fold_count;
};

/* The estimates that are scored, in the order of the steps. */
enum calibration_step {
    CALIBRATION_STEP_TEMPLATES, /* without a calibration */
    CALIBRATION_STEP_CORRECTED, /* with the zero points and the template correction */
    CALIBRATION_STEP_FOREST,    /* cross-validated */
    CALIBRATION_STEP_COUNT,
};

/* The estimates for each of calibration.rows. Owns its arrays. */
struct calibration_validation {
    int64_t *ids;
    float *percentiles[CALIBRATION_STEP_COUNT][3]; /* the 16th, 50th and 84th of the redshift */
    size_t uncovered_count;
};

/* Collective, but only the root gets the results. `reader` supplies the bands of `map`. Free both
 * results, also after a failure. */
bool calibration_train(const struct context *context, const struct som_map *map,
                       const struct calibration_config *config, struct photometry_reader *reader,
                       struct calibration *calibration, struct calibration_validation *validation,
                       struct error *error);

/* Local. Accepts a zeroed struct. */
void calibration_validation_free(struct calibration_validation *validation);
