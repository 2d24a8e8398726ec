#include "point_partition.h"

#include <gsl/gsl_sort_float.h>

#include "galmap/core/counting_sort.h"
#include "galmap/core/memory.h"
#include "galmap/kernels/som/nearest.h"
#include "galmap/parallel/comm.h"

constexpr int EDGE_SAMPLES_PER_BIN = 256;

/* Returns each point's bin, among `bin_count` bins of about equal size; the caller frees them. */
static uint32_t *assign_bins(const struct context *context,
                             const struct colour_components *components, size_t bin_count)
{
    size_t point_count = components->model_count;
    size_t sample_size = MIN(point_count, bin_count * EDGE_SAMPLES_PER_BIN);
    AUTO_FREE float *sample = NEW(float, sample_size);
    for (size_t point = 0; point < sample_size; point++)
        sample[point] = components->values[som_get_point_model(point, point_count)];
    gsl_sort_float(sample, 1, sample_size);
    AUTO_FREE float *lower_edges = NEW(float, bin_count);
    for (size_t bin = 0; bin < bin_count; bin++)
        lower_edges[bin] = sample[bin * sample_size / bin_count];

    uint32_t *bins = NEW(uint32_t, point_count);
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t point = 0; point < point_count; point++) {
        float value = components->values[som_get_point_model(point, point_count)];
        size_t low = 0;
        for (size_t length = bin_count; length > 1; length -= length / 2)
            low += (lower_edges[low + length / 2] <= value) * (length / 2);
        bins[point] = (uint32_t)low;
    }
    return bins;
}

/* Bins differ in search cost, so they are assigned to the ranks round-robin. */
struct point_partition point_partition_new(const struct context *context,
                                           const struct colour_components *components,
                                           size_t bin_count)
{
    uint32_t rank_count = comm_get_size(context->comm), rank = comm_get_rank(context->comm);
    uint32_t *global_bins = assign_bins(context, components, bin_count * rank_count);
    struct point_partition partition = {
        .bin_count = bin_count,
        .bin_offsets = NEW_ZEROED(size_t, bin_count + 1),
        .sample_counts = NEW_ZEROED(size_t, bin_count),
        .dimension_count = components->dimension_count,
    };
    const int part_count = context->thread_count;
    AUTO_FREE size_t *cursors = NEW_ZEROED(size_t, part_count * bin_count);
#pragma omp parallel for num_threads(part_count)
    for (int part = 0; part < part_count; part++) {
        struct range range = range_get_part((int64_t)components->model_count, part, part_count);
        for (int64_t point = range.first; point < range.first + range.count; point++)
            cursors[part * bin_count + global_bins[point] / rank_count] +=
                global_bins[point] % rank_count == rank;
    }
    compute_bucket_offsets(cursors, part_count, bin_count, partition.bin_offsets);
    for (size_t bin = 0; bin < bin_count; bin++)
        partition.sample_counts[bin] = partition.bin_offsets[bin + 1] - partition.bin_offsets[bin];
    size_t local_count = partition.bin_offsets[bin_count];
    partition.stride = nearest_get_stride(local_count);
    partition.points = NEW(int32_t, partition.stride);
#pragma omp parallel for num_threads(part_count)
    for (int part = 0; part < part_count; part++) {
        struct range range = range_get_part((int64_t)components->model_count, part, part_count);
        for (int64_t point = range.first; point < range.first + range.count; point++)
            if (global_bins[point] % rank_count == rank)
                partition.points[cursors[part * bin_count + global_bins[point] / rank_count]++] =
                    (int32_t)point;
    }
    free(global_bins);

    partition.models = NEW(int32_t, partition.stride);
    partition.values = NEW(float, partition.stride * partition.dimension_count);
#pragma omp parallel num_threads(context->thread_count)
    {
#pragma omp for
        for (size_t i = 0; i < local_count; i++)
            partition.models[i] =
                (int32_t)som_get_point_model(partition.points[i], components->model_count);
        for (int d = 0; d < partition.dimension_count; d++)
#pragma omp for nowait
            for (size_t i = 0; i < local_count; i++)
                partition.values[d * partition.stride + i] =
                    components->values[d * components->stride + partition.models[i]];
    }
    return partition;
}

void point_partition_set_sample(struct point_partition *partition, size_t sample_size)
{
    for (size_t bin = 0; bin < partition->bin_count; bin++) {
        const int32_t *points = partition->points + partition->bin_offsets[bin];
        size_t bin_size = partition->bin_offsets[bin + 1] - partition->bin_offsets[bin];
        size_t count = partition->sample_counts[bin];
        while (count > 0 && (size_t)points[count - 1] >= sample_size)
            count--;
        while (count < bin_size && (size_t)points[count] < sample_size)
            count++;
        partition->sample_counts[bin] = count;
    }
}

void point_partition_free(struct point_partition *partition)
{
    free(partition->bin_offsets);
    free(partition->sample_counts);
    free(partition->values);
    free(partition->points);
    free(partition->models);
    *partition = (struct point_partition){};
}
