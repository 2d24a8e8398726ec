/* The CRC is zlib's, which can be combined over ranks and computed in any language. libdeflate
 * computes it several times faster. */
#include "checksum.h"

#include <libdeflate.h>
#include <omp.h>
#include <zlib.h>

#include "galmap/core/memory.h"

constexpr char ATTRIBUTE_NAME[] = "CRC32";
constexpr size_t READ_BYTES = 8 << 20;
constexpr size_t MIN_BYTES_PER_THREAD = 1 << 18;

/* Continues `checksum` over `size` bytes. */
static uint32_t update_checksum(uint32_t checksum, const char *bytes, size_t size, int thread_count)
{
    const int part_count =
        omp_in_parallel() ? 1 : (int)MIN(size / MIN_BYTES_PER_THREAD, (size_t)thread_count);
    if (part_count <= 1)
        return libdeflate_crc32(checksum, bytes, size);
    AUTO_FREE uint32_t *parts = NEW(uint32_t, part_count);
#pragma omp parallel for num_threads(thread_count)
    for (int i = 0; i < part_count; i++) {
        const struct range part = range_get_part((int64_t)size, i, part_count);
        parts[i] = libdeflate_crc32(0, bytes + part.first, part.count);
    }
    for (int i = 0; i < part_count; i++)
        checksum = (uint32_t)crc32_combine(checksum, parts[i],
                                           range_get_part((int64_t)size, i, part_count).count);
    return checksum;
}

static size_t count_blocks(struct array_shape shape)
{
    return shape.dimension_count >= 3 ? shape.extents[0] : 1;
}

static size_t get_row_size(struct array_shape shape, size_t element_size)
{
    for (int axis = 1; axis < shape.dimension_count; axis++)
        element_size *= shape.extents[axis];
    return element_size;
}

static uint32_t combine_rank_checksums(const struct comm *comm, uint32_t checksum, size_t size)
{
    size_t rank_count;
    AUTO_FREE int64_t (*parts)[2] =
        comm_allgather(comm, (int64_t[]){checksum, (int64_t)size}, 1, sizeof *parts, &rank_count);
    uLong combined = 0;
    for (size_t rank = 0; rank < rank_count; rank++)
        combined = crc32_combine(combined, parts[rank][0], parts[rank][1]);
    return (uint32_t)combined;
}

struct checksums checksums_compute(const struct comm *comm, const void *data, size_t element_size,
                                   struct array_shape local_shape, int thread_count)
{
    const size_t row_size = get_row_size(local_shape, element_size);
    struct checksums checksums = {NEW(uint32_t, count_blocks(local_shape)), 1};
    if (local_shape.dimension_count < 3) {
        const size_t size = local_shape.extents[0] * row_size;
        *checksums.values =
            combine_rank_checksums(comm, update_checksum(0, data, size, thread_count), size);
        return checksums;
    }
    for (size_t row = 0; row < local_shape.extents[0]; row++)
        checksums.values[row] =
            update_checksum(0, (const char *)data + row * row_size, row_size, thread_count);
    checksums.values = comm_allgather_resize(comm, checksums.values, local_shape.extents[0],
                                             sizeof *checksums.values, &checksums.count);
    return checksums;
}

herr_t checksums_write_attribute(hid_t location, const char *path,
                                 const struct checksums *checksums)
{
    if (checksums->count == 0)
        return 0;
    const hid_t space = H5Screate_simple(1, &(hsize_t){checksums->count}, nullptr);
    const hid_t attribute = H5Acreate_by_name(location, path, ATTRIBUTE_NAME, H5T_NATIVE_UINT32,
                                              space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    const herr_t status = H5Awrite(attribute, H5T_NATIVE_UINT32, checksums->values);
    H5Aclose(attribute);
    H5Sclose(space);
    return status;
}

bool checksums_read_attribute(hid_t dataset, struct array_shape shape, struct checksums *checksums)
{
    const htri_t exists = H5Aexists(dataset, ATTRIBUTE_NAME);
    if (exists <= 0)
        return exists == 0;
    const size_t count = count_blocks(shape);
    *checksums = (struct checksums){NEW(uint32_t, count), count};
    return h5_read_numeric_attribute(dataset, ".", ATTRIBUTE_NAME, H5T_NATIVE_UINT32,
                                     checksums->values, count);
}

bool checksums_verify_blocks(const struct checksums *checksums, struct range blocks,
                             const void *data, size_t block_size, int thread_count)
{
    for (int64_t i = 0; i < blocks.count && checksums->count > 0; i++)
        if (update_checksum(0, (const char *)data + i * block_size, block_size, thread_count) !=
            checksums->values[blocks.first + i])
            return false;
    return true;
}

static bool verify_rows(hid_t dataset, hid_t type, struct range rows, size_t row_size,
                        uint32_t expected_checksum, int thread_count)
{
    const int64_t max_row_count = MIN(rows.count, (int64_t)(READ_BYTES / MAX(row_size, 1)) + 1);
    AUTO_FREE void *buffer = memory_new(max_row_count, row_size);
    uint32_t checksum = 0;
    for (int64_t i = 0; i < rows.count; i += max_row_count) {
        const struct range part = {rows.first + i, MIN(max_row_count, rows.count - i)};
        if (!h5_read_rows_concurrently(dataset, type, part, buffer, thread_count,
                                       &(struct error){}))
            return false;
        checksum = update_checksum(checksum, buffer, part.count * row_size, thread_count);
    }
    return checksum == expected_checksum;
}

bool checksums_verify_dataset(hid_t dataset, int thread_count)
{
    struct array_shape shape;
    AUTO_CLEANUP(checksums_free) struct checksums checksums = {};
    if (!h5_read_shape(dataset, &shape))
        return H5Aexists(dataset, ATTRIBUTE_NAME) == 0;
    bool is_valid = checksums_read_attribute(dataset, shape, &checksums);
    const hid_t type = H5Dget_type(dataset);
    for (size_t block = 0; is_valid && block < checksums.count; block++) {
        const struct range rows =
            range_get_part((int64_t)shape.extents[0], (int64_t)block, (int64_t)checksums.count);
        is_valid = H5Tis_variable_str(type) <= 0 &&
                   verify_rows(dataset, type, rows, get_row_size(shape, H5Tget_size(type)),
                               checksums.values[block], thread_count);
    }
    H5Tclose(type);
    return is_valid;
}

bool checksums_set_mismatch_error(const char *file_path, const char *dataset_path,
                                  struct error *error)
{
    return error_set(error,
                     "%s: is corrupt: %s does not match its checksum; copy or regenerate the file, "
                     "or, if you edited that dataset, delete its attribute %s",
                     file_path, dataset_path, ATTRIBUTE_NAME);
}

void checksums_free(struct checksums *checksums)
{
    free(checksums->values);
    *checksums = (struct checksums){};
}
