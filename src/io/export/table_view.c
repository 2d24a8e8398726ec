#include "table_view.h"

#include <string.h>
#include <sys/stat.h>

#include "../checksum.h"
#include "galmap/core/string.h"
#include "galmap/io/file.h"

constexpr int BATCH_BYTES = 2 << 20;

struct view_dataset {
    char *name;
    hid_t handle;
    int dimension_count;
    hsize_t extents[H5S_MAX_RANK];
    bool is_sliced; /* It has an extra leading axis. */
    /* raw.file_offset is negative unless the values are contiguous, and of this native type. */
    struct h5_raw_dataset raw;
    enum value_type stored_type;
};

struct view_source {
    struct view_dataset *datasets; /* Those of numbers or fixed-length strings. */
    size_t dataset_count;
    size_t *dataset_indices;              /* One per column. */
    const struct view_dataset *reference; /* Its elements are the rows. */
    int64_t slice;
    /* A batch is a range of hyperslabs, each one index of the reference's first axis. */
    int64_t rows_per_slab, slabs_per_batch;
    const char *path;
    int descriptor;
    struct stat initial_status;
};

/* A callback of H5Literate. */
static herr_t collect_dataset(hid_t group, const char *name, const H5L_info_t *, void *user_data)
{
    struct view_source *source = user_data;
    struct view_dataset dataset = {.handle = H5Dopen2(group, name, H5P_DEFAULT)};
    if (dataset.handle < 0)
        return 0;
    const hid_t space = H5Dget_space(dataset.handle), type = H5Dget_type(dataset.handle);
    dataset.dimension_count = H5Sget_simple_extent_dims(space, dataset.extents, nullptr);
    if (dataset.dimension_count > 0 && H5Tis_variable_str(type) <= 0) {
        dataset.name = string_format("%s", name);
        RESIZE(source->datasets, source->dataset_count + 1);
        source->datasets[source->dataset_count++] = dataset;
    } else {
        H5Dclose(dataset.handle);
    }
    H5Tclose(type);
    H5Sclose(space);
    return 0;
}

/* Whether the extents of `dataset`, from `first_axis` on, start with those of `reference`. */
static bool matches_shape(const struct view_dataset *dataset, int first_axis,
                          const struct view_dataset *reference)
{
    return dataset->dimension_count >= first_axis + reference->dimension_count &&
           !memcmp(dataset->extents + first_axis, reference->extents,
                   reference->dimension_count * sizeof(hsize_t));
}

/* A dataset of the commonest shape. Ties go to the shape with fewer dimensions. */
static const struct view_dataset *select_reference(const struct view_source *source)
{
    const struct view_dataset *datasets = source->datasets, *reference = datasets;
    size_t max_match_count = 0;
    for (size_t i = 0; i < source->dataset_count; i++) {
        const struct view_dataset *candidate = &datasets[i];
        size_t match_count = 0;
        for (size_t k = 0; k < source->dataset_count; k++)
            match_count += datasets[k].dimension_count == candidate->dimension_count &&
                           matches_shape(&datasets[k], 0, candidate);
        if (match_count > max_match_count ||
            (match_count == max_match_count &&
             candidate->dimension_count < reference->dimension_count)) {
            reference = candidate;
            max_match_count = match_count;
        }
    }
    return reference;
}

/* Sets the dataset's `raw` and stored_type. Returns the column's type. */
static enum value_type describe_storage(struct view_dataset *dataset, size_t *value_size)
{
    static const enum value_type numeric_types[] = {TYPE_FLOAT, TYPE_DOUBLE, TYPE_UINT8,
                                                    TYPE_INT32, TYPE_UINT32, TYPE_INT64};
    const hid_t type = H5Dget_type(dataset->handle);
    const H5T_class_t type_class = H5Tget_class(type);
    *value_size = H5Tget_size(type);
    dataset->stored_type = TYPE_TEXT;
    for (size_t i = 0; i < COUNT_OF(numeric_types); i++)
        if (H5Tequal(type, h5_get_native_type(numeric_types[i])) > 0)
            dataset->stored_type = numeric_types[i];
    H5Tclose(type);
    dataset->raw = h5_describe_raw_dataset(dataset->handle);
    if (dataset->stored_type == TYPE_TEXT && type_class != H5T_STRING)
        dataset->raw.file_offset = -1;
    if (type_class == H5T_FLOAT)
        return *value_size <= sizeof(float) ? TYPE_FLOAT : TYPE_DOUBLE;
    return type_class == H5T_STRING ? TYPE_TEXT : TYPE_INT64;
}

