#include "h5_internal.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "galmap/core/memory.h"
#include "galmap/core/string.h"
#include "galmap/io/file.h"

/* Process-wide, like the library state that it guards. */
static pthread_mutex_t library_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void h5_lock()
{
    pthread_mutex_lock(&library_mutex);
}

void h5_unlock()
{
    pthread_mutex_unlock(&library_mutex);
}

/* Thread-safe builds of HDF5 keep this setting per thread. */
static void disable_error_printing()
{
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

void h5_initialise_library()
{
    /* If it starts before MPI and is never shut down, the library cannot hang or crash at exit by
     * flushing a file whose writes have failed. */
    H5dont_atexit();
    H5open();
    disable_error_printing();
}

static herr_t copy_innermost_message(unsigned depth, const H5E_error2_t *entry, void *cause)
{
    if (depth > 0)
        return 0;
    /* For a failed system call, keep only the quoted strerror text of the long description. */
    static const char marker[] = "error message = '";
    const char *marker_start = strstr(entry->desc, marker);
    const char *message = marker_start ? marker_start + strlen(marker) : entry->desc;
    error_set(cause, "%.*s", (int)strcspn(message, marker_start ? "'" : "\n"), message);
    return 0;
}

bool h5_get_failure_cause(struct error *cause)
{
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, copy_innermost_message, cause);
    return error_set(cause, "unknown HDF5 error");
}

hid_t h5_open_file(const char *path, struct error *error)
{
    if (access(path, R_OK) != 0) {
        file_set_read_error(path, error);
        return H5I_INVALID_HID;
    }
    /* Outputs are immutable under their final names, and some cluster file systems cannot lock. */
    const hid_t properties = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_file_locking(properties, false, true);
    const hid_t file = H5Fopen(path, H5F_ACC_RDONLY, properties);
    if (file < 0) {
        struct error cause = {};
        h5_get_failure_cause(&cause);
        error_set(error,
                  "%s: not a valid HDF5 file (%s); check the path, or regenerate or download it",
                  path, cause.message);
    }
    H5Pclose(properties);
    return file;
}

bool h5_has_object(hid_t file, const char *object)
{
    const hid_t handle = H5Oopen(file, object, H5P_DEFAULT);
    return handle >= 0 && H5Oclose(handle) >= 0;
}

/* Negative unless the attribute exists and has `expected_count` values. */
static hid_t open_attribute(hid_t file, const char *object, const char *name, size_t expected_count)
{
    const hid_t attribute = H5Aopen_by_name(file, object, name, H5P_DEFAULT, H5P_DEFAULT);
    if (attribute < 0)
        return attribute;
    const hid_t space = H5Aget_space(attribute);
    const hssize_t value_count = H5Sget_simple_extent_npoints(space);
    H5Sclose(space);
    if (value_count == (hssize_t)expected_count)
        return attribute;
    H5Aclose(attribute);
    return H5I_INVALID_HID;
}

bool h5_read_numeric_attribute(hid_t file, const char *object, const char *name, hid_t type,
                               void *values, size_t value_count)
{
    const hid_t attribute = open_attribute(file, object, name, value_count);
    if (attribute < 0)
        return false;
    const bool succeeded = H5Aread(attribute, type, values) >= 0;
    H5Aclose(attribute);
    return succeeded;
}

bool h5_read_double_attribute(hid_t file, const char *object, const char *name, double *value)
{
    return h5_read_numeric_attribute(file, object, name, H5T_NATIVE_DOUBLE, value, 1);
}

bool h5_read_int64_attribute(hid_t file, const char *object, const char *name, int64_t *value)
{
    return h5_read_numeric_attribute(file, object, name, H5T_NATIVE_INT64, value, 1);
}

bool h5_read_double_array_attribute(hid_t file, const char *object, const char *name,
                                    double *values, size_t value_count)
{
    return h5_read_numeric_attribute(file, object, name, H5T_NATIVE_DOUBLE, values, value_count);
}

char *h5_read_string_attribute(hid_t file, const char *object, const char *name)
{
    const hid_t attribute = open_attribute(file, object, name, 1);
    if (attribute < 0)
        return nullptr;
    const hid_t type = H5Aget_type(attribute);
    char *value = nullptr;
    if (H5Tis_variable_str(type) > 0) {
        char *library_string = nullptr;
        if (H5Aread(attribute, type, (void *)&library_string) >= 0 && library_string)
            value = string_format("%s", library_string);
        H5free_memory(library_string);
    } else if (H5Tget_class(type) == H5T_STRING) {
        value = NEW_ZEROED(char, H5Tget_size(type) + 1);
        H5Aread(attribute, type, value);
    }
    H5Tclose(type);
    H5Aclose(attribute);
    return value;
}

