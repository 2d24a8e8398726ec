#include "astropy_metadata.h"

#include <ctype.h>
#include <string.h>

#include "galmap/core/string.h"
#include "galmap/core/yaml_document.h"

/* The lines of the top-level `datatype` list. The rest may hold arbitrary Python objects. */
static const char *find_column_list(const char *yaml, size_t *size)
{
    const char *begin = strncmp(yaml, "datatype:", 9) ? strstr(yaml, "\ndatatype:") : yaml;
    if (!begin)
        return nullptr;
    const char *end = strchrnul(begin + 1, '\n');
    while (*end && !isalpha((unsigned char)end[1]))
        end = strchrnul(end + 1, '\n');
    *size = end - begin;
    return begin;
}

static const char *get_scalar(const struct yaml_value *mapping, const char *key)
{
    const struct yaml_entry *entry =
        mapping->kind == YAML_KIND_MAPPING ? yaml_find_entry(mapping, key) : nullptr;
    return entry && entry->value->kind == YAML_KIND_SCALAR ? entry->value->text : nullptr;
}

bool astropy_metadata_set_units(struct table_file *file, const char *yaml, const char *prefix,
                                struct error *error)
{
    size_t size;
    const char *text = find_column_list(yaml, &size);
    if (!text || !memmem(text, size, "unit:", 5))
        return true;
    AUTO_CLEANUP(memory_pool_free) struct memory_pool pool = {};
    struct error cause = {};
    const struct yaml_value *root = yaml_parse_text(&pool, text, size, "datatype", false, &cause);
    if (!root)
        return error_set(error, "%s: cannot read the units in its YAML header (%s); correct it",
                         file->path, cause.message);
    const struct yaml_value *columns = root->entry_count ? root->entries[0].value : root;
    for (size_t i = 0; i < columns->entry_count; i++) {
        const char *name = get_scalar(columns->entries[i].value, "name");
        const char *unit = get_scalar(columns->entries[i].value, "unit");
        if (!name || !unit)
            continue;
        AUTO_FREE char *full_name = string_format("%s%s", prefix, name);
        size_t column_index;
        if (table_file_match_column(file, full_name, &column_index))
            file_column_set_unit(&file->columns[column_index], unit, strchr(unit, '\0'));
    }
    return true;
}
