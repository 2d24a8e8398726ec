/* Copies of a forest in GPU memory. All functions are local. */
#pragma once

#include "galmap/device/memory.h"
#include "galmap/forest/forest.h"
#include "galmap/kernels/forest/gpu_forest.h"

/* Uploads `forest`, which must not be distributed. `pool` owns the device memory of `copy`, also
 * after a failure. */
bool forest_upload(const struct context *context, const struct forest *forest,
                   struct device_pool *pool, struct gpu_forest *copy, struct error *error);
