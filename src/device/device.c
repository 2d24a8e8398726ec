#include "galmap/device/device.h"

#include <string.h>
#include <unistd.h>

#include "galmap/core/log.h"
#include "galmap/core/params.h"
#include "galmap/parallel/node.h"
#include "gpu.h"

constexpr int INITIAL_VERIFIED_ROW_COUNT = 256;

struct rank_status {
    struct gpu_status gpu;
    char host_name[256];
};

/* Collective. Returns every rank's status; the caller frees them. */
static struct rank_status *gather_statuses(const struct context *context,
                                           const struct device *device)
{
    struct rank_status local = {device->status};
    gethostname(local.host_name, sizeof local.host_name - 1);
    size_t rank_count;
    return comm_allgather(context->comm, &local, 1, sizeof local, &rank_count);
}

/* All ranks use the same kind of device, or results would depend on the distribution of rows. So if
 * any rank has failed, this frees *device and sets it to nullptr. */
static bool check_statuses(const struct context *context, const enum device_choice *choice,
                           const struct rank_status *statuses, struct device **device,
                           struct error *error)
{
    const struct rank_status *first_failure = nullptr;
    bool is_any_present = false;
    for (int rank = 0; rank < comm_get_size(context->comm); rank++) {
        is_any_present |= statuses[rank].gpu.is_present;
        if (!first_failure && statuses[rank].gpu.failure_reason[0])
            first_failure = &statuses[rank];
    }
    if (!first_failure)
        return true;
    device_free(MOVE_POINTER(*device));
    if (*choice == DEVICE_GPU)
        return param_set_error(context->settings, choice, error,
                               "rank %td on %s has no GPU to use: %s; choose auto or cpu",
                               first_failure - statuses, first_failure->host_name,
                               first_failure->gpu.failure_reason);
    if (is_any_present)
        log_warning(
            context, "every rank will use its CPU, since rank %td on %s has no GPU to use: %s",
            first_failure - statuses, first_failure->host_name, first_failure->gpu.failure_reason);
    return true;
}

bool device_open(const struct context *context, const enum device_choice *choice,
                 struct device **device, struct error *error)
{
    *device = NEW(struct device, 1);
    **device = (struct device){.rank = comm_get_rank(context->comm),
                               .start_mutex = PTHREAD_MUTEX_INITIALIZER};
    gpu_open(*device, node_get_rank(context->comm));
    AUTO_FREE struct rank_status *statuses = gather_statuses(context, *device);
    if (!check_statuses(context, choice, statuses, device, error))
        return false;
    for (int rank = 0; *device && rank < comm_get_size(context->comm); rank++) {
        const struct gpu_status *gpu = &statuses[rank].gpu;
        (*device)->sharing_rank_count += !strcmp(gpu->uuid, (*device)->status.uuid);
        log_info(context, "rank %d on %s has GPU %d: %s, %s", rank, statuses[rank].host_name,
                 gpu->index, gpu->model_name, gpu->uuid);
    }
    if (*device)
        memcpy((*device)->root_model_name, statuses[0].gpu.model_name, GPU_MODEL_NAME_SIZE);
    return true;
}

bool device_confirm_start(const struct context *context, const enum device_choice *choice,
                          struct device **device, struct error *error)
{
    if (!*device)
        return true;
    gpu_wait_for_start(*device);
    AUTO_FREE struct rank_status *statuses = gather_statuses(context, *device);
    return check_statuses(context, choice, statuses, device, error);
}

/* The other half is left for fragmentation and for CUDA's own allocations. */
size_t device_get_batch_budget(struct device *device)
{
    gpu_wait_for_start(device);
    return device->free_bytes / (size_t)device->sharing_rank_count / 2;
}

struct range device_select_sample(struct device *device, struct range rows)
{
    struct range sample;
#pragma omp critical(device)
    {
        int64_t *verified_count = &device->statistics.verified_row_count;
        sample.count = MIN(MAX(INITIAL_VERIFIED_ROW_COUNT - *verified_count, 1), rows.count);
        /* A large prime multiplier varies the offset from one batch to the next. */
        sample.first = rows.first + *verified_count * 104729 % (rows.count - sample.count + 1);
        *verified_count += sample.count;
    }
    return sample;
}

void device_add_verified_rows(struct device *device, int64_t row_count)
{
#pragma omp critical(device)
    device->statistics.verified_row_count += row_count;
}

bool device_end_stage(const struct context *context, const char *stage_name, struct error *error)
{
    struct device *device = context->device;
    if (!device)
        return true;
    error_merge(error, &device->deferred_error);
    const struct gpu_statistics statistics = device->statistics;
    device->statistics = (struct gpu_statistics){};
    if (!comm_check_error(context->comm, error))
        return false;
    if (statistics.row_count > 0)
        log_info(context,
                 "%s: rank 0's GPU took %lld rows, and agreed with the CPU on all %lld that were "
                 "compared",
                 stage_name, (long long)statistics.row_count,
                 (long long)statistics.verified_row_count);
    return true;
}

const char *device_get_name(const struct device *device)
{
    return device ? device->root_model_name : "CPU";
}

void device_free(struct device *device)
{
    if (device)
        gpu_wait_for_start(device);
    free(device);
}
