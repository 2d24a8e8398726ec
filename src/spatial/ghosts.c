#include "galmap/spatial/ghosts.h"

#include <math.h>

#include "galmap/core/counting_sort.h"
#include "galmap/core/memory.h"
#include "galmap/parallel/comm.h"

struct ghost_array {
    size_t count, capacity;
    struct ghost *ghosts;
};

/* One thread's ghosts, each array in the order of their points. */
struct send_buffer {
    struct ghost_array local, remote;
    int *ranks; /* the destination of each remote ghost */
};

struct ghost_search {
    const struct domain *domain;
    const struct domain_points *points;
    double search_radius;
    float min_weight;
    double inverse_cell_size;
    const float *origins; /* [cell coordinate], along any axis */
};

static void get_cell_coordinates(const struct domain *domain, int64_t cell, int coordinates[3])
{
    for (int axis = 2; axis >= 0; axis--, cell /= domain->cells_per_side)
        coordinates[axis] = (int)(cell % domain->cells_per_side);
}

static float get_axis_origin(const struct domain *domain, int coordinate, double search_radius)
{
    const double upper_face = (coordinate + 1) * domain->box_size / domain->cells_per_side;
    return upper_face + search_radius >= domain->box_size ? (float)domain->box_size : 0;
}

void ghost_get_cell_origin(const struct domain *domain, int64_t cell, double search_radius,
                           float origin[3])
{
    int coordinates[3];
    get_cell_coordinates(domain, cell, coordinates);
    for (int axis = 0; axis < 3; axis++)
        origin[axis] = get_axis_origin(domain, coordinates[axis], search_radius);
}

/* Appends `ghost`, of a point in `source_cell`, for each rank that has points in `cell`. This rank
 * needs no ghost in `source_cell`, where it has the point itself. */
static inline void append_ghost(struct send_buffer *buffer, const struct domain *domain,
                                const struct ghost *ghost, int64_t source_cell, int64_t cell)
{
    const int64_t end = domain->cell_offsets[cell + 1];
    for (int64_t point = domain->cell_offsets[cell]; point < end;) {
        const int rank = range_find_owner(domain->rank_offsets, domain->rank_count, point);
        point = domain->rank_offsets[rank + 1];
        if (rank == domain->rank && cell == source_cell)
            continue;
        const bool is_remote = rank != domain->rank;
        struct ghost_array *array = is_remote ? &buffer->remote : &buffer->local;
        if (array->count == array->capacity) {
            array->capacity = 2 * array->capacity + 1024;
            RESIZE(array->ghosts, array->capacity);
            if (is_remote)
                RESIZE(buffer->ranks, array->capacity);
        }
        if (is_remote)
            buffer->ranks[array->count] = rank;
        const bool follows = cell == source_cell ? domain->rank > rank : source_cell > cell;
        array->ghosts[array->count] = *ghost;
        array->ghosts[array->count++].list_index = (uint32_t)(2 * cell + follows);
    }
}

static double get_padded_radius(const struct ghost_search *search, size_t point)
{
    const float *radii = search->points->ghost_radius;
    return ghost_pad_radius(search->domain, radii ? radii[point] : search->search_radius);
}

/* A point as one of the cells along an axis sees it. */
struct axis_image {
    int coordinate;
    float position;
};

/* `unwrapped` is a cell coordinate plus cells_per_side, so that it is not negative. */
static inline struct axis_image get_axis_image(const struct ghost_search *search, double position,
                                               int unwrapped)
{
    const int side = search->domain->cells_per_side;
    const int image = (unwrapped >= 2 * side) - (unwrapped < side);
    const int coordinate = unwrapped - (image + 1) * side;
    const double shift = image * search->domain->box_size + search->origins[coordinate];
    return (struct axis_image){coordinate, (float)(position - shift)};
}

/* Appends the ghosts of `point` for every cell within the search radius, periodically. */
static void append_point_ghosts(struct send_buffer *buffer, const struct ghost_search *search,
                                size_t point, int64_t source_cell)
{
    const struct domain_points *points = search->points;
    const int side = search->domain->cells_per_side;
    const double radius = get_padded_radius(search, point);
    double position[3];
    int first[3], last[3];
    for (int axis = 0; axis < 3; axis++) {
        position[axis] = points->position[axis][point];
        first[axis] = (int)((position[axis] - radius) * search->inverse_cell_size + side);
        last[axis] = (int)((position[axis] + radius) * search->inverse_cell_size + side);
    }
    const int64_t id = points->id ? points->id[point] : 0;
    for (int i = first[0]; i <= last[0]; i++) {
        const struct axis_image x = get_axis_image(search, position[0], i);
        for (int j = first[1]; j <= last[1]; j++) {
            const struct axis_image y = get_axis_image(search, position[1], j);
            for (int k = first[2]; k <= last[2]; k++) {
                const struct axis_image z = get_axis_image(search, position[2], k);
                const struct ghost ghost = {
                    {x.position, y.position, z.position}, points->weight[point], .id = id};
                append_ghost(buffer, search->domain, &ghost, source_cell,
                             ((int64_t)x.coordinate * side + y.coordinate) * side + z.coordinate);
            }
        }
    }
}