bool h5_read_shape(hid_t dataset, struct array_shape *shape)
{
    const hid_t space = H5Dget_space(dataset);
    hsize_t extents[H5S_MAX_RANK];
    *shape = (struct array_shape){H5Sget_simple_extent_dims(space, extents, nullptr)};
    H5Sclose(space);
    if (shape->dimension_count < 1 || shape->dimension_count > ARRAY_MAX_DIMENSION_COUNT)
        return false;
    for (int axis = 0; axis < shape->dimension_count; axis++)
        shape->extents[axis] = extents[axis];
    return true;
}

static herr_t accept_attribute(hid_t, const char *, const H5A_info_t *, void *)
{
    return 0;
}

static herr_t visit_attributes(hid_t group, const char *name, const H5L_info_t *link, void *)
{
    return link->type != H5L_TYPE_HARD
               ? 0
               : H5Aiterate_by_name(group, name, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr,
                                    accept_attribute, nullptr, H5P_DEFAULT);
}

bool h5_verify_metadata(hid_t file)
{
    return H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, visit_attributes, nullptr) >= 0;
}

bool h5_read_rows(hid_t dataset, hid_t memory_type, struct range rows, void *data,
                  struct error *cause)
{
    if (rows.count == 0)
        return true;
    disable_error_printing();
    hsize_t start[H5S_MAX_RANK] = {rows.first}, extents[H5S_MAX_RANK];
    const hid_t file_space = H5Dget_space(dataset);
    const int dimension_count = H5Sget_simple_extent_dims(file_space, extents, nullptr);
    extents[0] = rows.count;
    const hid_t memory_space = H5Screate_simple(dimension_count, extents, nullptr);
    const hid_t transfer_type =
        memory_type == H5I_INVALID_HID ? H5Dget_type(dataset) : H5Tcopy(memory_type);
    const bool succeeded =
        H5Sselect_hyperslab(file_space, H5S_SELECT_SET, start, nullptr, extents, nullptr) >= 0 &&
        H5Dread(dataset, transfer_type, memory_space, file_space, H5P_DEFAULT, data) >= 0;
    if (!succeeded)
        h5_get_failure_cause(cause);
    H5Tclose(transfer_type);
    H5Sclose(memory_space);
    H5Sclose(file_space);
    return succeeded;
}

struct h5_raw_dataset h5_describe_raw_dataset(hid_t dataset)
{
    hsize_t extents[H5S_MAX_RANK];
    const hid_t space = H5Dget_space(dataset), type = H5Dget_type(dataset);
    struct h5_raw_dataset raw = {dataset, -1, H5Tget_size(type)};
    for (int i = H5Sget_simple_extent_dims(space, extents, nullptr); --i > 0;)
        raw.row_size *= extents[i];
    H5Tclose(type);
    H5Sclose(space);
    const haddr_t offset = H5Dget_offset(dataset);
    H5D_space_status_t status;
    if (offset != HADDR_UNDEF && H5Dget_space_status(dataset, &status) >= 0 &&
        status == H5D_SPACE_STATUS_ALLOCATED)
        raw.file_offset = (int64_t)offset;
    return raw;
}

bool h5_read_raw_rows(const struct h5_raw_dataset *dataset, int descriptor, struct range rows,
                      void *bytes, struct error *cause)
{
    if (dataset->file_offset < 0) {
        h5_lock();
        const bool succeeded = h5_read_rows(dataset->handle, H5I_INVALID_HID, rows, bytes, cause);
        h5_unlock();
        return succeeded;
    }
    const size_t size = rows.count * dataset->row_size;
    const off_t offset = dataset->file_offset + rows.first * (off_t)dataset->row_size;
    const ssize_t read_size =
        file_read_bytes(descriptor, "the dataset", bytes, size, offset, cause);
    return (size_t)read_size == size || error_set(cause, "the file is truncated");
}

hid_t h5_get_native_type(enum value_type type)
{
    const hid_t native_types[] = {
        [TYPE_FLOAT] = H5T_NATIVE_FLOAT,   [TYPE_DOUBLE] = H5T_NATIVE_DOUBLE,
        [TYPE_UINT8] = H5T_NATIVE_UINT8,   [TYPE_INT32] = H5T_NATIVE_INT32,
        [TYPE_UINT32] = H5T_NATIVE_UINT32, [TYPE_INT64] = H5T_NATIVE_INT64,
        [TYPE_TEXT] = H5I_INVALID_HID,
    };
    return native_types[type];
}
