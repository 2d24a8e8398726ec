/* HDF5 tables. Contiguous datasets are read without the library, and so without its lock. */
#include <string.h>

#include "hdf5_layout.h"
#include "hdf5_storage.h"
#include "stored_values.h"

constexpr int BLOCK_BYTES = 512 << 10; /* Stays in a core's cache from reading to decoding. */
constexpr int CHUNK_CACHE_BYTES = 16 << 20;

static bool open_hdf5_table(struct table_file *file, const struct table_reader_options *options,
                            struct error *error)
{
    file->state = NEW_ZEROED(struct hdf5_layout, 1);
    h5_lock();
    const bool succeeded = hdf5_layout_read(file, options, file->state, error);
    h5_unlock();
    return succeeded;
}

static const struct hdf5_column *get_column(const struct table_file *file,
                                            const struct bound_request *bound)
{
    return &((const struct hdf5_layout *)file->state)->columns[bound->column_index];
}

static struct hdf5_dataset *get_dataset(const struct table_file *file,
                                        const struct bound_request *bound)
{
    const struct hdf5_layout *layout = file->state;
    return &layout->datasets[get_column(file, bound)->dataset_index];
}

/* Opens a dataset that the library must read. It then stays open, to keep its chunk cache. */
static bool open_dataset(const struct table_file *file, struct hdf5_dataset *dataset,
                         struct error *error)
{
    h5_lock();
    if (!dataset->raw.handle) {
        const hid_t properties = H5Pcreate(H5P_DATASET_ACCESS);
        H5Pset_chunk_cache(properties, H5D_CHUNK_CACHE_NSLOTS_DEFAULT, CHUNK_CACHE_BYTES, 1);
        struct hdf5_layout *layout = file->state;
        const hid_t handle = H5Dopen2(layout->group, dataset->path, properties);
        if (hdf5_storage_check_dataset(handle, file->path, dataset->path, &layout->linked_files,
                                       error))
            dataset->raw.handle = handle;
        else
            H5Dclose(handle);
        H5Pclose(properties);
    }
    h5_unlock();
    return !error->status;
}

static bool prepare_request(const struct table_file *file, const struct bound_request *bound,
                            struct error *error)
{
    struct hdf5_dataset *dataset = get_dataset(file, bound);
    if (dataset->row_count != file->row_count)
        return error_set(error,
                         "%s: the column '%s' has %lld rows, but others have %lld; check its name",
                         file->path, bound->request.name, (long long)dataset->row_count,
                         (long long)file->row_count);
    return (dataset->is_raw && dataset->raw.file_offset >= 0) || open_dataset(file, dataset, error);
}

static bool set_read_error(const struct table_file *file, const struct bound_request *bound,
                           const struct error *cause, struct error *error)
{
    return error_set(error, "%s: cannot read the column '%s' (%s); check the file", file->path,
                     bound->request.name, cause->message);
}

/* The memory type in which the library delivers `stored`, or a copy of `file_type`. */
static hid_t create_value_type(hid_t file_type, const struct stored_type *stored)
{
    if (H5Tget_class(file_type) == H5T_ARRAY) {
        hsize_t extents[H5S_MAX_RANK];
        const int dimension_count = H5Tget_array_dims2(file_type, extents);
        const hid_t base_type = H5Tget_super(file_type);
        const hid_t element_type = create_value_type(base_type, stored);
        const hid_t array_type = H5Tarray_create2(element_type, dimension_count, extents);
        H5Tclose(element_type);
        H5Tclose(base_type);
        return array_type;
    }
    return H5Tcopy(stored->kind == STORED_FLOAT      ? H5T_NATIVE_DOUBLE
                   : stored->kind == STORED_SIGNED   ? H5T_NATIVE_INT64
                   : stored->kind == STORED_UNSIGNED ? H5T_NATIVE_UINT64
                                                     : file_type);
}

/* A type that selects one column, and converts it to column->type. */
static hid_t create_memory_type(hid_t dataset, const struct hdf5_column *column)
{
    const hid_t dataset_type = H5Dget_type(dataset);
    hid_t memory_type;
    if (column->member_index < 0) {
        memory_type = create_value_type(dataset_type, &column->type);
    } else {
        const hid_t member_type = H5Tget_member_type(dataset_type, column->member_index);
        const hid_t value_type = create_value_type(member_type, &column->type);
        char *name = H5Tget_member_name(dataset_type, column->member_index);
        memory_type = H5Tcreate(H5T_COMPOUND, H5Tget_size(value_type));
        H5Tinsert(memory_type, name, 0, value_type);
        H5free_memory(name);
        H5Tclose(value_type);
        H5Tclose(member_type);
    }
    H5Tclose(dataset_type);
    return memory_type;
}

