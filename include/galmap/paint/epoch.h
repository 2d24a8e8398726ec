/* A model of several snapshots, interpolated to one redshift. All functions are local.
 *
 * A threshold on scale_factor is uniform in its logarithm, so between two snapshots the trees mix
 * them in proportion. A mixture alone would have two main sequences, so each training galaxy is
 * also shifted to the redshift, by the mean evolution at its halo's mass.
 */
#pragma once

#include "galmap/paint/model.h"

struct paint_epoch {
    double redshift; /* clamped to the range of the snapshots; NaN for a single snapshot */
    /* For a painter. It has all training rows, shifted, and the mass range at this redshift. */
    struct paint_model model;
    /* For comparisons with a catalogue: one box of shifted rows, sampled from the two nearest
     * snapshots. It has no scaled values. */
    struct paint_model population;
    size_t *population_rows; /* the row in `model` of each; nullptr for a single snapshot */
};

/* Borrows `model`. For a single snapshot, both views equal it and `redshift` is ignored. */
struct paint_epoch *paint_epoch_new(const struct context *context, const struct paint_model *model,
                                    double redshift);
void paint_epoch_free(struct paint_epoch *epoch);
DEFINE_AUTO_RELEASE(struct paint_epoch, paint_epoch_free)

/* Adds the input scale_factor, with one value for all rows. */
void paint_add_scale_factors(struct table *halos, double redshift);

/* Whether each row of `halos` is from the snapshot at `redshift`. The caller frees the result. */
bool *paint_mark_snapshot_rows(const struct table *halos, double redshift);

/* The rows of that snapshot. The caller frees them. */
struct table paint_copy_snapshot_rows(const struct context *context, const struct table *halos,
                                      double redshift);