/* Appends the ghosts of the local points near the faces of `cell`, or of all its local points if
 * other ranks have part of the cell. */
static void append_cell_ghosts(struct send_buffer *buffer, const struct ghost_search *search,
                               int64_t cell)
{
    const struct domain *domain = search->domain;
    const struct range points = domain_get_local_points(domain, cell);
    const bool is_split =
        points.count < domain->cell_offsets[cell + 1] - domain->cell_offsets[cell];
    const double cell_size = domain->box_size / domain->cells_per_side;
    const double half_side = is_split ? 0 : cell_size / 2;
    int coordinates[3];
    get_cell_coordinates(domain, cell, coordinates);
    float centre[3];
    for (int axis = 0; axis < 3; axis++)
        centre[axis] = (float)((coordinates[axis] + 0.5) * cell_size);

    const float *const *position = search->points->position;
    /* The test is unpredictable, so a block's points are first listed without branching. */
    constexpr int BLOCK_SIZE = 1024;
    static const float zeros[BLOCK_SIZE] = {};
    const float *point_radii = search->points->ghost_radius, min_weight = search->min_weight;
    const float max_interior_offset =
        (float)(half_side - ghost_pad_radius(domain, point_radii ? 0 : search->search_radius));
    for (int64_t first = points.first, end = first + points.count; first < end;
         first += BLOCK_SIZE) {
        const int block_count = (int)MIN(BLOCK_SIZE, end - first);
        const float *x = position[0] + first, *y = position[1] + first, *z = position[2] + first;
        const float *weights = search->points->weight + first;
        const float *radii = point_radii ? point_radii + first : zeros;
        int32_t is_near[BLOCK_SIZE], selected[BLOCK_SIZE];
#pragma omp simd
        for (int i = 0; i < block_count; i++) {
            const float min_offset = max_interior_offset - radii[i];
            is_near[i] =
                ((fabsf(x[i] - centre[0]) >= min_offset) | (fabsf(y[i] - centre[1]) >= min_offset) |
                 (fabsf(z[i] - centre[2]) >= min_offset)) &
                (weights[i] >= min_weight);
        }
        size_t count = 0;
        for (int i = 0; i < block_count; i++) {
            selected[count] = i;
            count += (size_t)is_near[i];
        }
        for (size_t i = 0; i < count; i++)
            /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): `count` entries are set. */
            append_point_ghosts(buffer, search, (size_t)(first + selected[i]), cell);
    }
}

/* Returns the remote ghosts of all buffers, stably sorted by rank, and frees their arrays.
 * `send_counts` has a capacity of rank_count + 1 values. */
static struct ghost *sort_by_rank(struct send_buffer *buffers, int buffer_count, int rank_count,
                                  size_t *send_counts)
{
    AUTO_FREE size_t *cursors = NEW_ZEROED(size_t, (size_t)buffer_count * rank_count);
#pragma omp parallel for num_threads(buffer_count)
    for (int b = 0; b < buffer_count; b++)
        for (size_t i = 0; i < buffers[b].remote.count; i++)
            cursors[(size_t)b * rank_count + buffers[b].ranks[i]]++;
    compute_bucket_offsets(cursors, buffer_count, rank_count, send_counts);
    struct ghost *sorted = NEW(struct ghost, send_counts[rank_count]);
    convert_offsets_to_counts(send_counts, rank_count);
#pragma omp parallel for num_threads(buffer_count)
    for (int b = 0; b < buffer_count; b++) {
        for (size_t i = 0; i < buffers[b].remote.count; i++)
            sorted[cursors[(size_t)b * rank_count + buffers[b].ranks[i]]++] =
                buffers[b].remote.ghosts[i];
        free(buffers[b].remote.ghosts);
        free(buffers[b].ranks);
    }
    return sorted;
}