/* Returns false if the dataset's shape does not match the rows. */
static bool add_column(struct table_view *view, size_t dataset_index)
{
    struct view_source *source = view->source;
    struct view_dataset *dataset = &source->datasets[dataset_index];
    dataset->is_sliced = !matches_shape(dataset, 0, source->reference);
    if (dataset->is_sliced && !(matches_shape(dataset, 1, source->reference) &&
                                source->slice >= 0 && (hsize_t)source->slice < dataset->extents[0]))
        return false;
    size_t width = 1;
    for (int axis = dataset->is_sliced + source->reference->dimension_count;
         axis < dataset->dimension_count; axis++)
        width *= dataset->extents[axis];
    size_t value_size;
    const enum value_type type = describe_storage(dataset, &value_size);
    if (width == 0 || (type == TYPE_TEXT && width > 1))
        return false;
    AUTO_FREE char *description = h5_read_string_attribute(dataset->handle, ".", "Description");
    AUTO_FREE char *unit = h5_read_string_attribute(dataset->handle, ".", "Units");
    source->dataset_indices[view->schema.column_count] = dataset_index;
    table_add_vector_column(&view->schema,
                            &(struct quantity){dataset->name, type, UNIT_NONE, description, unit},
                            type == TYPE_TEXT ? value_size : width);
    return true;
}

static bool add_named_column(struct table_view *view, const char *group, const char *name,
                             struct error *error)
{
    const struct view_source *source = view->source;
    const char *nearest_name = source->datasets[0].name;
    for (size_t i = 0; i < source->dataset_count; i++) {
        if (!strcmp(source->datasets[i].name, name))
            return add_column(view, i) ||
                   error_set(error,
                             "the shape of '%s' does not match the rows of %s; if it has a "
                             "redshift axis, specify a `slice` within that axis",
                             name, group);
        nearest_name =
            string_find_nearest(name, (const char *[]){nearest_name, source->datasets[i].name}, 2);
    }
    return error_set(error, "%s has no column '%s'; did you mean '%s'?", group, name, nearest_name);
}

/* The column `id` comes first, as is conventional in catalogues. */
static void add_all_columns(struct table_view *view)
{
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < view->source->dataset_count; i++) {
            const char *name = view->source->datasets[i].name;
            if ((strcmp(name, "id") != 0) == pass && !add_column(view, i))
                string_append(&view->omitted_names, "%s%s", view->omitted_names ? ", " : "", name);
        }
}

static bool add_columns(struct table_view *view, hid_t file, const struct view_request *request,
                        struct error *error)
{
    struct view_source *source = view->source;
    H5Literate_by_name(file, request->group, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect_dataset,
                       source, H5P_DEFAULT);
    if (source->dataset_count > 0) {
        source->reference = select_reference(source);
        source->dataset_indices = NEW(size_t, source->dataset_count);
        for (size_t i = 0; i < request->names.count; i++)
            if (!add_named_column(view, request->group, request->names.items[i], error))
                return false;
        if (request->names.count == 0)
            add_all_columns(view);
    }
    return view->schema.column_count > 0 ||
           error_set(error, "has no columns in %s; `h5ls -r` lists its groups", request->group);
}

bool table_view_open(struct table_view *view, hid_t file, const struct view_request *request,
                     struct error *error)
{
    struct view_source *source = NEW(struct view_source, 1);
    *view = (struct table_view){.source = source};
    *source = (struct view_source){.slice = request->slice, .path = request->path};
    /* The library's descriptor is certain to be of the same file, even if the path was replaced. */
    int *descriptor = nullptr;
    if (H5Fget_vfd_handle(file, H5P_DEFAULT, (void **)&descriptor) < 0 ||
        fstat(*descriptor, &source->initial_status) != 0)
        return file_set_read_error(request->path, error);
    source->descriptor = *descriptor;
    if (!add_columns(view, file, request, error))
        return error_add_prefix(error, "%s", request->path);

    const struct view_dataset *reference = source->reference;
    source->rows_per_slab = 1;
    for (int axis = 1; axis < reference->dimension_count; axis++)
        source->rows_per_slab *= (int64_t)reference->extents[axis];
    int64_t slab_bytes = 1;
    for (size_t i = 0; i < view->schema.column_count; i++) {
        const struct view_dataset *dataset = &source->datasets[source->dataset_indices[i]];
        AUTO_FREE char *dataset_path = string_format("%s/%s", request->group, dataset->name);
        if (!checksums_verify_dataset(dataset->handle, 1))
            return checksums_set_mismatch_error(request->path, dataset_path, error);
        slab_bytes +=
            source->rows_per_slab * (int64_t)column_get_row_size(&view->schema.columns[i]);
    }
    source->slabs_per_batch = BATCH_BYTES / slab_bytes + 1;
    const int64_t slab_count = (int64_t)reference->extents[0];
    view->row_count = source->rows_per_slab * slab_count;
    view->batch_count = view->row_count ? (slab_count - 1) / source->slabs_per_batch + 1 : 0;
    return true;
}

