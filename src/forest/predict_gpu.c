#include "galmap/forest/predictor_gpu.h"

#include "predictor_data.h"

static_assert(GPU_FOREST_MAX_INPUTS == FOREST_MAX_INPUTS);

bool forest_upload_predictor(const struct context *context,
                             const struct forest_predictor *predictor, struct device_pool *pool,
                             struct gpu_forest_predictor *copy, struct error *error)
{
    const struct forest *forest = predictor->forest;
    const size_t leaf_count = (size_t)forest->leaf_offsets[forest->tree_count];
    const size_t row_size = predictor->width * sizeof(float);
    *copy = (struct gpu_forest_predictor){.target_count = (int)predictor->target_count,
                                          .width = (int)predictor->width};
    if (!forest_upload(context, forest, pool, &copy->forest, error))
        return false;
    copy->values =
        device_pool_upload_copy(pool, predictor->values, forest->row_count * row_size, error);
    if (predictor->leaf_means)
        copy->leaf_means =
            device_pool_upload_copy(pool, predictor->leaf_means, leaf_count * row_size, error);
    return !error->status;
}

int forest_launch_prediction(const struct gpu_forest_predictor *predictor,
                             const struct forest_batch *batch, const struct forest_request *request,
                             void *scratch, void *stream)
{
    if ((request->means[0] && !predictor->leaf_means) ||
        request->quantile_count > GPU_FOREST_MAX_QUANTILES)
        fatal("forest_launch_prediction: the predictor does not support the requested outputs");
    struct gpu_forest_request gpu_request = {.row_count = batch->row_count,
                                             .draw_bits = request->draw_bits,
                                             .drawn_rows = request->drawn_rows,
                                             .quantile_count = (int)request->quantile_count};
    memcpy(gpu_request.inputs, batch->inputs, sizeof gpu_request.inputs);
    for (int k = 0; k < predictor->target_count; k++) {
        gpu_request.draws[k] = request->draws[k];
        gpu_request.means[k] = request->means[k];
        for (size_t q = 0; q < request->quantile_count; q++) {
            gpu_request.positions[k][q] = forest_locate_quantile(request->quantile_levels[k][q]);
            gpu_request.quantiles[k][q] = request->quantiles[k][q];
        }
    }
    return gpu_launch_forest_prediction(predictor, &gpu_request, scratch, stream);
}
