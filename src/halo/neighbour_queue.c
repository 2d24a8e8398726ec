/* A batch's block has the arrays and the struct of each search, then the groups, then the results.
 */
#include "neighbour_queue.h"

#include <string.h>

#include "galmap/core/memory.h"
#include "galmap/device/stream.h"
#include "galmap/kernels/spatial/neighbours_gpu.h"

#define TASK_NAME "summing over neighbours"

constexpr size_t MIN_BLOCK_SIZE = 4 << 20; /* bytes; about 60,000 halos */
constexpr size_t ALIGNMENT = 16;

struct queued_search {
    struct neighbour_search search; /* with pointers into the pinned block */
    const struct neighbour_search *device_search;
};

struct neighbour_queue {
    const struct context *context;
    const struct neighbour_sums *sums;
    struct device_stream *stream;
    size_t used_size;     /* by the searches */
    size_t reserved_size; /* that, and their groups and results */
    size_t search_count, search_capacity;
    struct queued_search *searches;
};

struct neighbour_queue *neighbour_queue_new(const struct context *context,
                                            const struct neighbour_sums *sums)
{
    struct neighbour_queue *queue = NEW(struct neighbour_queue, 1);
    *queue = (struct neighbour_queue){context, sums};
    return queue;
}

void neighbour_queue_free(struct neighbour_queue *queue)
{
    if (!queue)
        return;
    device_stream_free(queue->stream);
    free(queue->searches);
    free(queue);
}