/* Fills one request for a dataset that is not raw, from `rows` on. The caller holds the lock. */
static bool read_converted_block(const struct table_file *file,
                                 const struct row_selection *selection, size_t request_index,
                                 struct range rows, struct error *error)
{
    const struct bound_request *bound = &selection->requests[request_index];
    const struct hdf5_column *column = get_column(file, bound);
    const hid_t handle = get_dataset(file, bound)->raw.handle;
    const size_t width = file->columns[bound->column_index].width, count = rows.count * width;
    struct stored_type type = column->type;
    const bool is_variable_string = type.size == 0;
    void *bytes =
        scratch_reserve(selection->scratch, count, is_variable_string ? sizeof(char *) : type.size);
    const hid_t memory_type = create_memory_type(handle, column);
    struct error cause = {};
    const bool succeeded = h5_read_rows(handle, memory_type, rows, bytes, &cause);
    H5Tclose(memory_type);
    if (!succeeded)
        return set_read_error(file, bound, &cause, error);
    AUTO_FREE char *padded_strings = nullptr;
    if (is_variable_string) {
        char **strings = bytes;
        type.size = MAX_TEXT_WIDTH + 1;
        bytes = padded_strings = NEW(char, count * type.size);
        for (size_t i = 0; i < count; i++) {
            stpncpy(padded_strings + i * type.size, strings[i] ? strings[i] : "", type.size);
            H5free_memory(strings[i]);
        }
    }
    const struct stored_values values = {&type, bytes, width * type.size, rows};
    return stored_values_decode(file, &values, selection, request_index, error);
}

/* Fills request `first_request`, and each later one for the same dataset. */
static bool read_raw_block(const struct table_file *file, const struct row_selection *selection,
                           size_t first_request, struct range rows, struct error *error)
{
    const struct hdf5_dataset *dataset = get_dataset(file, &selection->requests[first_request]);
    char *bytes = scratch_reserve(selection->scratch, rows.count, dataset->raw.row_size);
    struct error cause = {};
    if (!h5_read_raw_rows(&dataset->raw, file->descriptor, rows, bytes, &cause))
        return set_read_error(file, &selection->requests[first_request], &cause, error);
    for (size_t i = first_request; i < selection->request_count; i++) {
        const struct hdf5_column *column = get_column(file, &selection->requests[i]);
        const struct stored_values values = {&column->type, bytes + column->offset,
                                             dataset->raw.row_size, rows};
        if (get_dataset(file, &selection->requests[i]) == dataset &&
            !stored_values_decode(file, &values, selection, i, error))
            return false;
    }
    return true;
}

static bool read_request(const struct table_file *file, const struct row_selection *selection,
                         size_t request_index, struct error *error)
{
    const struct bound_request *bound = &selection->requests[request_index];
    const struct hdf5_dataset *dataset = get_dataset(file, bound);
    const struct stored_type *type = &get_column(file, bound)->type;
    const struct range rows = selection->rows;
    if (dataset->is_raw && dataset->raw.row_size == type->size &&
        stored_type_is_native(type, bound->request.type)) {
        struct error cause = {};
        return h5_read_raw_rows(&dataset->raw, file->descriptor, rows, bound->request.data,
                                &cause) ||
               set_read_error(file, bound, &cause, error);
    }
    for (size_t i = 0; dataset->is_raw && i < request_index; i++)
        if (get_dataset(file, &selection->requests[i]) == dataset &&
            (dataset->raw.row_size != type->size ||
             !stored_type_is_native(type, selection->requests[i].request.type)))
            return true;
    const int64_t block_row_count = BLOCK_BYTES / (int64_t)MAX(dataset->raw.row_size, 1) + 1;
    for (int64_t offset = 0; offset < rows.count && !error->status; offset += block_row_count) {
        const struct range block = {rows.first + offset, MIN(rows.count - offset, block_row_count)};
        if (dataset->is_raw) {
            read_raw_block(file, selection, request_index, block, error);
        } else {
            h5_lock();
            read_converted_block(file, selection, request_index, block, error);
            h5_unlock();
        }
    }
    return !error->status;
}

static bool read_hdf5_rows(const struct table_file *file, const struct row_selection *selection,
                           struct error *error)
{
    for (size_t i = 0; i < selection->request_count; i++)
        if (!prepare_request(file, &selection->requests[i], error))
            return false;
    struct error cause = {};
    bool is_read_by_library = false;
    for (size_t i = 0; i < selection->request_count && !cause.status; i++) {
        const struct hdf5_dataset *dataset = get_dataset(file, &selection->requests[i]);
        is_read_by_library |= !dataset->is_raw || dataset->raw.file_offset < 0;
        read_request(file, selection, i, &cause);
    }
    if (is_read_by_library) {
        h5_lock();
        file_versions_check(&((const struct hdf5_layout *)file->state)->linked_files, error);
        h5_unlock();
    }
    return error_merge(error, &cause) && !error->status;
}

static void close_hdf5_table(struct table_file *file)
{
    h5_lock();
    hdf5_layout_free(file->state);
    h5_unlock();
    free(file->state);
}

const struct table_format hdf5_table_format = {open_hdf5_table, read_hdf5_rows, close_hdf5_table,
                                               .has_path_names = true};
