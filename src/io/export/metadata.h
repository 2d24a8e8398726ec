/* What an export records besides its rows. */
#pragma once

#include "../h5_internal.h"
#include "galmap/core/arrays.h"
#include "galmap/core/table.h"

struct metadata_entry {
    const char *group; /* In the input. */
    char *name;
    enum value_type type; /* TYPE_TEXT, TYPE_INT64 or TYPE_DOUBLE, which is finite. */
    union {
        char *text;
        int64_t integer;
        double number;
    };
};

/* The scalar attributes of /Header and /Cosmology, such as the IMF, and the redshift grid. */
struct export_metadata {
    struct metadata_entry *entries; /* With distinct names. */
    size_t entry_count;
    struct double_array redshift_grid; /* Empty if the input has none. */
};

/* `group` is the exported one. Free the metadata even if this fails. */
bool metadata_read(hid_t file, const char *path, const char *group,
                   struct export_metadata *metadata, struct error *error);

void metadata_free(struct export_metadata *metadata);

/* The columns and the metadata, in the layout of an ECSV header. The text is both JSON and YAML.
 * The caller frees it. */
char *metadata_format_json(const struct export_metadata *metadata, const struct table *schema);

/* A column's unit in the syntax of FITS, which astropy reads. Empty if there is none. */
const char *metadata_get_fits_unit(const struct column *column);
