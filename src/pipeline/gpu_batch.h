/* Runs one worker's batches on the GPU. */
#pragma once

#include "galmap/device/stream.h"
#include "verification.h"

/* Initialise with {}. */
struct gpu_worker {
    struct device_stream *stream;
    struct batch_buffer buffer; /* in device memory */
    struct verifier verifier;
    int64_t rows_until_verification;
};

/* Collective. The most rows in a batch for which all workers' buffers fit their budgets. */
int64_t gpu_choose_batch_row_count(const struct context *context,
                                   const struct executor_config *config, int worker_count);

/* Creates the stream, and returns its pinned memory for a batch of max_row_count rows, or nullptr.
 */
char *gpu_worker_open(struct gpu_worker *worker, struct device *device,
                      const struct executor_config *config, int64_t max_row_count,
                      struct error *error);

/* Uploads, computes and downloads `host`, which must be in that pinned memory. The accumulators
 * stay on the device. */
bool gpu_worker_run_batch(struct gpu_worker *worker, const struct executor_config *config,
                          const struct batch_buffer *host, struct error *error);

/* Checks a sample against the CPU, in a worker's first batch and then at intervals. */
bool gpu_worker_verify_batch(struct gpu_worker *worker, struct device *device,
                             const struct executor_config *config, void *workspace,
                             const struct batch *batch, struct error *error);

void gpu_worker_free(struct gpu_worker *worker);
