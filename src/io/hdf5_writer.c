/* The file and its metadata, which the root alone writes. hdf5_rows.c writes the rows of tables. */
#include "hdf5_writer_internal.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "checksum.h"
#include "galmap/core/string.h"
#include "galmap/io/file.h"
#include "galmap/parallel/comm_mpi.h"

/* Datasets of at least MIN_ALIGNED_DATASET_BYTES start at a multiple of the largest page size. */
constexpr int ALIGNMENT_BYTES = 1 << 16;
constexpr int MIN_ALIGNED_DATASET_BYTES = 1 << 20;

static void record_failure(struct hdf5_writer *writer, const struct error *cause)
{
    error_set_system(&writer->error,
                     "%s: cannot write: %s; check the disk's free space and your quota",
                     writer->path, cause->message);
}

hid_t hdf5_writer_check_result(struct hdf5_writer *writer, hid_t result)
{
    if (result < 0) {
        struct error cause = {};
        h5_get_failure_cause(&cause);
        record_failure(writer, &cause);
    }
    return result;
}

bool hdf5_writer_check_error(struct hdf5_writer *writer, struct error *error)
{
    if (comm_check_error(writer->context->comm, &writer->error))
        return true;
    error_merge(error, &writer->error);
    return false;
}

static hid_t create_access_properties()
{
    const hid_t properties = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_libver_bounds(properties, H5F_LIBVER_V18, H5F_LIBVER_V18);
    H5Pset_alignment(properties, MIN_ALIGNED_DATASET_BYTES, ALIGNMENT_BYTES);
    H5Pset_file_locking(properties, false, true);
    H5Pset_sieve_buf_size(properties, 0);
    return properties;
}

static void open_file(struct hdf5_writer *writer)
{
    const hid_t properties = create_access_properties();
    if (writer->is_parallel)
        H5Pset_fapl_mpio(properties, comm_get_handle(writer->context->comm), MPI_INFO_NULL);
    writer->file = hdf5_writer_check_result(
        writer, H5Fopen(writer->temporary_file.temporary_path, H5F_ACC_RDWR, properties));
    H5Pclose(properties);
}

/* Rows go through writer->descriptor, and metadata through the path. */
static bool check_file_identity(struct hdf5_writer *writer)
{
    const char *path = writer->temporary_file.temporary_path;
    return writer->descriptor < 0 || file_has_path(writer->descriptor, path) ||
           error_set_system(&writer->error,
                            "%s: was removed or replaced while this job wrote it; give each job "
                            "its own output",
                            path);
}

bool hdf5_writer_begin_root_access(struct hdf5_writer *writer)
{
    if (!comm_is_root(writer->context->comm) || writer->error.status)
        return false;
    if (writer->file < 0 && check_file_identity(writer))
        open_file(writer);
    return !writer->error.status;
}

bool hdf5_writer_open_in_parallel(struct hdf5_writer *writer, struct error *error)
{
    if (comm_is_root(writer->context->comm))
        check_file_identity(writer);
    if (!hdf5_writer_close_file(writer, error))
        return false;
    writer->is_parallel = true;
    open_file(writer);
    return hdf5_writer_check_error(writer, error);
}

/* A parallel file stays open after a failure, because the collective H5Fclose may then hang. */
bool hdf5_writer_close_file(struct hdf5_writer *writer, struct error *error)
{
    if (writer->is_parallel && !hdf5_writer_check_error(writer, error))
        return false;
    if (writer->file >= 0)
        hdf5_writer_check_result(writer, H5Fclose(writer->file));
    writer->file = H5I_INVALID_HID;
    writer->is_parallel = false;
    return hdf5_writer_check_error(writer, error);
}

void hdf5_writer_delete_object(struct hdf5_writer *writer, const char *path)
{
    if (hdf5_writer_begin_root_access(writer) && h5_has_object(writer->file, path))
        hdf5_writer_check_result(writer, H5Ldelete(writer->file, path, H5P_DEFAULT));
}

/* Opens an existing group or dataset, or else creates a group. */
static hid_t open_or_create_object(struct hdf5_writer *writer, const char *path)
{
    hid_t object = H5Oopen(writer->file, path, H5P_DEFAULT);
    if (object >= 0)
        return object;
    const hid_t link_properties = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(link_properties, 1);
    object = hdf5_writer_check_result(
        writer, H5Gcreate2(writer->file, path, link_properties, H5P_DEFAULT, H5P_DEFAULT));
    H5Pclose(link_properties);
    return object;
}

