#include "galmap/io/hdf5_reader.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "checksum.h"
#include "galmap/core/string.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/stop_monitor.h"
#include "hdf5_reader_internal.h"

/* Far above any model's size. It keeps a corrupt shape from causing a huge allocation. */
constexpr double MAX_DATASET_BYTES = 1e12;

static ino_t get_inode(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static bool is_root(const struct hdf5_reader *reader)
{
    return comm_is_root(reader->comm);
}

static bool broadcast_flag(const struct hdf5_reader *reader, bool root_flag)
{
    comm_broadcast(reader->comm, &root_flag, sizeof root_flag);
    return root_flag;
}

bool hdf5_reader_set_corruption_error(const struct hdf5_reader *reader, struct error *error,
                                      const char *format, ...)
{
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return error_set(error, "%s: the %s is corrupt: %s; regenerate it", reader->path, reader->kind,
                     cause);
}

/* Collective. Fails on every rank unless `succeeded` is true on the root. */
static bool check_root_read(const struct hdf5_reader *reader, bool succeeded, const char *object,
                            const char *name, struct error *error)
{
    if (broadcast_flag(reader, succeeded))
        return true;
    hdf5_reader_set_corruption_error(reader, error, "'%s' of %s is missing or unreadable", name,
                                     object);
    return false;
}

static bool check_header(const struct hdf5_reader *reader, int max_version, struct error *error)
{
    const char *path = reader->path;
    AUTO_FREE char *code = h5_read_string_attribute(reader->file, "/Header", "Code");
    AUTO_FREE char *kind = h5_read_string_attribute(reader->file, "/Header", "Kind");
    int64_t version = 0, is_complete = 0;
    h5_read_int64_attribute(reader->file, "/Header", "FormatVersion", &version);
    h5_read_int64_attribute(reader->file, "/Header", "Complete", &is_complete);
    if (!h5_verify_metadata(reader->file))
        return hdf5_reader_set_corruption_error(reader, error,
                                                "a group or an attribute is unreadable");
    if (!code || !kind || strcmp(code, "galmap") != 0 || version < 1)
        return error_set(error, "%s: not written by galmap; specify a %s that galmap wrote", path,
                         reader->kind);
    if (strcmp(kind, reader->kind) != 0)
        return error_set(error, "%s: is a %s, not a %s; check the path", path, kind, reader->kind);
    if (version > max_version)
        return error_set(error,
                         "%s: its format version %lld is newer than the supported version %d; "
                         "upgrade galmap",
                         path, (long long)version, max_version);
    return is_complete ||
           error_set(error, "%s: is incomplete; rerun the stage that writes it", path);
}

struct hdf5_reader *hdf5_reader_open(const struct context *context, const char *path,
                                     const char *kind, int format_version, struct error *error)
{
    AUTO_RELEASE(hdf5_reader_close) struct hdf5_reader *reader = NEW(struct hdf5_reader, 1);
    *reader = (struct hdf5_reader){context, context->comm,   path,
                                   kind,    H5I_INVALID_HID, .thread_count = context->thread_count};
    if (is_root(reader)) {
        reader->inode = get_inode(path);
        file_versions_add(&reader->version, path);
        reader->file = h5_open_file(path, error);
        if (reader->file >= 0)
            check_header(reader, format_version, error);
    }
    return comm_check_error(context->comm, error) ? MOVE_POINTER(reader) : nullptr;
}

void hdf5_reader_close(struct hdf5_reader *reader)
{
    if (reader && reader->file >= 0)
        H5Fclose(reader->file);
    if (reader)
        file_versions_free(&reader->version);
    free(reader);
}

int hdf5_reader_get_thread_count(const struct hdf5_reader *reader)
{
    return reader->thread_count;
}

bool hdf5_has_object(struct hdf5_reader *reader, const char *object)
{
    return broadcast_flag(reader, is_root(reader) && h5_has_object(reader->file, object));
}

bool hdf5_has_attribute(struct hdf5_reader *reader, const char *object, const char *name)
{
    return broadcast_flag(
        reader, is_root(reader) && H5Aexists_by_name(reader->file, object, name, H5P_DEFAULT) > 0);
}

bool hdf5_read_double_attribute(struct hdf5_reader *reader, const char *object, const char *name,
                                double *value, struct error *error)
{
    const bool succeeded =
        is_root(reader) && h5_read_double_attribute(reader->file, object, name, value);
    if (!check_root_read(reader, succeeded, object, name, error))
        return false;
    comm_broadcast(reader->comm, value, sizeof *value);
    return true;
}

bool hdf5_read_int64_attribute(struct hdf5_reader *reader, const char *object, const char *name,
                               int64_t *value, struct error *error)
{
    const bool succeeded =
        is_root(reader) && h5_read_int64_attribute(reader->file, object, name, value);
    if (!check_root_read(reader, succeeded, object, name, error))
        return false;
    comm_broadcast(reader->comm, value, sizeof *value);
    return true;
}

char *hdf5_read_string_attribute(struct hdf5_reader *reader, const char *object, const char *name,
                                 struct error *error)
{
    AUTO_FREE char *value =
        is_root(reader) ? h5_read_string_attribute(reader->file, object, name) : nullptr;
    if (!check_root_read(reader, value != nullptr, object, name, error))
        return nullptr;
    return comm_allgather(reader->comm, value, value ? strlen(value) + 1 : 0, 1, &(size_t){0});
}

/* A dataset that is open on the root, and whose layout every rank knows. Initialise with {}. */
struct root_dataset {
    hid_t handle, type; /* Positive if they are open. */
    struct dataset_layout layout;
};

static void close_root_dataset(struct root_dataset *dataset)
{
    if (dataset->type > 0)
        H5Tclose(dataset->type);
    if (dataset->handle > 0)
        H5Dclose(dataset->handle);
}

static bool open_and_validate_dataset(hid_t file, const char *path, struct root_dataset *dataset)
{
    dataset->handle = H5Dopen2(file, path, H5P_DEFAULT);
    if (dataset->handle < 0)
        return false;
    struct dataset_layout *layout = &dataset->layout;
    dataset->type = H5Dget_type(dataset->handle);
    layout->element_size = H5Tget_size(dataset->type);
    if (!h5_read_shape(dataset->handle, &layout->shape))
        return false;
    layout->element_count = 1;
    double byte_count = (double)layout->element_size;
    for (int i = 0; i < layout->shape.dimension_count; i++) {
        layout->element_count *= layout->shape.extents[i];
        byte_count *= (double)layout->shape.extents[i];
    }
    return byte_count <= MAX_DATASET_BYTES;
}

char *hdf5_format_dataset_path(const char *group, const char *name)
{
    return string_format("%s/%s", strcmp(group, "/") ? group : "", name);
}

/* Collective. The caller closes the dataset, even on failure. */
static bool open_root_dataset(struct hdf5_reader *reader, const char *group, const char *name,
                              struct root_dataset *dataset, struct error *error)
{
    if (!stop_monitor_check_loading(reader->context, 0, error))
        return false;
    AUTO_FREE char *path = hdf5_format_dataset_path(group, name);
    const bool succeeded =
        is_root(reader) && open_and_validate_dataset(reader->file, path, dataset);
    if (!check_root_read(reader, succeeded, group, name, error))
        return false;
    comm_broadcast(reader->comm, &dataset->layout, sizeof dataset->layout);
    return true;
}

/* False on the other ranks. */
static bool read_root_dataset(const struct root_dataset *dataset, hid_t type, void *data,
                              int thread_count)
{
    return dataset->handle > 0 &&
           (dataset->layout.element_count == 0 ||
            h5_read_rows_concurrently(dataset->handle, type,
                                      (struct range){0, (int64_t)dataset->layout.shape.extents[0]},
                                      data, thread_count, &(struct error){}));
}

/* `data` holds the whole dataset as `type`. */
static bool verify_root_dataset(const struct root_dataset *dataset, hid_t type, const void *data,
                                int thread_count)
{
    if (H5Tequal(type, dataset->type) <= 0)
        return checksums_verify_dataset(dataset->handle, thread_count);
    const struct dataset_layout *layout = &dataset->layout;
    AUTO_CLEANUP(checksums_free) struct checksums checksums = {};
    return checksums_read_attribute(dataset->handle, layout->shape, &checksums) &&
           checksums_verify_blocks(&checksums, (struct range){0, (int64_t)checksums.count}, data,
                                   layout->element_count * layout->element_size /
                                       MAX(checksums.count, 1),
                                   thread_count);
}

/* Collective. Reads and verifies the dataset on the root. */
static bool read_verified_dataset(const struct hdf5_reader *reader, const char *group,
                                  const char *name, const struct root_dataset *dataset, hid_t type,
                                  void *data, struct error *error)
{
    const bool is_read = read_root_dataset(dataset, type, data, reader->thread_count);
    /* The datasets of another model, written over this one, would match their own checksums. */
    if (is_root(reader) && get_inode(reader->path) == reader->inode)
        file_versions_check(&reader->version, error);
    if (!comm_check_error(reader->comm, error) ||
        !check_root_read(reader, is_read, group, name, error))
        return false;
    if (broadcast_flag(reader, is_root(reader) &&
                                   verify_root_dataset(dataset, type, data, reader->thread_count)))
        return true;
    AUTO_FREE char *path = hdf5_format_dataset_path(group, name);
    return checksums_set_mismatch_error(reader->path, path, error);
}

bool hdf5_read_shape(struct hdf5_reader *reader, const char *group, const char *name,
                     struct array_shape *shape, struct error *error)
{
    AUTO_CLEANUP(close_root_dataset) struct root_dataset dataset = {};
    if (!open_root_dataset(reader, group, name, &dataset, error))
        return false;
    *shape = dataset.layout.shape;
    return true;
}

/* For example "(3, 4)". The caller frees it. */
static char *format_shape(struct array_shape shape)
{
    char *text = string_format("(");
    for (int i = 0; i < shape.dimension_count; i++)
        string_append(&text, "%s%zu", i ? ", " : "", shape.extents[i]);
    string_append(&text, ")");
    return text;
}

static bool check_shape(const struct hdf5_reader *reader, const char *group, const char *name,
                        struct array_shape actual, struct array_shape expected, struct error *error)
{
    if (actual.dimension_count == expected.dimension_count &&
        !memcmp(actual.extents, expected.extents, actual.dimension_count * sizeof(size_t)))
        return true;
    AUTO_FREE char *actual_text = format_shape(actual);
    AUTO_FREE char *expected_text = format_shape(expected);
    return hdf5_reader_set_corruption_error(reader, error, "%s/%s has shape %s, but %s is expected",
                                            group, name, actual_text, expected_text);
}

void *hdf5_read_array(struct hdf5_reader *reader, const char *group,
                      const struct quantity *quantity, struct array_shape expected_shape,
                      struct error *error)
{
    AUTO_CLEANUP(close_root_dataset) struct root_dataset dataset = {};
    if (!open_root_dataset(reader, group, quantity->name, &dataset, error) ||
        !check_shape(reader, group, quantity->name, dataset.layout.shape, expected_shape, error))
        return nullptr;
    const size_t byte_count = dataset.layout.element_count * type_get_size(quantity->type);
    AUTO_FREE char *data = NEW(char, byte_count);
    if (!read_verified_dataset(reader, group, quantity->name, &dataset,
                               h5_get_native_type(quantity->type), data, error))
        return nullptr;
    comm_broadcast(reader->comm, data, byte_count);
    return MOVE_POINTER(data);
}

bool hdf5_read_strings(struct hdf5_reader *reader, const char *group, const char *name,
                       struct string_list *strings, struct error *error)
{
    AUTO_CLEANUP(close_root_dataset) struct root_dataset dataset = {};
    if (!open_root_dataset(reader, group, name, &dataset, error))
        return false;
    const size_t count = dataset.layout.element_count, stride = dataset.layout.element_size + 1;
    AUTO_FREE const char **items = memory_new_zeroed(count, sizeof(char *) + stride);
    char *characters = (char *)(items + count);
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, stride);
    if (is_root(reader))
        H5Tset_cset(type, H5Tget_cset(dataset.type));
    const bool succeeded =
        read_verified_dataset(reader, group, name, &dataset, type, characters, error);
    H5Tclose(type);
    if (!succeeded)
        return false;
    comm_broadcast(reader->comm, characters, count * stride);
    for (size_t i = 0; i < count; i++)
        items[i] = characters + i * stride;
    *strings = (struct string_list){count, MOVE_POINTER(items)};
    return true;
}

hid_t hdf5_open_file_on_all_ranks(const struct hdf5_reader *reader, struct error *error)
{
    const hid_t file = h5_open_file(reader->path, error);
    bool succeeded = comm_check_error(reader->comm, error);
    /* The check follows every rank's open, so that all have opened the same file. */
    if (succeeded &&
        broadcast_flag(reader, is_root(reader) && get_inode(reader->path) != reader->inode))
        succeeded = error_set(error, "%s: was replaced while it was being read; rerun the job",
                              reader->path);
    if (!succeeded && file >= 0)
        H5Fclose(file);
    return succeeded ? file : H5I_INVALID_HID;
}

bool hdf5_read_layout(struct hdf5_reader *reader, const char *group, const char *name,
                      struct array_shape expected_shape, struct dataset_layout *layout,
                      struct error *error)
{
    AUTO_CLEANUP(close_root_dataset) struct root_dataset dataset = {};
    if (!open_root_dataset(reader, group, name, &dataset, error))
        return false;
    *layout = dataset.layout;
    return check_shape(reader, group, name, layout->shape, expected_shape, error);
}