static size_t align_size(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static size_t get_offset_count(const struct bin_grid *grid)
{
    return (size_t)grid->bin_counts[0] * grid->bin_counts[1] * grid->bin_counts[2] + 1;
}

static size_t get_required_size(const struct neighbour_search *search)
{
    constexpr size_t ARRAYS_PER_POINT = 5;
    const size_t query_count = search->queries.points.count;
    return ARRAYS_PER_POINT * (align_size(query_count * sizeof(float)) +
                               align_size(search->neighbours.points.count * sizeof(float))) +
           align_size(get_offset_count(&search->grid) * sizeof(int32_t)) +
           align_size(sizeof *search) +
           (query_count / GPU_NEIGHBOUR_GROUP_SIZE + 1) * sizeof(struct gpu_neighbour_group) +
           query_count * sizeof(struct gpu_neighbour_result);
}

/* Returns the address of the copy in the pinned block. */
static void *append_bytes(struct neighbour_queue *queue, const void *source, size_t size)
{
    void *copy = memcpy(queue->stream->pinned_block + queue->used_size, source, size);
    queue->used_size += align_size(size);
    return copy;
}

static void *get_device_address(const struct neighbour_queue *queue, const void *pinned)
{
    return queue->stream->device_block + ((const char *)pinned - queue->stream->pinned_block);
}

/* Points `points` at a copy of its arrays, and returns the same in device memory. */
static struct labelled_points append_points(struct neighbour_queue *queue,
                                            struct labelled_points *points)
{
    const size_t size = points->count * sizeof(float);
    struct labelled_points device_points = {points->count};
    for (int axis = 0; axis < 3; axis++) {
        points->position[axis] = append_bytes(queue, points->position[axis], size);
        device_points.position[axis] = get_device_address(queue, points->position[axis]);
    }
    points->weight = append_bytes(queue, points->weight, size);
    points->label = append_bytes(queue, points->label, size);
    device_points.weight = get_device_address(queue, points->weight);
    device_points.label = get_device_address(queue, points->label);
    return device_points;
}

static size_t get_block_size(const struct neighbour_queue *queue)
{
    return queue->stream ? queue->stream->sizes.device : 0;
}

/* Reserves `size` more bytes. */
static bool reserve_bytes(struct neighbour_queue *queue, size_t size, struct error *error)
{
    if (queue->reserved_size + size > get_block_size(queue) && !neighbour_queue_flush(queue, error))
        return false;
    if (size > get_block_size(queue)) {
        const size_t block_size = MAX(size + size / 2, MIN_BLOCK_SIZE);
        device_stream_free(queue->stream);
        queue->stream = device_stream_new(
            queue->context->device,
            (struct device_stream_sizes){block_size + MEMORY_PADDING, block_size}, error);
    }
    queue->reserved_size += size;
    return queue->stream;
}

bool neighbour_queue_add_search(struct neighbour_queue *queue,
                                const struct neighbour_search *search, struct error *error)
{
    if (search->queries.points.count == 0)
        return true;
    if (!reserve_bytes(queue, get_required_size(search), error))
        return false;
    struct neighbour_search host = *search, device = *search;
    host.queries.bin_offsets = device.queries.bin_offsets = nullptr;
    device.queries.points = append_points(queue, &host.queries.points);
    device.neighbours.points = append_points(queue, &host.neighbours.points);
    host.neighbours.bin_offsets = append_bytes(queue, search->neighbours.bin_offsets,
                                               get_offset_count(&search->grid) * sizeof(int32_t));
    device.neighbours.bin_offsets = get_device_address(queue, host.neighbours.bin_offsets);
    if (queue->search_count == queue->search_capacity)
        RESIZE(queue->searches, queue->search_capacity = 2 * queue->search_capacity + 16);
    queue->searches[queue->search_count++] = (struct queued_search){
        host, get_device_address(queue, append_bytes(queue, &device, sizeof device))};
    return true;
}

struct neighbour_launch {
    const struct neighbour_queue *queue;
    const struct gpu_neighbour_group *groups; /* in the pinned block, as are the results */
    size_t group_count;
    const struct gpu_neighbour_result *results;
    int32_t result_count;
};

static struct neighbour_launch append_groups(struct neighbour_queue *queue)
{
    char *block = queue->stream->pinned_block;
    struct neighbour_launch launch = {queue, (const void *)(block + queue->used_size)};
    static_assert(sizeof *launch.groups % ALIGNMENT == 0);
    for (size_t i = 0; i < queue->search_count; i++) {
        const int32_t query_count = (int32_t)queue->searches[i].search.queries.points.count;
        for (int32_t first = 0; first < query_count; first += GPU_NEIGHBOUR_GROUP_SIZE) {
            const struct gpu_neighbour_group group = {queue->searches[i].device_search, first,
                                                      launch.result_count + first};
            append_bytes(queue, &group, sizeof group);
            launch.group_count++;
        }
        launch.result_count += query_count;
    }
    launch.results = (const void *)(block + queue->used_size);
    return launch;
}

static int launch_groups(const void *argument)
{
    const struct neighbour_launch *launch = argument;
    const struct neighbour_queue *queue = launch->queue;
    return gpu_launch_neighbour_sums(get_device_address(queue, launch->groups), launch->group_count,
                                     neighbour_needs_only_density(queue->sums),
                                     get_device_address(queue, launch->results),
                                     queue->stream->handle);
}

static bool compare_sum(const char *name, const float *expected, int32_t label, float actual,
                        struct error *error)
{
    return !expected || expected[label] == actual ||
           error_set_system(error, "local halo %d, %s: GPU %.9g, CPU %.9g", label, name, actual,
                            expected[label]);
}

/* Computes a sample of the first search on the CPU, into the columns that the results replace. */
static bool verify_results(const struct neighbour_queue *queue,
                           const struct gpu_neighbour_result *results, struct error *error)
{
    struct neighbour_search search = queue->searches[0].search;
    const struct range sample = device_select_sample(
        queue->context->device, (struct range){0, (int64_t)search.queries.points.count});
    /* The sums do not depend on the bins of the queries, so the sample is put in the first. */
    const size_t offset_count = get_offset_count(&search.grid);
    AUTO_FREE int32_t *offsets = search.queries.bin_offsets = NEW(int32_t, offset_count);
    for (size_t i = 0; i < offset_count; i++)
        offsets[i] = (int32_t)(sample.first + (i ? sample.count : 0));
    const struct neighbour_sums *sums = queue->sums;
    KERNEL_CALL(queue->context->isa, neighbour_compute_sums)(&search, sums);
    struct error mismatch = {};
    for (int64_t i = sample.first; i < sample.first + sample.count; i++) {
        const int32_t label = search.queries.points.label[i];
        if (!compare_sum("density", sums->density, label, results[i].density, &mismatch) ||
            !compare_sum("count", sums->count, label, results[i].count, &mismatch) ||
            !compare_sum("potential", sums->potential, label, results[i].potential, &mismatch) ||
            !compare_sum("max_potential", sums->max_potential, label, results[i].max_potential,
                         &mismatch))
            return device_set_verification_error(queue->context->device, TASK_NAME, &mismatch,
                                                 error);
    }
    return true;
}

static void store_results(const struct neighbour_queue *queue,
                          const struct gpu_neighbour_result *result)
{
    const struct neighbour_sums sums = *queue->sums;
    for (size_t s = 0; s < queue->search_count; s++) {
        const struct labelled_points *queries = &queue->searches[s].search.queries.points;
        for (size_t i = 0; i < queries->count; i++, result++) {
            const int32_t label = queries->label[i];
            if (sums.density)
                sums.density[label] = result->density;
            if (sums.count)
                sums.count[label] = result->count;
            if (sums.potential)
                sums.potential[label] = result->potential;
            if (sums.max_potential)
                sums.max_potential[label] = result->max_potential;
        }
    }
}

bool neighbour_queue_flush(struct neighbour_queue *queue, struct error *error)
{
    if (queue->search_count == 0)
        return true;
    const struct neighbour_launch launch = append_groups(queue);
    const struct device_batch batch = {
        .task_name = TASK_NAME,
        .row_count = launch.result_count,
        .input_end = queue->used_size,
        .output_end = queue->used_size + launch.result_count * sizeof *launch.results,
        .launch = launch_groups,
        .argument = &launch,
    };
    const bool is_verified = device_stream_run_batch(queue->stream, &batch, error) &&
                             verify_results(queue, launch.results, error);
    if (is_verified)
        store_results(queue, launch.results);
    queue->search_count = queue->used_size = queue->reserved_size = 0;
    return is_verified;
}
