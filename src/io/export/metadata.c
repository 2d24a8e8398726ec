#include "metadata.h"

#include <math.h>

#include "../checksum.h"
#include "galmap/core/number_text.h"
#include "galmap/core/string.h"
#include "galmap/core/version.h"

/* These describe the HDF5 file rather than its data. */
static const char *skipped_names[] = {"Code",          "Complete", "Date",
                                      "FormatVersion", "Kind",     "Fingerprint"};

/* Takes ownership of the entry's strings. */
static void add_entry(struct export_metadata *metadata, struct metadata_entry entry)
{
    RESIZE(metadata->entries, metadata->entry_count + 1);
    metadata->entries[metadata->entry_count++] = entry;
}

static bool has_entry(const struct export_metadata *metadata, const char *name)
{
    for (size_t i = 0; i < metadata->entry_count; i++)
        if (!strcmp(metadata->entries[i].name, name))
            return true;
    return false;
}

struct attribute_visitor {
    struct export_metadata *metadata;
    const char *group;
};

/* A callback of H5Aiterate. */
static herr_t collect_attribute(hid_t group, const char *name, const H5A_info_t *, void *user_data)
{
    const struct attribute_visitor *visitor = user_data;
    if (has_entry(visitor->metadata, name) ||
        string_list_contains(&(struct string_list){COUNT_OF(skipped_names), skipped_names}, name))
        return 0;
    const hid_t attribute = H5Aopen(group, name, H5P_DEFAULT), type = H5Aget_type(attribute);
    const H5T_class_t type_class = H5Tget_class(type);
    H5Tclose(type);
    H5Aclose(attribute);
    struct metadata_entry entry = {visitor->group};
    bool is_valid;
    if (type_class == H5T_STRING) {
        entry.type = TYPE_TEXT;
        entry.text = h5_read_string_attribute(group, ".", name);
        is_valid = entry.text != nullptr;
    } else if (type_class == H5T_INTEGER) {
        entry.type = TYPE_INT64;
        is_valid = h5_read_int64_attribute(group, ".", name, &entry.integer);
    } else {
        entry.type = TYPE_DOUBLE;
        is_valid =
            h5_read_double_attribute(group, ".", name, &entry.number) && isfinite(entry.number);
    }
    if (is_valid) {
        entry.name = string_format("%s", name);
        add_entry(visitor->metadata, entry);
    }
    return 0;
}

static bool read_redshift_grid(hid_t file, const char *path, const char *group,
                               struct double_array *grid, struct error *error)
{
    /* A map has both the library's grid, for its models, and the finer one of its cells. */
    const char *name = h5_has_object(file, "/RedshiftDistribution/slice_redshift")
                           ? "/RedshiftDistribution/slice_redshift"
                       : strstr(group, "Cells") ? "/Cells/slice_redshift"
                                                : "/Redshifts";
    const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    if (dataset < 0)
        return true;
    struct array_shape shape;
    bool is_valid = h5_read_shape(dataset, &shape) && shape.dimension_count == 1 &&
                    checksums_verify_dataset(dataset, 1);
    if (is_valid) {
        *grid = (struct double_array){shape.extents[0], NEW(double, shape.extents[0])};
        is_valid = h5_read_rows(dataset, H5T_NATIVE_DOUBLE, (struct range){0, (int64_t)grid->count},
                                grid->items, &(struct error){});
    }
    H5Dclose(dataset);
    return is_valid || checksums_set_mismatch_error(path, name, error);
}

bool metadata_read(hid_t file, const char *path, const char *group,
                   struct export_metadata *metadata, struct error *error)
{
    add_entry(metadata,
              (struct metadata_entry){
                  "/Header", string_format("Origin"), TYPE_TEXT,
                  .text = string_format("galmap %s (%s)", version_number, version_revision)});
    add_entry(metadata, (struct metadata_entry){"/Header", string_format("Source"), TYPE_TEXT,
                                                .text = string_format("%s", path)});
    double h;
    if (h5_read_double_attribute(file, "/Cosmology", "h", &h) && isfinite(h))
        add_entry(metadata, (struct metadata_entry){"/Cosmology", string_format("H0"), TYPE_DOUBLE,
                                                    .number = round(h * 1e12) / 1e10});
    static const char *const groups[] = {"/Header", "/Cosmology"};
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        H5Aiterate_by_name(file, groups[i], H5_INDEX_NAME, H5_ITER_INC, nullptr, collect_attribute,
                           &(struct attribute_visitor){metadata, groups[i]}, H5P_DEFAULT);
    return read_redshift_grid(file, path, group, &metadata->redshift_grid, error);
}

