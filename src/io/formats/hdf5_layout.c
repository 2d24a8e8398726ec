#include "hdf5_layout.h"

#include <limits.h>
#include <string.h>

#include "astropy_metadata.h"
#include "galmap/core/string.h"
#include "stored_values.h"

constexpr int MAX_METADATA_BYTES = 64 << 20;
static const char ASTROPY_METADATA_SUFFIX[] = ".__table_column_meta__";

struct dataset_visit {
    struct table_file *file;
    struct hdf5_layout *layout;
    const struct table_reader_options *options;
};

static bool is_boolean_enum(hid_t type)
{
    return H5Tget_size(type) == 1 && H5Tget_nmembers(type) == 2 &&
           H5Tget_member_index(type, "TRUE") >= 0;
}

/* Whether every bit of a number is used in the standard way. */
static bool is_standard_number(hid_t type)
{
    const size_t size = H5Tget_size(type);
    if (H5Tget_class(type) != H5T_FLOAT)
        return size <= 8 && !(size & (size - 1)) && H5Tget_precision(type) == 8 * size;
    const hid_t standard_types[] = {H5T_IEEE_F32LE, H5T_IEEE_F32BE, H5T_IEEE_F64LE, H5T_IEEE_F64BE};
    for (size_t i = 0; i < COUNT_OF(standard_types); i++)
        if (H5Tequal(type, standard_types[i]) > 0)
            return true;
    return false;
}

/* Describes a scalar or array type, and multiplies *width by its element count. Returns whether
 * its stored bytes can be decoded, or skipped, without the library. */
static bool describe_type(hid_t type, struct stored_type *stored, size_t *width)
{
    const H5T_class_t type_class = H5Tget_class(type);
    if (type_class == H5T_ARRAY || (type_class == H5T_ENUM && !is_boolean_enum(type))) {
        const hid_t base_type = H5Tget_super(type);
        *width *= H5Tget_size(type) / MAX(H5Tget_size(base_type), 1);
        const bool is_raw = describe_type(base_type, stored, width);
        H5Tclose(base_type);
        return is_raw;
    }
    *stored = (struct stored_type){.size = H5Tget_size(type)};
    if (type_class == H5T_ENUM) {
        stored->kind = STORED_BOOLEAN;
    } else if (type_class == H5T_STRING) {
        stored->kind = STORED_STRING;
        stored->size = H5Tis_variable_str(type) > 0 ? 0 : stored->size;
    } else if (type_class == H5T_FLOAT || type_class == H5T_INTEGER || type_class == H5T_BITFIELD) {
        stored->kind = type_class == H5T_FLOAT ? STORED_FLOAT
                       : type_class == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_2
                           ? STORED_SIGNED
                           : STORED_UNSIGNED;
        stored->is_byte_swapped = H5Tget_order(type) != H5Tget_order(H5T_NATIVE_DOUBLE);
        return is_standard_number(type);
    }
    return stored->kind != STORED_UNSUPPORTED && stored->size > 0;
}

/* Adds a column of the last dataset. Takes ownership of `name`. */
static struct file_column_info *add_column(const struct dataset_visit *visit, char *name,
                                           hid_t type, int member_index, size_t offset)
{
    struct hdf5_layout *layout = visit->layout;
    struct hdf5_dataset *dataset = &layout->datasets[layout->dataset_count - 1];
    const size_t column_index = visit->file->column_names.count;
    RESIZE(layout->columns, column_index + 1);
    struct hdf5_column *column = &layout->columns[column_index];
    *column = (struct hdf5_column){layout->dataset_count - 1, member_index, offset};
    struct file_column_info *info = table_file_add_column(visit->file, name);
    info->width = dataset->element_count;
    if (type < 0)
        return info;
    dataset->is_raw &= describe_type(type, &column->type, &info->width);
    info->type = stored_type_get_value_type(&column->type);
    if (column->type.kind == STORED_UNSUPPORTED)
        info->defect = string_format("is not numeric; write one numeric dataset for each column");
    return info;
}

static void read_unit_attribute(hid_t dataset, struct file_column_info *info)
{
    static const char *const names[] = {"unit", "units", "Unit", "Units"};
    for (size_t i = 0; i < COUNT_OF(names) && !info->unit; i++) {
        AUTO_FREE char *unit = H5Aexists(dataset, names[i]) > 0
                                   ? h5_read_string_attribute(dataset, ".", names[i])
                                   : nullptr;
        if (unit)
            file_column_set_unit(info, unit, strchr(unit, '\0'));
    }
}

