/* The change of a column between snapshots, at fixed halo mass. All functions are local. */
#pragma once

#include "galmap/paint/model.h"

/* The training rows in time and mass, and the redshift to which they are shifted. */
struct evolution {
    size_t row_count, snapshot_count;
    uint16_t *snapshot_indices; /* [row], in order of ascending redshift */
    float *log_masses;          /* [row]; equal if there is no dm_mass */
    size_t lower_index;         /* the redshift lies from this snapshot to the next */
    float upper_weight;         /* of the next, linear in log(1 + z) */
};

/* `redshift` is within the range of the model's snapshots. */
struct evolution evolution_new(const struct context *context, const struct paint_model *model,
                               double redshift);
void evolution_free(struct evolution *evolution);

/* Sets shifts[row] to the mean of the finite `values` at the row's mass and the new redshift, minus
 * that in the row's snapshot; to 0 if its value is not finite. `shifts` may equal `values`. */
void evolution_compute_shifts(const struct evolution *evolution, const float *values,
                              float *shifts);
