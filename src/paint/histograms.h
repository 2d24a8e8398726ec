/* Histograms of a catalogue, and an image of a slice of its box. They are accumulated by batch, so
 * that plots need not read the rows. The bins are equal in all catalogues. All functions are local.
 */
#pragma once

#include "galmap/core/memory.h"
#include "galmap/core/table.h"
#include "galmap/halo/definitions.h"
#include "galmap/kernels/paint/histograms.h"

constexpr int MAX_HISTOGRAMS = 2 * (HALO_TARGET_COUNT + 2) + 1;

/* Bins of a column's scaled values, or of its log10 ratio to the column `divisor`. One extra bin
 * counts zeros and values out of range. */
struct histogram_axis {
    char *column, *divisor;
    float min_value, bins_per_unit;
    int32_t bin_count;
};

struct histogram {
    char *name;
    struct histogram_axis x, y; /* y is zeroed in a one-dimensional histogram */
    size_t offset;              /* of its accumulators, indexed [x bin][y bin] */
};

struct histogram_set {
    size_t count;
    struct histogram items[MAX_HISTOGRAMS];
    double box_size;
    const char *slice_column; /* the stellar masses; nullptr if there is no slice */
    size_t slice_offset;      /* of the pixels' galaxy counts, which their mass sums follow */
    size_t accumulator_count;
};

/* Includes each histogram whose columns `schema` has. If `box_size` is NaN, there is no slice. */
struct histogram_set *histogram_set_new(const struct table *schema, double box_size);
void histogram_set_free(struct histogram_set *set);
DEFINE_AUTO_RELEASE(struct histogram_set, histogram_set_free)

/* Adds the rows of `table`, which has the schema's columns, to `accumulators`. */
void histogram_set_accumulate_rows(const struct histogram_set *set, enum isa isa,
                                   const struct table *table, int64_t *accumulators);

/* Enqueues the same on a GPU, and returns a cudaError_t. The data of the columns, and
 * `accumulators`, are in device memory. */
int histogram_set_launch_rows(const struct histogram_set *set, const struct table *table,
                              int64_t *accumulators, void *stream);