static hid_t create_string_type(size_t length)
{
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, length + 1);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

static void set_attribute(struct hdf5_writer *writer, hid_t object, const char *name, hid_t type,
                          const void *value)
{
    if (H5Aexists(object, name) > 0)
        H5Adelete(object, name);
    const hid_t space = H5Screate(H5S_SCALAR);
    const hid_t attribute = hdf5_writer_check_result(
        writer, H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT));
    hdf5_writer_check_result(writer, H5Awrite(attribute, type, value));
    H5Aclose(attribute);
    H5Sclose(space);
}

static void set_string_attribute(struct hdf5_writer *writer, hid_t object, const char *name,
                                 const char *value)
{
    const hid_t type = create_string_type(strlen(value));
    set_attribute(writer, object, name, type, value);
    H5Tclose(type);
}

/* The type H5T_C_S1 denotes a NUL-terminated string of any length. */
static void write_attribute(struct hdf5_writer *writer, const char *path, const char *name,
                            hid_t type, const void *value)
{
    if (!hdf5_writer_begin_root_access(writer))
        return;
    const hid_t object = open_or_create_object(writer, path);
    if (type == H5T_C_S1)
        set_string_attribute(writer, object, name, value);
    else
        set_attribute(writer, object, name, type, value);
    H5Oclose(object);
}

void hdf5_write_double_attribute(struct hdf5_writer *writer, const char *object, const char *name,
                                 double value)
{
    write_attribute(writer, object, name, H5T_NATIVE_DOUBLE, &value);
}

void hdf5_write_int64_attribute(struct hdf5_writer *writer, const char *object, const char *name,
                                int64_t value)
{
    write_attribute(writer, object, name, H5T_NATIVE_INT64, &value);
}

void hdf5_write_string_attribute(struct hdf5_writer *writer, const char *object, const char *name,
                                 const char *value)
{
    write_attribute(writer, object, name, H5T_C_S1, value);
}

/* The dataset is contiguous and allocated early, so that writing its rows changes no metadata.
 * `data` may be nullptr. */
static hid_t create_dataset(struct hdf5_writer *writer, const char *group, const char *name,
                            hid_t type, struct array_shape shape, const void *data)
{
    hsize_t extents[ARRAY_MAX_DIMENSION_COUNT];
    for (int i = 0; i < shape.dimension_count; i++)
        extents[i] = shape.extents[i];
    const hid_t space = H5Screate_simple(shape.dimension_count, extents, nullptr);
    const hid_t properties = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY);
    H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER);
    const hid_t parent = open_or_create_object(writer, group);
    const hid_t dataset = hdf5_writer_check_result(
        writer, H5Dcreate2(parent, name, type, space, H5P_DEFAULT, properties, H5P_DEFAULT));
    struct error cause = {};
    if (data && dataset >= 0 && H5Sget_simple_extent_npoints(space) > 0 &&
        !h5_write_concurrently(dataset, type, data, writer->context->thread_count, &cause))
        record_failure(writer, &cause);
    if (data) {
        AUTO_CLEANUP(checksums_free)
        struct checksums checksums = checksums_compute(nullptr, data, H5Tget_size(type), shape,
                                                       writer->context->thread_count);
        hdf5_writer_check_result(writer, checksums_write_attribute(dataset, ".", &checksums));
    }
    H5Oclose(parent);
    H5Pclose(properties);
    H5Sclose(space);
    return dataset;
}

/* The last axis of `shape` is the width of each string, or absent for a width of 1. */
static hid_t create_text_dataset(struct hdf5_writer *writer, const char *group, const char *name,
                                 struct array_shape shape, const void *data)
{
    const hid_t type = create_string_type(shape.dimension_count > 1 ? shape.extents[1] - 1 : 0);
    H5Tset_strpad(type, H5T_STR_NULLPAD);
    const hid_t dataset =
        create_dataset(writer, group, name, type, ARRAY_SHAPE(shape.extents[0]), data);
    H5Tclose(type);
    return dataset;
}

