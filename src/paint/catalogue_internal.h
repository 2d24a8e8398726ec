/* The state of a paint operator, for its output. */
#pragma once

#include "galmap/paint/catalogue.h"
#include "histograms.h"
#include "painter_gpu.h"

/* Its accumulators are those of `histograms`, then one count for each combination of flags. */
struct paint_operator {
    const struct painter *painter;
    const struct table *halos;
    const struct string_list *copied_columns;
    struct histogram_set *histograms;
    int64_t first_row;               /* of `halos` in the catalogue */
    struct gpu_painter *gpu_painter; /* nullptr on the CPU */
    struct table input_schema;       /* empty on the CPU, which reads `halos` in place */
};
