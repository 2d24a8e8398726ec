#include "refiner.h"

#include "galmap/device/memory.h"
#include "galmap/fit/batch.h"
#include "galmap/forest/upload.h"
#include "galmap/kernels/calibration/gpu.h"

static bool refine_pdf(const void *user_data, const struct fit_model *model,
                       const struct fit_batch *batch, size_t row, double *probabilities)
{
    const struct calibration_refiner *refiner = user_data;
    const struct calibration *calibration = refiner->calibration;
    const struct redshift_grid grid = model->parameters.grid;
    const struct fit_result *result = fit_batch_get_result(batch, row);
    float inputs[CALIBRATION_MAX_INPUTS];
    calibration_compute_inputs(&model->parameters, &batch->index_photometry, row, result,
                               calibration->softening, inputs);
    if (calibration_count_bands(fit_batch_get_record(batch, row)) < calibration->min_band_count ||
        !map_coverage_contains(&refiner->coverage, result->cell, inputs))
        return false;
    AUTO_FREE double *forest_probabilities = NEW(double, grid.count);
    if (redshift_forest_predict(refiner->forest, inputs, forest_probabilities) >
        calibration->max_distance)
        return false;
    AUTO_FREE float *scratch = NEW(float, 2 * grid.count);
    calibration_combine_pdfs(grid, calibration->exponents, forest_probabilities, scratch,
                             probabilities);
    return true;
}

struct refiner_copy {
    struct device_pool pool;
    struct gpu_calibration calibration;
};

static void *upload_refiner(const void *user_data, const struct context *context,
                            struct error *error)
{
    const struct calibration_refiner *refiner = user_data;
    const struct calibration *calibration = refiner->calibration;
    const size_t row_count = calibration->rows.count, input_count = calibration->rows.input_count;
    struct refiner_copy *copy = NEW(struct refiner_copy, 1);
    struct device_pool *pool = &copy->pool;
    *pool = (struct device_pool){context->device};
    struct calibration_members training = redshift_forest_get_members(refiner->forest);
    training.inputs = device_pool_upload_copy(pool, training.inputs,
                                              row_count * input_count * sizeof(float), error);
    training.inverse_variances = device_pool_upload_copy(pool, training.inverse_variances,
                                                         input_count * sizeof(float), error);
    training.positions = device_pool_upload_copy(pool, training.positions,
                                                 row_count * sizeof *training.positions, error);
    copy->calibration = (struct gpu_calibration){
        .training = training,
        .coverage = refiner->coverage,
        .softening = device_pool_upload_copy(pool, calibration->softening,
                                             calibration->band_names.count * sizeof(float), error),
        .exponents = calibration->exponents,
        .max_distance = calibration->max_distance,
        .min_band_count = calibration->min_band_count,
    };
    for (int i = 0; i < CALIBRATION_ENSEMBLE_COUNT && !error->status; i++)
        forest_upload(context, redshift_forest_get_ensemble(refiner->forest, i), pool,
                      &copy->calibration.ensembles[i], error);
    return copy;
}

static void free_copy(void *state)
{
    struct refiner_copy *copy = state;
    device_pool_free(&copy->pool);
    free(copy);
}

static int launch_refinement(const void *copy, const struct gpu_fit_batch *batch, void *stream)
{
    return gpu_launch_calibration(&((const struct refiner_copy *)copy)->calibration, batch, stream);
}

void calibration_refiner_init(struct calibration_refiner *refiner, const struct context *context,
                              const struct som_map *map, const struct calibration *calibration)
{
    *refiner = (struct calibration_refiner){
        .interface = {refine_pdf, upload_refiner, free_copy, launch_refinement, refiner},
        .calibration = calibration,
        .forest = redshift_forest_train(context, map, &calibration->rows, calibration->tree_count,
                                        calibration->seed),
        .coverage = map_coverage_compute(map, &calibration->rows),
    };
}
