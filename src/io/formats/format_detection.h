/* Opens a table file of any supported format. */
#pragma once

#include "table_file.h"

/* Local. Detects the format from the first bytes. `path` is borrowed. Returns nullptr on failure.
 */
struct table_file *table_file_open(const struct context *context, const char *path,
                                   const struct table_reader_options *options, struct error *error);
