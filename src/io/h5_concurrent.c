/* Transfers of contiguous datasets that bypass the library, which allows one call at a time. */
#include "h5_internal.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include <omp.h>

#include "galmap/io/file.h"

constexpr size_t MIN_PART_BYTES = 16 << 10;

/* The descriptor of the dataset's file. Negative unless its stored bytes are the values. */
static int get_direct_descriptor(const struct h5_raw_dataset *dataset, hid_t memory_type)
{
    const hid_t file = H5Iget_file_id(dataset->handle), type = H5Dget_type(dataset->handle);
    const hid_t properties = H5Fget_access_plist(file);
    int *descriptor = nullptr;
    if (dataset->file_offset >= 0 && H5Tequal(type, memory_type) > 0 &&
        H5Pget_driver(properties) == H5FD_SEC2)
        H5Fget_vfd_handle(file, H5P_DEFAULT, (void **)&descriptor);
    H5Pclose(properties);
    H5Tclose(type);
    H5Fclose(file);
    return descriptor ? *descriptor : -1;
}

static int count_parts(size_t size, int thread_count)
{
    return omp_in_parallel() ? 1 : (int)MIN(size / MIN_PART_BYTES + 1, (size_t)thread_count);
}

bool h5_read_rows_concurrently(hid_t dataset, hid_t memory_type, struct range rows, void *data,
                               int thread_count, struct error *cause)
{
    h5_lock();
    const struct h5_raw_dataset raw = h5_describe_raw_dataset(dataset);
    const int descriptor = get_direct_descriptor(&raw, memory_type);
    const bool is_read = descriptor < 0 && h5_read_rows(dataset, memory_type, rows, data, cause);
    h5_unlock();
    if (descriptor < 0)
        return is_read;

    const struct h5_raw_dataset bytes = {
        dataset, raw.file_offset + rows.first * (int64_t)raw.row_size, .row_size = 1};
    const size_t size = rows.count * raw.row_size;
    const int part_count = count_parts(size, thread_count);
    atomic_bool has_failed = false;
#pragma omp parallel for num_threads(part_count)
    for (int i = 0; i < part_count; i++) {
        const struct range part = range_get_part((int64_t)size, i, part_count);
        struct error error = {};
        if (!h5_read_raw_rows(&bytes, descriptor, part, (char *)data + part.first, &error) &&
            !atomic_exchange(&has_failed, true))
            error_merge(cause, &error);
    }
    return !has_failed;
}

bool h5_write_concurrently(hid_t dataset, hid_t memory_type, const void *data, int thread_count,
                           struct error *cause)
{
    const struct h5_raw_dataset raw = h5_describe_raw_dataset(dataset);
    const int descriptor = get_direct_descriptor(&raw, memory_type);
    if (descriptor < 0)
        return H5Dwrite(dataset, memory_type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data) >= 0 ||
               h5_get_failure_cause(cause);
    const size_t size = H5Dget_storage_size(dataset);
    const int part_count = count_parts(size, thread_count);
    atomic_int error_number = 0;
#pragma omp parallel for num_threads(part_count)
    for (int i = 0; i < part_count; i++) {
        const struct range part = range_get_part((int64_t)size, i, part_count);
        if (!file_write_bytes(descriptor, (const char *)data + part.first, part.count,
                              raw.file_offset + part.first))
            error_number = errno ? errno : EIO;
    }
    return !error_number || error_set(cause, "%s", strerror(error_number));
}
