/* Detects the header line and the delimiter of a text table. */
#pragma once

#include "table_file.h"
#include "text_line.h"

/* Searches the whole lines in `text`, which is the start of the file. Sets `layout` and the file's
 * columns, which must be zeroed. */
bool text_header_detect_layout(struct table_file *file, const char *text, size_t size,
                               const struct table_reader_options *options,
                               struct text_layout *layout, struct error *error);
