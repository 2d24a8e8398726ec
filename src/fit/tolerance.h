/* Decides whether a value from the GPU is acceptable where it differs from the CPU's. */
#pragma once

#include "galmap/fit/campaign.h"
#include "task.h"

/* The same rows of one map's output from both devices. The tasks' batches are those from which the
 * CPU filled `expected`; their results are overwritten. */
struct fit_comparison {
    const struct map_fit *map_fit;
    struct fit_task task, fallback_task;
    const struct table *expected, *actual;
};

/* Initialise with {}, and free verifications.data. */
struct fit_tolerance_state {
    const struct table
        *table; /* that `verifications` are for; set it to nullptr when its rows change */
    struct scratch verifications;
    int outlier_score, tail_score;
};

bool fit_is_within_tolerance(const struct fit_comparison *comparison, size_t column, size_t row,
                             struct fit_tolerance_state *state);
