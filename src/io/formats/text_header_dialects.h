/* Text headers of several lines. Each function reads whole lines in [begin, end), from the start of
 * the file. If they have its header, it adds the columns, sets *row to the first row or `end`, and
 * returns true. */
#pragma once

#include "table_file.h"
#include "text_line.h"

/* Lines of names, types, units and null values between bars, over fixed-width rows. */
bool text_header_read_ipac(struct table_file *file, const char *begin, const char *end,
                           struct text_layout *layout, const char **row);

/* A comment "# NUMBER NAME description [unit]" for each column, the last of which ends at
 * *header_end. A gap in the numbers is a vector, whose elements become NAME[0], NAME[1], ...
 * It may add columns even if it returns false. */
bool text_header_read_sextractor(struct table_file *file, const char *begin, const char *end,
                                 const char **header_end, const char **row);

bool text_header_check_column_count(const struct table_file *file, size_t column_count,
                                    struct error *error);