struct range table_view_get_batch_rows(const struct table_view *view, int64_t batch_index)
{
    const int64_t max_row_count = view->source->slabs_per_batch * view->source->rows_per_slab;
    const int64_t first_row = batch_index * max_row_count;
    return (struct range){first_row, MIN(max_row_count, view->row_count - first_row)};
}

static bool set_read_error(const struct view_source *source, const struct view_dataset *dataset,
                           const struct error *cause, struct error *error)
{
    return error_set(error, "%s: cannot read '%s' (%s); regenerate the file", source->path,
                     dataset->name, cause->message);
}

static bool read_hyperslab(const struct view_source *source, const struct view_dataset *dataset,
                           enum value_type type, struct range rows, void *data, struct error *error)
{
    hsize_t start[H5S_MAX_RANK] = {source->slice}, extents[H5S_MAX_RANK];
    memcpy(extents, dataset->extents, sizeof extents);
    extents[0] = 1;
    const int slab_axis = dataset->is_sliced;
    start[slab_axis] = rows.first / source->rows_per_slab;
    extents[slab_axis] = rows.count / source->rows_per_slab;
    h5_lock();
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    const hid_t file_space = H5Dget_space(dataset->handle);
    const hid_t memory_space = H5Screate_simple(dataset->dimension_count, extents, nullptr);
    const hid_t memory_type =
        type == TYPE_TEXT ? H5Dget_type(dataset->handle) : H5Tcopy(h5_get_native_type(type));
    struct error cause = {};
    if (H5Sselect_hyperslab(file_space, H5S_SELECT_SET, start, nullptr, extents, nullptr) < 0 ||
        H5Dread(dataset->handle, memory_type, memory_space, file_space, H5P_DEFAULT, data) < 0)
        h5_get_failure_cause(&cause);
    H5Tclose(memory_type);
    H5Sclose(memory_space);
    H5Sclose(file_space);
    h5_unlock();
    return !cause.status || set_read_error(source, dataset, &cause, error);
}

/* Converts narrower integers to int64 in place, last to first. */
static void widen_integers(char *data, enum value_type stored_type, size_t count)
{
    for (size_t i = count; i-- > 0;) {
        int64_t value = (uint8_t)data[i];
        if (stored_type != TYPE_UINT8) {
            uint32_t bits;
            memcpy(&bits, data + i * sizeof bits, sizeof bits);
            value = stored_type == TYPE_INT32 ? (int64_t)(int32_t)bits : (int64_t)bits;
        }
        memcpy(data + i * sizeof value, &value, sizeof value);
    }
}

bool table_view_read_column(const struct table_view *view, int64_t batch_index, size_t column_index,
                            void *data, struct error *error)
{
    const struct view_source *source = view->source;
    const struct view_dataset *dataset = &source->datasets[source->dataset_indices[column_index]];
    const struct column *column = &view->schema.columns[column_index];
    const struct range rows = table_view_get_batch_rows(view, batch_index);
    if (dataset->raw.file_offset < 0)
        return read_hyperslab(source, dataset, column->quantity.type, rows, data, error);
    /* The view's rows are also consecutive in the file. */
    struct h5_raw_dataset raw = dataset->raw;
    raw.row_size = column->width * type_get_size(dataset->stored_type);
    const int64_t slice_offset = dataset->is_sliced ? source->slice * view->row_count : 0;
    struct error cause = {};
    if (!h5_read_raw_rows(&raw, source->descriptor,
                          (struct range){slice_offset + rows.first, rows.count}, data, &cause))
        return set_read_error(source, dataset, &cause, error);
    if (dataset->stored_type != column->quantity.type)
        widen_integers(data, dataset->stored_type, rows.count * column->width);
    return true;
}

bool table_view_check_unchanged(const struct table_view *view, struct error *error)
{
    const struct view_source *source = view->source;
    struct stat status;
    return (fstat(source->descriptor, &status) == 0 &&
            status.st_size == source->initial_status.st_size &&
            status.st_mtim.tv_sec == source->initial_status.st_mtim.tv_sec &&
            status.st_mtim.tv_nsec == source->initial_status.st_mtim.tv_nsec) ||
           error_set(error, "%s: changed while it was being read; rerun the job", source->path);
}

void table_view_close(struct table_view *view)
{
    struct view_source *source = view->source;
    if (!source)
        return;
    for (size_t i = 0; i < source->dataset_count; i++) {
        H5Dclose(source->datasets[i].handle);
        free(source->datasets[i].name);
    }
    free(source->datasets);
    free(source->dataset_indices);
    free(source);
    free(view->omitted_names);
    table_free(&view->schema);
    *view = (struct table_view){};
}