/* Fills the lists by a stable counting sort of the concatenated `segments`, and frees those that
 * have a capacity. */
static void sort_by_list(struct ghost_lists *lists, const struct ghost_array *segments,
                         int segment_count, int thread_count)
{
    const size_t list_count = 2 * lists->local_cells.count;
    const size_t first_list = 2 * lists->local_cells.first;
    AUTO_FREE size_t *cursors = NEW_ZEROED(size_t, segment_count * list_count);
#pragma omp parallel for schedule(static, 1) num_threads(thread_count)
    for (int s = 0; s < segment_count; s++) {
        const struct ghost_array segment = segments[s];
        size_t *counts = cursors + s * list_count;
        for (size_t i = 0; i < segment.count; i++)
            counts[segment.ghosts[i].list_index - first_list]++;
    }
    lists->list_offsets = NEW(size_t, list_count + 1);
    compute_bucket_offsets(cursors, segment_count, list_count, lists->list_offsets);
    struct ghost *sorted = lists->ghosts = NEW(struct ghost, lists->list_offsets[list_count]);
#pragma omp parallel for schedule(static, 1) num_threads(thread_count)
    for (int s = 0; s < segment_count; s++) {
        const struct ghost_array segment = segments[s];
        size_t *segment_cursors = cursors + s * list_count;
        for (size_t i = 0; i < segment.count; i++)
            sorted[segment_cursors[segment.ghosts[i].list_index - first_list]++] =
                segment.ghosts[i];
        if (segment.capacity)
            free(segment.ghosts);
    }
}

static void split_ghosts(struct ghost *ghosts, size_t count, int part_count,
                         struct ghost_array *parts)
{
    for (int part = 0; part < part_count; part++) {
        const struct range range = range_get_part((int64_t)count, part, part_count);
        parts[part] = (struct ghost_array){.count = range.count, .ghosts = ghosts + range.first};
    }
}

struct ghost_lists ghost_lists_exchange(const struct context *context, const struct domain *domain,
                                        const struct domain_points *points, double search_radius,
                                        float min_weight)
{
    AUTO_FREE float *origins = NEW(float, domain->cells_per_side);
    for (int coordinate = 0; coordinate < domain->cells_per_side; coordinate++)
        origins[coordinate] = get_axis_origin(domain, coordinate, search_radius);
    const struct ghost_search search = {
        domain, points, search_radius, min_weight, domain->cells_per_side / domain->box_size,
        origins};
    const struct range cells = domain_get_local_cells(domain);
    const int part_count = context->thread_count;
    AUTO_FREE struct send_buffer *buffers = NEW(struct send_buffer, part_count);
#pragma omp parallel for num_threads(context->thread_count)
    for (int part = 0; part < part_count; part++) {
        const struct range part_cells = range_get_part(cells.count, part, part_count);
        struct send_buffer buffer = {};
        for (int64_t i = part_cells.first; i < part_cells.first + part_cells.count; i++)
            append_cell_ghosts(&buffer, &search, cells.first + i);
        buffers[part] = buffer;
    }

    AUTO_FREE size_t *send_counts = NEW(size_t, domain->rank_count + 1);
    AUTO_FREE size_t *receive_counts = NEW(size_t, domain->rank_count);
    struct ghost *sent = sort_by_rank(buffers, part_count, domain->rank_count, send_counts);
    struct ghost_lists lists = {.search_radius = search_radius,
                                .min_bin_size = search_radius,
                                .min_weight = min_weight,
                                .local_cells = cells};
    AUTO_FREE struct ghost *received = comm_alltoallv(
        context->comm, sent, send_counts, sizeof *sent, &lists.imported_count, receive_counts);
    free(sent);

    /* The global order is that of the ranks: the lower ones, this one, and the higher ones. */
    size_t lower_count = 0;
    for (int rank = 0; rank < domain->rank; rank++)
        lower_count += receive_counts[rank];
    AUTO_FREE struct ghost_array *segments = NEW(struct ghost_array, 3 * (size_t)part_count);
    split_ghosts(received, lower_count, part_count, segments);
    for (int part = 0; part < part_count; part++)
        segments[part_count + part] = buffers[part].local;
    split_ghosts(received + lower_count, lists.imported_count - lower_count, part_count,
                 segments + 2 * (size_t)part_count);
    sort_by_list(&lists, segments, 3 * part_count, context->thread_count);
    return lists;
}

void ghost_lists_free(struct ghost_lists *lists)
{
    free(lists->ghosts);
    free(lists->list_offsets);
    *lists = (struct ghost_lists){};
}
