/* Prediction on a GPU, with results bitwise identical to the CPU's. All functions are local. */
#pragma once

#include "galmap/forest/predictor.h"
#include "galmap/forest/upload.h"
#include "galmap/kernels/forest/predict_gpu.h"

/* `pool` owns the device memory of `copy`, also after a failure. */
bool forest_upload_predictor(const struct context *context,
                             const struct forest_predictor *predictor, struct device_pool *pool,
                             struct gpu_forest_predictor *copy, struct error *error);

/* Enqueues the work of forest_predict on `stream`, and returns a cudaError_t. The columns of
 * `batch` and `request` are in device memory, as is `scratch`, of gpu_forest_get_scratch_size
 * bytes. request->quantile_count is at most GPU_FOREST_MAX_QUANTILES. */
int forest_launch_prediction(const struct gpu_forest_predictor *predictor,
                             const struct forest_batch *batch, const struct forest_request *request,
                             void *scratch, void *stream);