/* An external link leads to a dataset of another file. */
static bool is_in_file(hid_t dataset, const char *path)
{
    char name[PATH_MAX] = "";
    H5Fget_name(dataset, name, sizeof name);
    return !strcmp(name, path);
}

static struct hdf5_dataset *append_dataset(struct hdf5_layout *layout, const char *path)
{
    RESIZE(layout->datasets, layout->dataset_count + 1);
    struct hdf5_dataset *dataset = &layout->datasets[layout->dataset_count++];
    *dataset = (struct hdf5_dataset){string_format("%s", path), -1, 1};
    return dataset;
}

/* A scalar dataset, such as a redshift stored beside the columns, is not a column. */
static void add_dataset(const struct dataset_visit *visit, hid_t handle, const char *path)
{
    hsize_t extents[H5S_MAX_RANK] = {};
    const hid_t space = H5Dget_space(handle);
    const int dimension_count = H5Sget_simple_extent_dims(space, extents, nullptr);
    H5Sclose(space);
    if (dimension_count <= 0)
        return;
    struct hdf5_dataset *dataset = append_dataset(visit->layout, path);
    dataset->row_count = (int64_t)extents[0];
    for (int i = 1; i < dimension_count; i++)
        dataset->element_count *= extents[i];
    dataset->is_raw = true;
    dataset->raw = h5_describe_raw_dataset(handle);
    dataset->raw.handle = 0;
    if (!is_in_file(handle, visit->file->path))
        dataset->raw.file_offset = -1;

    const size_t first_column = visit->file->column_names.count;
    const hid_t type = H5Dget_type(handle);
    if (H5Tget_class(type) != H5T_COMPOUND || dimension_count > 1)
        read_unit_attribute(handle, add_column(visit, string_format("%s", path), type, -1, 0));
    else
        for (int i = 0; i < H5Tget_nmembers(type); i++) {
            char *name = H5Tget_member_name(type, i);
            const hid_t member_type = H5Tget_member_type(type, i);
            add_column(visit, string_format("%s/%s", path, name), member_type, i,
                       H5Tget_member_offset(type, i));
            H5Tclose(member_type);
            H5free_memory(name);
        }
    H5Tclose(type);
    for (size_t i = first_column; !dataset->is_raw && i < visit->file->column_names.count; i++) {
        struct stored_type *stored = &visit->layout->columns[i].type;
        if (stored->kind != STORED_STRING && stored->kind != STORED_BOOLEAN)
            *stored = (struct stored_type){stored->kind, sizeof(double)};
    }
}

/* Keeps the name, so that a request for it reports the cause. */
static void add_unreadable_object(const struct dataset_visit *visit, const char *path,
                                  bool is_hard_link)
{
    struct error cause = {};
    h5_get_failure_cause(&cause);
    append_dataset(visit->layout, path);
    add_column(visit, string_format("%s", path), H5I_INVALID_HID, -1, 0)->defect =
        is_hard_link
            ? string_format("cannot be opened (%s): the file is corrupt, or a newer HDF5 than "
                            "galmap's %d.%d wrote it; write it with h5py's libver='earliest'",
                            cause.message, H5_VERS_MAJOR, H5_VERS_MINOR)
            : string_format("is a link to a missing object (%s); restore its target",
                            cause.message);
}

/* A callback of H5Lvisit. It stops the iteration after MAX_COLUMN_COUNT columns. */
static herr_t visit_link(hid_t group, const char *path, const H5L_info_t *link, void *user_data)
{
    const struct dataset_visit *visit = user_data;
    const hid_t object = H5Oopen(group, path, H5P_DEFAULT);
    if (object < 0)
        add_unreadable_object(visit, path, link->type == H5L_TYPE_HARD);
    else if (H5Iget_type(object) == H5I_DATASET)
        add_dataset(visit, object, path);
    H5Oclose(object);
    return visit->file->column_names.count > MAX_COLUMN_COUNT;
}

