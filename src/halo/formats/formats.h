/* The catalogue formats. Each open function is collective: it opens source->reader, fills in the
 * metadata that the files have, and registers the transforms of the standard columns. */
#pragma once

#include "../source_internal.h"

bool format_open_subfind(struct halo_source *source, struct error *error);
bool format_open_table(struct halo_source *source, struct error *error);
bool format_open_galmap(struct halo_source *source, struct error *error);

/* Local. The definition of the main mass in a table of the Rockstar family, such as "vir" or
 * "200c". The result is borrowed from `reader`, or a constant. */
const char *format_find_mass_definition(const struct table_reader *reader, const char *prefix);

/* Also for Consistent Trees and CosmoSim. */
bool format_open_rockstar(struct halo_source *source, struct error *error);

/* Collective. Opens `paths`, which are of the Rockstar family or have the column
 * `extra_expected_name` (which may be nullptr). Fills the unknown fields of source->info from their
 * headers, and sets *prefix to CosmoSim's column prefix. Returns nullptr on failure. */
struct table_reader *format_open_rockstar_files(struct halo_source *source,
                                                const struct string_list *paths,
                                                const char *extra_expected_name,
                                                const char **prefix, struct error *error);
