/* Applies a model to halos.
 *
 * A painter is immutable and shared by all threads. Each thread has one workspace, and passes it
 * batches of plain arrays. Given the painter, a galaxy depends only on its halo's inputs and id.
 */
#pragma once

#include "galmap/forest/predictor.h"
#include "galmap/kernels/paint/row_transform.h"
#include "galmap/paint/matching.h"

struct painter_options {
    bool has_draws, has_means, has_quantiles;
    /* If 0, the quantiles are the calibrated paint_quantile_levels. Otherwise they are this many
     * uncalibrated ones, at painter_get_raw_level. */
    size_t raw_quantile_count;
    uint64_t seed;
    const struct paint_matching *matching; /* or nullptr */
};

/* Borrowed arrays of row_count elements, linear and in the units of halo_quantities. */
struct paint_batch {
    size_t row_count;

    const int64_t *ids;                    /* key the draws */
    const uint32_t *halo_flags;            /* or nullptr for zeros */
    const float *dm_mass;                  /* or nullptr, which disables extrapolation in mass */
    const float *inputs[PAINT_MAX_INPUTS]; /* in the order of model->inputs */

    uint32_t *flags; /* halo_flags, with the PAINT_FLAG_* bits added */
    /* The id of each drawn training galaxy, or -1; or nullptr. Needs draws from a single forest. */
    int64_t *source_ids;
    /* [painted target][enum paint_estimate]: set those that the options request, and no others. */
    float *estimates[PAINT_MAX_TARGETS][PAINT_MAX_ESTIMATES];
};

struct painter;
struct paint_workspace;

/* Collective. Borrows the model, whose forests must not be distributed, and options->matching. */
struct painter *painter_new(const struct context *context, const struct paint_model *model,
                            const struct painter_options *options);
void painter_free(struct painter *painter);
DEFINE_AUTO_RELEASE(struct painter, painter_free)

/* The remaining functions are local. */

/* Replaces the seed and the matching of a painter that no thread is using, which is far quicker
 * than a new painter. Returns false, without a change, if `options` requests other estimates. */
bool painter_update_options(struct painter *painter, const struct painter_options *options);

/* A workspace suits any painter, and grows to the largest batch. */
struct paint_workspace *paint_workspace_new();
void paint_workspace_free(struct paint_workspace *workspace);
DEFINE_AUTO_RELEASE(struct paint_workspace, paint_workspace_free)

/* Fills batch->flags and batch->estimates. Single-threaded, and calls neither MPI nor HDF5. */
void painter_process_batch(const struct painter *painter, struct paint_workspace *workspace,
                           const struct paint_batch *batch);

/* The rows per batch with which `thread_count` threads should paint `row_count` rows. */
int64_t painter_choose_batch_size(const struct painter_options *options, int64_t row_count,
                                  int thread_count);

/* The approximate bytes of a workspace, per row of a batch. */
double painter_estimate_workspace_row_size(const struct paint_model *model,
                                           const struct painter_options *options);

static inline float painter_get_raw_level(size_t index, size_t raw_quantile_count)
{
    return ((float)index + 0.5f) / (float)raw_quantile_count;
}
