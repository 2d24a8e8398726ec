/* A CUDA stream with its memory, through which one thread sends batches. All calls are local. */
#pragma once

#include "galmap/device/memory.h"

/* In bytes. */
struct device_stream_sizes {
    size_t pinned, device, scratch, accumulators;
};

/* Sums over batches. */
struct device_timings {
    int64_t batch_count;
    double kernel_seconds; /* including any wait for other streams' kernels */
    double host_seconds;   /* CPU time */
};

struct device_stream {
    struct device *device;
    void *handle;                      /* a cudaStream_t */
    void *start_event, *end_event;     /* around the kernels */
    char *pinned_block, *device_block; /* a batch has the same offsets in both */
    void *scratch;
    int64_t *accumulators; /* in device memory, and initially 0 */
    struct device_stream_sizes sizes;
    struct device_timings timings;
};

/* Bytes [0, input_end) are uploaded, and [input_end, output_end) are downloaded after the launch.
 */
struct device_batch {
    const char *task_name; /* for error messages, such as "painting" */
    int64_t row_count;
    size_t input_end, output_end;
    int (*launch)(const void *argument); /* enqueues kernels, and returns a cudaError_t */
    const void *argument;
};

/* The bytes of device memory that this rank's streams may use together. */
size_t device_get_batch_budget(struct device *device);

/* Returns nullptr on failure. */
struct device_stream *device_stream_new(struct device *device, struct device_stream_sizes sizes,
                                        struct error *error);

/* Returns when the stream is idle, also after a failure. The thread sleeps while it waits. */
bool device_stream_run_batch(struct device_stream *stream, const struct device_batch *batch,
                             struct error *error);

/* Adds the stream's accumulators to `sums`, and resets them to 0. */
bool device_stream_collect_accumulators(struct device_stream *stream, int64_t *sums,
                                        struct error *error);

/* Accepts nullptr. A failure is reported at the end of the stage. */
void device_stream_free(struct device_stream *stream);
