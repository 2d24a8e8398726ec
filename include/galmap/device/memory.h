/* Device memory, and the checks of kernels. All calls are local, and `device` must not be nullptr.
 * CUDA failures and failed verification are system errors. */
#pragma once

#include <stddef.h>

#include "galmap/core/error.h"
#include "galmap/core/range.h"

struct device;

/* Allocate and upload from one thread, and not while the executor runs. device_allocate and
 * device_upload_copy return nullptr on failure. */
void *device_allocate(struct device *device, size_t byte_count, struct error *error);
bool device_upload(struct device *device, void *destination, const void *source, size_t byte_count,
                   struct error *error);
void *device_upload_copy(struct device *device, const void *source, size_t byte_count,
                         struct error *error);
/* Waits for the kernels on the null stream. */
bool device_download(struct device *device, void *destination, const void *source,
                     size_t byte_count, struct error *error);
/* Does nothing if `block` is nullptr; `device` may then be nullptr too. */
void device_deallocate(struct device *device, const void *block);

/* Owns device blocks that are freed together. Initialise with {device}. */
struct device_pool {
    struct device *device;
    size_t count;
    void **blocks;
};

/* Transfers ownership of `block`, which may be nullptr, to the pool, and returns `block`. */
void *device_pool_add_block(struct device_pool *pool, void *block);
/* Returns nullptr if `error` is already set, so that a sequence of uploads needs one check. */
void *device_pool_upload_copy(struct device_pool *pool, const void *source, size_t byte_count,
                              struct error *error);
void device_pool_free(struct device_pool *pool);

/* Checks a launcher's result, outside the executor, and counts its rows for the log. `task_name` is
 * such as "counting pairs". */
bool device_check_launch(struct device *device, int status, const char *task_name,
                         int64_t row_count, struct error *error);

/* The rows of a batch to check against the CPU: the first 256 of a stage, and then one in each
 * call. Thread-safe. */
struct range device_select_sample(struct device *device, struct range rows);

/* Counts, for the log, rows that were checked without device_select_sample. Thread-safe. */
void device_add_verified_rows(struct device *device, int64_t row_count);

/* Reports a mismatch, whose message names the row and both values. Returns false. */
bool device_set_verification_error(const struct device *device, const char *task_name,
                                   const struct error *mismatch, struct error *error);
