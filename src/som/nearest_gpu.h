/* The nearest-neuron search on the GPU. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/kernels/som/nearest.h"

/* Local. As nearest_find_neurons, for any number of points, on context->device. */
bool som_find_nearest_on_gpu(const struct context *context, const struct nearest_task *task,
                             int32_t *nearest, struct error *error);
