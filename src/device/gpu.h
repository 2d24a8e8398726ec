/* One rank's access to its GPU. gpu.c implements this header, device/memory.h and device/stream.h
 * with CUDA; gpu_absent.c replaces it in a build without CUDA. All calls are local. */
#pragma once

#include <pthread.h>

#include "galmap/device/stream.h"
#include "galmap/kernels/gpu.h"

constexpr int GPU_MODEL_NAME_SIZE = 256;

/* Contains no pointers, so that ranks can exchange it. */
struct gpu_status {
    bool is_present;
    char failure_reason[256]; /* empty if the GPU is usable */
    int index;
    char model_name[GPU_MODEL_NAME_SIZE], uuid[48];
};

struct gpu_statistics {
    int64_t row_count, verified_row_count;
};

struct device {
    int rank, gpu_index;
    struct gpu_status status;
    /* The thread that creates the CUDA context. The mutex guards joining it. */
    pthread_t start_thread;
    pthread_mutex_t start_mutex;
    bool is_starting;
    int start_status;       /* a cudaError_t */
    int sharing_rank_count; /* ranks that use this GPU, including this one */
    char root_model_name[GPU_MODEL_NAME_SIZE];
    size_t free_bytes;           /* measured after the last model allocation */
    struct error deferred_error; /* from device_deallocate, reported at the end of the stage */

    /* Guarded by the critical section `device`. */
    struct gpu_statistics statistics;
};

/* Selects visible GPU node_rank % (their number), sets device->gpu_index and device->status, and
 * starts CUDA in the background. */
void gpu_open(struct device *device, int node_rank);

/* Waits for CUDA to start, and records a failure in device->status. Thread-safe. */
void gpu_wait_for_start(struct device *device);
