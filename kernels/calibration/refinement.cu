/* One thread refines one row's p(z), so that its sums have the CPU's order. */
#include "galmap/kernels/calibration/gpu.h"

#include "fit/batch_rows.cuh"
#include "forest/traversal.cuh"
#include "simd/launch.cuh"

/* As redshift_forest_predict. */
INLINE double predict_pdf(const gpu_calibration &calibration, const float *inputs,
                          size_t slice_count, double *probabilities)
{
    calibration_prediction prediction = {inputs, probabilities, INFINITY};
    for (size_t s = 0; s < slice_count; s++)
        probabilities[s] = 0;
    for (const gpu_forest &trees : calibration.ensembles)
        for (int tree = 0; tree < trees.tree_count; tree++) {
            const int64_t *offset =
                trees.member_offsets +
                forest_find_leaf(trees, tree, [&](int input) { return inputs[input]; });
            calibration_accumulate_leaf(&calibration.training, tree, trees.members + offset[0],
                                        (int32_t)(offset[1] - offset[0]), &prediction);
        }
    return calibration_get_distance(&calibration.training, &prediction);
}

static __global__ void refine_pdfs(gpu_calibration calibration, gpu_fit_batch batch)
{
    const size_t position = get_global_thread_index(), slice_count = batch.parameters.grid.count;
    if (position >= *batch.free_rows.count)
        return;
    const size_t row = batch.free_rows.indices[position];
    const fit_result *result = get_result(batch, row);
    if (!is_refinable(batch, row))
        return;
    float inputs[CALIBRATION_MAX_INPUTS];
    calibration_compute_inputs(&batch.parameters, &batch.photometry, row, result,
                               calibration.softening, inputs);
    double *forest_probabilities = batch.refinement_scratch + 2 * row * slice_count;
    if (calibration_count_bands(get_record(batch, row)) < calibration.min_band_count ||
        !map_coverage_contains(&calibration.coverage, result->cell, inputs) ||
        predict_pdf(calibration, inputs, slice_count, forest_probabilities) >
            calibration.max_distance)
        return;
    double *probabilities = batch.probabilities + row * slice_count;
    calibration_combine_pdfs(batch.parameters.grid, calibration.exponents, forest_probabilities,
                             (float *)(forest_probabilities + slice_count), probabilities);
    for (size_t s = 0; s < slice_count; s++)
        batch.slice_weights[row * slice_count + s] = (float)probabilities[s];
    batch.is_refined[row] = true;
}

int gpu_launch_calibration(const gpu_calibration *calibration, const gpu_fit_batch *batch,
                           void *stream)
{
    return launch_kernel(refine_pdfs, get_launch_config(batch->row_count, stream), *calibration,
                         *batch);
}
