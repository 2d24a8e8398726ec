#include "tile_percentiles.h"

#include <math.h>

#include "slice_tables.h"

void fit_compute_tile_percentiles(const struct fit_task *task, const struct fit_row *row,
                                  const struct fit_weighted_tiles *tiles)
{
    const struct fit_model *model = task->model;
    struct fit_workspace *workspace = task->workspace;
    struct fit_samples *samples = &workspace->samples;
    struct fit_bvh_set bvh_set = {model->slice_tables->bvhs,
                                  model->slice_tables->log_distance_factors};
    samples->amplitude_width_squared = fit_compute_amplitude_width_squared(
        &row->galaxy, workspace->best_match.match.chi2, SOM_UNIFORM_VARIANCE_FACTOR);
    KERNEL_CALL(model->isa, fit_expand_weighted_tiles)
    (&bvh_set, &row->galaxy, log10f(row->record[FIT_RECORD_FLUX_UNIT]), tiles, samples);
    if (samples->tile_count > 0) {
        KERNEL_CALL(model->isa, fit_compute_percentiles)
        (samples, 1, task->search->percentile_tolerance, &(float *){row->result->values});
    }
}
