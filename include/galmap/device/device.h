/* Selection and lifetime of this rank's GPU. A null `struct device *` denotes the CPU. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/core/memory.h"

enum device_choice {
    DEVICE_AUTO,
    DEVICE_CPU,
    DEVICE_GPU,
};

struct device;

/* Collective. Sets *device to a GPU on every rank, or to nullptr on every rank. `choice` points to
 * the parsed parameter, so that an error can give its location: DEVICE_GPU fails unless every rank
 * has a GPU. CUDA goes on starting in the background, and the first use of the device waits for it.
 * context->device is not read. Release the result with device_free. */
bool device_open(const struct context *context, const enum device_choice *choice,
                 struct device **device, struct error *error);

/* Collective. Waits for CUDA to start. If that failed on any rank, frees *device and has the result
 * of device_open without a GPU. */
bool device_confirm_start(const struct context *context, const enum device_choice *choice,
                          struct device **device, struct error *error);

/* Collective. Logs the work that context->device, if any, did since the previous call, and reports
 * any failure to free its memory. */
bool device_end_stage(const struct context *context, const char *stage_name, struct error *error);

/* Returns the model of rank 0's GPU, or "CPU" for nullptr. The device owns the string. */
const char *device_get_name(const struct device *device);

/* Local. */
void device_free(struct device *device);
DEFINE_AUTO_RELEASE(struct device, device_free)
