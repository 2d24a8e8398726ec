/* Conversion between the tables of galmap.h and the internal ones. */
#pragma once

#include "galmap/core/error.h"
#include "galmap/core/table.h"
#include "galmap/galmap.h"
#include "galmap/io/memory_table.h"

/* Validates `table`, and borrows its names and data. The caller frees `view`, also on failure. */
bool api_view_table(const struct galmap_table *table, struct memory_table *view,
                    struct error *error);
void api_free_view(struct memory_table *view);

/* Takes the data of `table`'s columns. */
struct galmap_table api_export_table(struct table *table);