void metadata_free(struct export_metadata *metadata)
{
    for (size_t i = 0; i < metadata->entry_count; i++) {
        free(metadata->entries[i].name);
        if (metadata->entries[i].type == TYPE_TEXT)
            free(metadata->entries[i].text);
    }
    free(metadata->entries);
    free(metadata->redshift_grid.items);
    *metadata = (struct export_metadata){};
}

/* In FITS, the solar mass is `solMass`, and `h` is the hour. */
const char *metadata_get_fits_unit(const struct column *column)
{
    static const struct {
        const char *unit, *fits_unit;
    } translations[] = {
        {"Msun", "solMass"},
        {"Msun/yr", "solMass/yr"},
        {"Msun/Mpc", "solMass/Mpc"},
        {"Msun/Mpc^3", "solMass/Mpc3"},
        {"Mpc/h", "Mpc/littleh"},
        {"1/yr", "yr-1"},
        {"dex", ""},
    };
    const char *unit = column->quantity.unit_text ? column->quantity.unit_text : "";
    for (size_t i = 0; i < COUNT_OF(translations); i++)
        if (!strcmp(unit, translations[i].unit))
            return translations[i].fits_unit;
    return unit;
}

static void append_json_string(char **json, const char *prefix, const char *text)
{
    string_append(json, "%s\"", prefix);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < ' ' || *c == 0x7f)
            string_append(json, "\\u%04x", *c);
        else
            string_append(json, *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    string_append(json, "\"");
}

/* YAML 1.1 reads a number as a float only if it has a decimal point. */
static void append_json_number(char **json, const char *prefix, double number)
{
    char text[MAX_FORMATTED_NUMBER_LENGTH + 1];
    *format_double(text, number) = '\0';
    const int mantissa_length = (int)strcspn(text, "e");
    string_append(json, "%s%.*s%s%s", prefix, mantissa_length, text, strchr(text, '.') ? "" : ".0",
                  text + mantissa_length);
}

static void append_json_column(char **json, const struct column *column)
{
    const struct quantity *quantity = &column->quantity;
    append_json_string(json, "    {\"name\": ", quantity->name);
    append_json_string(json, ", \"datatype\": ",
                       quantity->type == TYPE_TEXT ? "string" : type_get_name(quantity->type));
    if (*metadata_get_fits_unit(column))
        append_json_string(json, ", \"unit\": ", metadata_get_fits_unit(column));
    append_json_string(json, ", \"description\": ", quantity->description);
    string_append(json, "}");
}

char *metadata_format_json(const struct export_metadata *metadata, const struct table *schema)
{
    char *json = string_format("{\n  \"datatype\": [\n");
    for (size_t i = 0; i < schema->column_count; i++) {
        string_append(&json, "%s", i ? ",\n" : "");
        append_json_column(&json, &schema->columns[i]);
    }
    string_append(&json, "\n  ],\n  \"meta\": {");
    for (size_t i = 0; i < metadata->entry_count; i++) {
        const struct metadata_entry *entry = &metadata->entries[i];
        append_json_string(&json, i ? ",\n    " : "\n    ", entry->name);
        if (entry->type == TYPE_TEXT)
            append_json_string(&json, ": ", entry->text);
        else if (entry->type == TYPE_INT64)
            string_append(&json, ": %lld", (long long)entry->integer);
        else
            append_json_number(&json, ": ", entry->number);
    }
    const struct double_array *grid = &metadata->redshift_grid;
    for (size_t i = 0; i < grid->count; i++)
        append_json_number(&json, i ? ", " : ",\n    \"redshift_grid\": [", grid->items[i]);
    string_append(&json, "%s\n  }\n}\n", grid->count ? "]" : "");
    return json;
}
