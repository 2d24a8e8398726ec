/* Replaces gpu.c in a build without CUDA. gpu_open fails, so nothing can use a device. */
#include "gpu.h"

#define FAILURE_REASON "this galmap was built without CUDA"

void gpu_open(struct device *device, int)
{
    device->status = (struct gpu_status){.failure_reason = FAILURE_REASON};
}

void gpu_wait_for_start(struct device *)
{
}

void *device_allocate(struct device *, size_t, struct error *)
{
    fatal(FAILURE_REASON);
}

bool device_upload(struct device *, void *, const void *, size_t, struct error *)
{
    fatal(FAILURE_REASON);
}

void *device_upload_copy(struct device *, const void *, size_t, struct error *)
{
    fatal(FAILURE_REASON);
}

void device_deallocate(struct device *, const void *block)
{
    if (block)
        fatal(FAILURE_REASON);
}

bool device_download(struct device *, void *, const void *, size_t, struct error *)
{
    fatal(FAILURE_REASON);
}

bool device_check_launch(struct device *, int, const char *, int64_t, struct error *)
{
    fatal(FAILURE_REASON);
}

bool device_set_verification_error(const struct device *, const char *, const struct error *,
                                   struct error *)
{
    fatal(FAILURE_REASON);
}

struct device_stream *device_stream_new(struct device *, struct device_stream_sizes, struct error *)
{
    fatal(FAILURE_REASON);
}

bool device_stream_run_batch(struct device_stream *, const struct device_batch *, struct error *)
{
    fatal(FAILURE_REASON);
}

bool device_stream_collect_accumulators(struct device_stream *, int64_t *, struct error *)
{
    fatal(FAILURE_REASON);
}

void device_stream_free(struct device_stream *stream)
{
    if (stream)
        fatal(FAILURE_REASON);
}
