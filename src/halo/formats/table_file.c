/* A generic table, whose columns have the standard names or are mapped to them by `columns`. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "../transforms.h"
#include "formats.h"
#include "galmap/io/table_reader.h"

/* Whether `columns` uses the file column `name`, which is then not a standard column. */
static bool is_mapped(const struct block_list *columns, const char *name)
{
    const struct halo_column_option *options = columns->items;
    for (size_t i = 0; i < columns->count; i++)
        if (string_list_contains(&options[i].name, name))
            return true;
    return false;
}

/* Appends `name` even if it is present, since each occurrence counts in the header detection. */
static void append_name(struct string_list *list, const char *name)
{
    RESIZE(list->items, list->count + 1);
    list->items[list->count++] = name;
}

static struct table_reader *open_reader(const struct halo_source *source, struct error *error)
{
    const struct block_list *columns = &source->options->columns;
    const struct halo_column_option *options = columns->items;
    AUTO_CLEANUP(string_list_free) struct string_list expected = {};
    for (size_t i = 0; i < columns->count; i++)
        for (size_t j = 0; j < options[i].name.count; j++)
            append_name(&expected, options[i].name.items[j]);
    for (const struct quantity *quantity = halo_quantities; quantity->name; quantity++)
        if (quantity->type == TYPE_FLOAT || strcmp(quantity->name, "id") == 0)
            append_name(&expected, quantity->name);
    append_name(&expected, "ra"); /* the only columns of a catalogue on the sky */
    append_name(&expected, "dec");
    return table_reader_open(source->context, &source->paths,
                             &(struct table_reader_options){expected.items, expected.count,
                                                            .is_scan_only = true,
                                                            .hdu = source->options->hdu},
                             error);
}

/* Whether dm_mass is mapped from a column of another name, and `dm_fraction` is not specified. */
static bool is_dm_fraction_assumed(const struct halo_options *options)
{
    const struct halo_column_option *columns = options->columns.items;
    for (size_t i = 0; i < options->columns.count; i++)
        if (strcmp(options->columns.names[i], "dm_mass") == 0 && isnan(options->dm_fraction))
            return columns[i].name.count != 1 ||
                   strcasecmp(columns[i].name.items[0], "dm_mass") != 0;
    return false;
}

bool format_open_table(struct halo_source *source, struct error *error)
{
    source->reader = open_reader(source, error);
    if (!source->reader)
        return false;
    const struct block_list *columns = &source->options->columns;
    const struct string_list *names = table_reader_get_column_names(source->reader);
    source_register_identity(source, "id", "id");
    /* If there are columns X and Z, a lower-case `z` is the redshift. */
    if (string_list_contains(names, "X") && string_list_contains(names, "Z") &&
        !is_mapped(columns, "Z"))
        source_register_identity(source, "z", "Z");
    for (const struct quantity *quantity = halo_quantities; quantity->name; quantity++)
        if (quantity->type == TYPE_FLOAT && !is_mapped(columns, quantity->name))
            source_register_identity(source, quantity->name, quantity->name);
    for (size_t i = 0; i < names->count; i++)
        if (halo_get_column_kind(names->items[i]) == HALO_COLUMN_ENVIRONMENT ||
            !strcmp(names->items[i], "host_id"))
            source_register_identity(source, names->items[i], names->items[i]);

    source->info.is_dm_fraction_assumed = is_dm_fraction_assumed(source->options);
    return true;
}
