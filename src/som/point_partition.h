/* One rank's training points, binned along the first principal component, because the
 * nearest-neuron search is faster on a compact set of points. All functions are local. */
#pragma once

#include "colour_components.h"

struct point_partition {
    size_t bin_count;
    size_t *bin_offsets;   /* [bin_count + 1], into the arrays below */
    size_t *sample_counts; /* [bin]: the current sample is this many leading points of each bin */
    int dimension_count;
    size_t stride;
    float *values;   /* [dimension][stride] */
    int32_t *points; /* global point indices, ascending within a bin */
    int32_t *models; /* som_get_point_model of each */
};

/* Every rank must pass the same `bin_count`, its number of bins. The sample is initially all
 * points. */
struct point_partition point_partition_new(const struct context *context,
                                           const struct colour_components *components,
                                           size_t bin_count);

static inline size_t point_partition_count_points(const struct point_partition *partition)
{
    return partition->bin_offsets[partition->bin_count];
}

/* Sets the sample to the points with a global index below `sample_size`. */
void point_partition_set_sample(struct point_partition *partition, size_t sample_size);

void point_partition_free(struct point_partition *partition);