void hdf5_write_array(struct hdf5_writer *writer, const char *group,
                      const struct quantity *quantity, const void *data, struct array_shape shape)
{
    if (!hdf5_writer_begin_root_access(writer))
        return;
    const hid_t dataset = quantity->type == TYPE_TEXT
                              ? create_text_dataset(writer, group, quantity->name, shape, data)
                              : create_dataset(writer, group, quantity->name,
                                               h5_get_native_type(quantity->type), shape, data);
    const struct unit_info *unit = unit_get_info(quantity->unit);
    set_string_attribute(writer, dataset, "Units",
                         quantity->unit_text ? quantity->unit_text : unit->symbol);
    set_string_attribute(writer, dataset, "Description",
                         quantity->description ? quantity->description : "");
    set_attribute(writer, dataset, "Conversion factor to CGS", H5T_NATIVE_DOUBLE,
                  quantity->unit_text ? &(double){NAN} : &unit->cgs_factor);
    set_attribute(writer, dataset, "h-scale exponent", H5T_NATIVE_INT, &unit->h_exponent);
    set_attribute(writer, dataset, "a-scale exponent", H5T_NATIVE_INT, &unit->a_exponent);
    hdf5_writer_check_result(writer, H5Dclose(dataset));
}

void hdf5_write_strings(struct hdf5_writer *writer, const char *group, const char *name,
                        const struct string_list *strings)
{
    if (!hdf5_writer_begin_root_access(writer))
        return;
    size_t max_length = 0;
    for (size_t i = 0; i < strings->count; i++)
        max_length = MAX(max_length, strlen(strings->items[i]));
    AUTO_FREE char *padded_strings = memory_new_zeroed(strings->count, max_length + 1);
    for (size_t i = 0; i < strings->count; i++)
        memcpy(padded_strings + i * (max_length + 1), strings->items[i],
               strlen(strings->items[i]) + 1);
    const hid_t type = create_string_type(max_length);
    const hid_t dataset =
        create_dataset(writer, group, name, type, ARRAY_SHAPE(strings->count), padded_strings);
    hdf5_writer_check_result(writer, H5Dclose(dataset));
    H5Tclose(type);
}

void hdf5_writer_create_columns(struct hdf5_writer *writer, const char *group,
                                const struct table *table, size_t row_count, bool has_data)
{
    if (!hdf5_writer_begin_root_access(writer))
        return;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        hdf5_write_array(writer, group, &column->quantity, has_data ? column->data : nullptr,
                         column->width == 1 ? ARRAY_SHAPE(row_count)
                                            : ARRAY_SHAPE(row_count, column->width));
    }
}

void hdf5_write_table(struct hdf5_writer *writer, const char *group, const struct table *table)
{
    hdf5_writer_create_columns(writer, group, table, table->row_count, true);
}

struct hdf5_writer *hdf5_writer_new(const struct context *context, const char *path,
                                    const char *kind, struct error *error)
{
    AUTO_RELEASE(hdf5_writer_free) struct hdf5_writer *writer = NEW(struct hdf5_writer, 1);
    *writer = (struct hdf5_writer){
        .context = context,
        .path = string_format("%s", path),
        .kind = string_format("%s", kind),
        .file = H5I_INVALID_HID,
        .descriptor = -1,
    };
    if (!temporary_file_create(context, &writer->temporary_file, writer->path, error))
        return nullptr;
    if (comm_is_root(context->comm)) {
        const char *temporary_path = writer->temporary_file.temporary_path;
        const hid_t properties = create_access_properties();
        unlink(temporary_path); /* After a truncation, ext4 would flush the file on each close. */
        writer->file = hdf5_writer_check_result(
            writer, H5Fcreate(temporary_path, H5F_ACC_EXCL, H5P_DEFAULT, properties));
        H5Pclose(properties);
    }
    return hdf5_writer_check_error(writer, error) ? MOVE_POINTER(writer) : nullptr;
}

const char *hdf5_writer_get_path(const struct hdf5_writer *writer)
{
    return writer->path;
}

void deferred_writes_free(struct deferred_write *list)
{
    for (struct deferred_write *next; list; list = next) {
        next = list->next;
        free(list);
    }
}

void hdf5_writer_free(struct hdf5_writer *writer)
{
    if (!writer)
        return;
    if (writer->file >= 0 && !writer->is_parallel)
        H5Fclose(writer->file);
    if (writer->descriptor >= 0)
        close(writer->descriptor);
    temporary_file_free(&writer->temporary_file);
    deferred_writes_free(writer->deferred_writes);
    for (size_t i = 0; i < writer->declared_column_count; i++)
        free(writer->declared_columns[i].path);
    free(writer->declared_columns);
    free(writer->path);
    free(writer->kind);
    free(writer);
}