/* astropy stores a table's YAML header beside it, one line in each row. */
static bool read_astropy_units(struct table_file *file, const struct hdf5_layout *layout,
                               const struct hdf5_dataset *dataset, struct error *error)
{
    const char *suffix = strstr(dataset->path, ASTROPY_METADATA_SUFFIX);
    const size_t line_size = dataset->raw.row_size;
    if (!suffix || !dataset->is_raw || line_size == 0 ||
        (size_t)dataset->row_count > MAX_METADATA_BYTES / line_size)
        return true;
    AUTO_FREE char *lines = NEW_ZEROED(char, dataset->row_count * line_size);
    AUTO_FREE char *yaml = NEW_ZEROED(char, dataset->row_count * (line_size + 1) + 1);
    const hid_t handle = H5Dopen2(layout->group, dataset->path, H5P_DEFAULT);
    h5_read_rows(handle, H5I_INVALID_HID, (struct range){0, dataset->row_count}, lines,
                 &(struct error){});
    H5Dclose(handle);
    char *cursor = yaml;
    for (const char *line = lines; line < lines + dataset->row_count * line_size;
         line += line_size) {
        cursor = mempcpy(cursor, line, strnlen(line, line_size));
        *cursor++ = '\n';
    }
    AUTO_FREE char *prefix = string_format("%.*s/", (int)(suffix - dataset->path), dataset->path);
    return astropy_metadata_set_units(file, yaml, prefix, error);
}

/* pandas stores blocks of unnamed columns, and names its index `index`. */
static bool is_pandas_dataset(const struct hdf5_layout *layout, const struct hdf5_dataset *dataset)
{
    const char *slash = strrchr(dataset->path, '/');
    AUTO_FREE char *group =
        string_format("./%.*s", slash ? (int)(slash - dataset->path) : 0, dataset->path);
    return H5Aexists_by_name(layout->group, group, "pandas_type", H5P_DEFAULT) > 0;
}

static bool set_pandas_error(const struct table_file *file, struct error *error)
{
    return table_file_set_format_error(file, "in the private HDF5 layout of pandas",
                                       "python -c \"import sys, pandas; "
                                       "pandas.read_hdf(sys.argv[1]).to_parquet('table.parquet')\"",
                                       error);
}

/* Takes the maximum, so that an unrelated dataset with an expected name cannot hide rows. */
static bool set_row_count(struct table_file *file, const struct table_reader_options *options,
                          const struct hdf5_layout *layout, struct error *error)
{
    bool has_columns = false;
    for (size_t i = 0, index; i < options->expected_name_count; i++) {
        if (!table_file_match_column(file, options->expected_names[i], &index))
            continue;
        const struct hdf5_column *column = &layout->columns[index];
        const struct hdf5_dataset *dataset = &layout->datasets[column->dataset_index];
        if (dataset->row_count < 0)
            return error_set(error, "%s: the column '%s' %s", file->path, dataset->path,
                             file->columns[index].defect);
        if (column->member_index >= 0 && is_pandas_dataset(layout, dataset))
            return set_pandas_error(file, error);
        file->row_count = MAX(file->row_count, dataset->row_count);
        has_columns = true;
    }
    if (has_columns || options->allow_empty)
        return true;
    for (size_t i = 0; i < layout->dataset_count; i++)
        if (is_pandas_dataset(layout, &layout->datasets[i]))
            return set_pandas_error(file, error);
    return table_file_set_missing_columns_error(file, options, error);
}

bool hdf5_layout_read(struct table_file *file, const struct table_reader_options *options,
                      struct hdf5_layout *layout, struct error *error)
{
    layout->file = h5_open_file(file->path, error);
    if (layout->file < 0)
        return false;
    layout->group = H5Gopen2(layout->file, options->group ? options->group : "/", H5P_DEFAULT);
    struct dataset_visit visit = {file, layout, options};
    if (layout->group >= 0 &&
        H5Lvisit(layout->group, H5_INDEX_NAME, H5_ITER_INC, visit_link, &visit))
        return error_set(error,
                         "%s: is corrupt, was written by a newer HDF5 than galmap's %d.%d, or has "
                         "more than the limit of %d datasets",
                         file->path, H5_VERS_MAJOR, H5_VERS_MINOR, MAX_COLUMN_COUNT);
    for (size_t i = 0; i < layout->dataset_count; i++)
        if (!read_astropy_units(file, layout, &layout->datasets[i], error))
            return false;
    return set_row_count(file, options, layout, error);
}

void hdf5_layout_free(struct hdf5_layout *layout)
{
    file_versions_free(&layout->linked_files);
    for (size_t i = 0; i < layout->dataset_count; i++) {
        if (layout->datasets[i].raw.handle > 0)
            H5Dclose(layout->datasets[i].raw.handle);
        free(layout->datasets[i].path);
    }
    if (layout->file >= 0) {
        H5Gclose(layout->group);
        H5Fclose(layout->file);
    }
    free(layout->datasets);
    free(layout->columns);
}
