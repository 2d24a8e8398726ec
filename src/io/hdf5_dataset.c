/* The datasets of hdf5_reader.h that each rank reads independently. */
#include "checksum.h"
#include "galmap/core/string.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/node.h"
#include "hdf5_reader_internal.h"

/* If a user has compressed a dataset, the cache keeps each chunk from being decompressed once for
 * each of its rows. */
constexpr int CHUNK_CACHE_BYTES = 128 << 20;
constexpr int CHUNK_CACHE_SLOT_COUNT = 65521;

struct hdf5_dataset {
    hid_t handle, memory_type;
    size_t byte_count, row_size; /* As stored. */
    char *file_path, *path;
    int thread_count;
    struct checksums row_checksums; /* Empty if the dataset was verified when it was opened. */
};

/* Rows are verified as they are read if they have their own checksums, in the type that is read.
 * Otherwise the root verifies the whole dataset now. */
static bool prepare_verification(const struct hdf5_reader *reader, struct hdf5_dataset *dataset,
                                 struct array_shape shape)
{
    const hid_t stored_type = H5Dget_type(dataset->handle);
    const bool is_converted = H5Tequal(stored_type, dataset->memory_type) <= 0;
    H5Tclose(stored_type);
    if (!checksums_read_attribute(dataset->handle, shape, &dataset->row_checksums))
        return false;
    if (!is_converted && dataset->row_checksums.count == shape.extents[0])
        return true;
    checksums_free(&dataset->row_checksums);
    return !comm_is_root(reader->comm) ||
           checksums_verify_dataset(dataset->handle, reader->thread_count);
}

struct hdf5_dataset *hdf5_dataset_open(struct hdf5_reader *reader, const char *group,
                                       const struct quantity *quantity,
                                       struct array_shape expected_shape, struct error *error)
{
    struct dataset_layout layout;
    if (!hdf5_read_layout(reader, group, quantity->name, expected_shape, &layout, error))
        return nullptr;
    const hid_t file = hdf5_open_file_on_all_ranks(reader, error);
    if (file < 0)
        return nullptr;

    const hid_t properties = H5Pcreate(H5P_DATASET_ACCESS);
    H5Pset_chunk_cache(properties, CHUNK_CACHE_SLOT_COUNT, CHUNK_CACHE_BYTES,
                       H5D_CHUNK_CACHE_W0_DEFAULT);
    AUTO_RELEASE(hdf5_dataset_close)
    struct hdf5_dataset *dataset = NEW(struct hdf5_dataset, 1);
    *dataset = (struct hdf5_dataset){
        .memory_type = h5_get_native_type(quantity->type),
        .byte_count = layout.element_count * layout.element_size,
        .thread_count = reader->thread_count,
        .file_path = string_format("%s", reader->path),
        .path = hdf5_format_dataset_path(group, quantity->name),
    };
    dataset->row_size = dataset->byte_count / MAX(layout.shape.extents[0], 1);
    dataset->handle = H5Dopen2(file, dataset->path, properties);
    H5Pclose(properties);
    H5Fclose(file); /* The dataset keeps it open. */
    if (dataset->handle < 0)
        hdf5_reader_set_corruption_error(reader, error, "rank %d cannot open %s",
                                         comm_get_rank(reader->comm), dataset->path);
    else if (!prepare_verification(reader, dataset, layout.shape))
        checksums_set_mismatch_error(reader->path, dataset->path, error);
    return comm_check_error(reader->comm, error) ? MOVE_POINTER(dataset) : nullptr;
}

bool hdf5_dataset_read_rows(const struct hdf5_dataset *dataset, struct range rows, void *data,
                            struct error *error)
{
    struct error cause = {};
    h5_read_rows_concurrently(dataset->handle, dataset->memory_type, rows, data,
                              dataset->thread_count, &cause);
    if (cause.status)
        return error_set(error, "%s: is corrupt: cannot read %s (%s); regenerate it",
                         dataset->file_path, dataset->path, cause.message);
    return checksums_verify_blocks(&dataset->row_checksums, rows, data, dataset->row_size,
                                   dataset->thread_count) ||
           checksums_set_mismatch_error(dataset->file_path, dataset->path, error);
}

size_t hdf5_dataset_get_cache_bytes(const struct hdf5_dataset *dataset)
{
    if (!dataset)
        return 0;
    const hid_t properties = H5Dget_create_plist(dataset->handle);
    const bool is_chunked = H5Pget_layout(properties) == H5D_CHUNKED;
    H5Pclose(properties);
    return is_chunked ? MIN(dataset->byte_count, CHUNK_CACHE_BYTES) : 0;
}

void hdf5_dataset_close(struct hdf5_dataset *dataset)
{
    if (!dataset)
        return;
    if (dataset->handle >= 0)
        H5Dclose(dataset->handle);
    checksums_free(&dataset->row_checksums);
    free(dataset->file_path);
    free(dataset->path);
    free(dataset);
}

/* Page faults in shared memory cost more than the reading, so each rank of a node reads a part. */
void *hdf5_read_node_shared_rows(struct hdf5_reader *reader, const char *group,
                                 const struct quantity *quantity, struct array_shape expected_shape,
                                 struct range rows, struct error *error)
{
    struct comm *comm = reader->comm;
    AUTO_RELEASE(hdf5_dataset_close)
    struct hdf5_dataset *dataset =
        hdf5_dataset_open(reader, group, quantity, expected_shape, error);
    if (!dataset)
        return nullptr;
    size_t row_size = type_get_size(quantity->type);
    for (int i = 1; i < expected_shape.dimension_count; i++)
        row_size *= expected_shape.extents[i];
    char *data = node_memory_new(comm, rows.count * row_size, error);
    if (!data)
        return nullptr;
    const struct range local_rows =
        range_get_part(rows.count, node_get_rank(comm), node_get_size(comm));
    hdf5_dataset_read_rows(dataset, (struct range){rows.first + local_rows.first, local_rows.count},
                           data + local_rows.first * row_size, error);
    node_synchronise_memory(comm);
    if (comm_check_error(comm, error))
        return data;
    node_memory_free(comm, data);
    return nullptr;
}

void *hdf5_read_node_shared_array(struct hdf5_reader *reader, const char *group,
                                  const struct quantity *quantity,
                                  struct array_shape expected_shape, struct error *error)
{
    const struct range rows = {0, (int64_t)expected_shape.extents[0]};
    return hdf5_read_node_shared_rows(reader, group, quantity, expected_shape, rows, error);
}
