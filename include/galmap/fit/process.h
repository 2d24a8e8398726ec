/* Fitting on the calling thread, on the CPU. These functions use neither MPI, HDF5 nor OpenMP.
 *
 *     fit_batch_prepare(context, &batch, model, &photometry, &band_mapping);
 *     if (!template_index_build_slices(index, batch.required_slices, error))
 *         return false;
 *     fit_process_batch(model, workspace, &batch);
 *     ... fit_batch_get_result(&batch, row) ...
 */
#pragma once

#include "galmap/core/range.h"
#include "galmap/fit/batch.h"

/* The scratch memory of one thread, for one model. */
struct fit_workspace;

/* Borrows `model`. */
struct fit_workspace *fit_workspace_new(const struct fit_model *model);

/* Accepts nullptr. */
void fit_workspace_free(struct fit_workspace *workspace);
DEFINE_AUTO_RELEASE(struct fit_workspace, fit_workspace_free);

/* Fits all rows of a prepared batch, whose required slices must be built. */
void fit_process_batch(const struct fit_model *model, struct fit_workspace *workspace,
                       struct fit_batch *batch);

/* Fits a range of batch->sorted_rows. Threads may process disjoint ranges of one batch; each then
 * calls fit_workspace_flush_distribution. */
void fit_process_rows(const struct fit_model *model, struct fit_workspace *workspace,
                      struct fit_batch *batch, struct range sorted_range);

/* Atomically moves the workspace's sum of p(z) to batch->redshift_distribution. */
void fit_workspace_flush_distribution(struct fit_workspace *workspace, struct fit_batch *batch);
