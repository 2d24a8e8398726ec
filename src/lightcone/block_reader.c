#include "block_reader.h"

struct block_reader block_reader_create(const struct snapshot_series *series, enum isa isa,
                                        size_t column_count)
{
    struct block_reader reader = {series, isa, .rows.row_count = MAX_BLOCK_ROW_COUNT,
                                  .indices = NEW(int32_t, MAX_BLOCK_ROW_COUNT),
                                  .buffer = NEW(int64_t, MAX_BLOCK_ROW_COUNT)};
    for (size_t i = 0; i < column_count; i++)
        table_add_column(&reader.rows, &series->columns.columns[i].quantity);
    for (int axis = 0; axis < 3; axis++)
        reader.positions[axis] =
            table_get_floats(&reader.rows, (const char *[]){"x", "y", "z"}[axis]);
    return reader;
}

void block_reader_free(struct block_reader *reader)
{
    table_cursor_free(reader->cursor);
    table_free(&reader->rows);
    free(reader->indices);
    free(reader->buffer);
}

struct bounding_box block_get_cell_bounds(const struct snapshot *snapshot,
                                          const struct snapshot_block *block)
{
    const int side = snapshot->cells_per_side;
    const int indices[] = {block->cell / side / side, block->cell / side % side,
                           block->cell % side};
    struct bounding_box bounds;
    for (int axis = 0; axis < 3; axis++) {
        bounds.min[axis] = (indices[axis] / (double)side - POSITION_TOLERANCE) * snapshot->box_size;
        bounds.max[axis] =
            ((indices[axis] + 1) / (double)side + POSITION_TOLERANCE) * snapshot->box_size;
    }
    return bounds;
}

/* Reads all of the block's rows. A table reader delivers no narrow integers, so a TYPE_UINT32
 * column is read through reader->buffer. */
static bool read_column(struct block_reader *reader, const struct snapshot_block *block,
                        const struct quantity *quantity, void *data, struct error *error)
{
    const bool is_narrow = quantity->type == TYPE_UINT32;
    const struct column_request request = {quantity->name, is_narrow ? TYPE_INT64 : quantity->type,
                                           is_narrow ? reader->buffer : data};
    if (!table_cursor_read_rows(reader->cursor, (struct range){block->first_row, block->row_count},
                                &request, 1, error))
        return false;
    for (int32_t i = 0; is_narrow && i < block->row_count; i++) {
        const uint32_t value = (uint32_t)((const int64_t *)reader->buffer)[i];
        memcpy((uint32_t *)data + i, &value, sizeof value);
    }
    return true;
}

/* Returns false if a position is NaN. */
static bool measure_bounds(struct block_reader *reader)
{
    int nan_count = 0;
    for (int axis = 0; axis < 3; axis++) {
        const float *values = reader->positions[axis];
        float min = INFINITY, max = -INFINITY;
#pragma omp simd reduction(min : min) reduction(max : max) reduction(+ : nan_count)
        for (size_t i = 0; i < reader->rows.row_count; i++) {
            min = MIN(min, values[i]);
            max = MAX(max, values[i]);
            nan_count += isnan(values[i]) != 0;
        }
        reader->bounds.min[axis] = min;
        reader->bounds.max[axis] = max;
    }
    return nan_count == 0;
}

static bool check_positions(struct block_reader *reader, const struct snapshot_block *block,
                            struct error *error)
{
    const struct snapshot *snapshot = reader->snapshot;
    const struct bounding_box cell = block_get_cell_bounds(snapshot, block);
    bool is_valid = measure_bounds(reader);
    for (int axis = 0; axis < 3; axis++)
        is_valid &= reader->bounds.min[axis] >= cell.min[axis] &&
                    reader->bounds.max[axis] <= cell.max[axis];
    return is_valid ||
           error_set(error, "%s: a position is not in %s", snapshot->path,
                     snapshot->cells_per_side > 1
                         ? "its cell of /Cells; if you edited the rows, delete that group"
                         : "the box; x, y and z must be from 0 to /Header/BoxSize");
}

/* Stores the indices of the rows that `select` keeps, and returns their count. */
static size_t apply_selection(struct block_reader *reader)
{
    bool *is_selected = reader->buffer;
    selection_mark_rows(reader->series->selection, &reader->rows, is_selected);
    size_t count = 0;
    for (size_t row = 0; row < reader->rows.row_count; row++) {
        reader->indices[count] = (int32_t)row;
        count += is_selected[row];
    }
    return count;
}

static bool read_rows(struct block_reader *reader, const struct snapshot_block *block,
                      struct error *error)
{
    struct table *rows = &reader->rows;
    const size_t filter_column_count = reader->series->filter_column_count;
    table_resize(rows, (size_t)block->row_count);
    for (size_t i = 0; i < filter_column_count; i++)
        if (!read_column(reader, block, &rows->columns[i].quantity, rows->columns[i].data, error))
            return false;
    if (!check_positions(reader, block, error))
        return false;
    const size_t count = apply_selection(reader);
    const bool is_filtered = count < rows->row_count;
    for (size_t i = 0; i < rows->column_count && count > 0; i++) {
        const struct column *column = &rows->columns[i];
        const size_t value_size = column_get_row_size(column);
        if (i >= filter_column_count &&
            !read_column(reader, block, &column->quantity,
                         is_filtered ? reader->buffer : column->data, error))
            return false;
        if (i < filter_column_count && is_filtered)
            memcpy(reader->buffer, column->data, rows->row_count * value_size);
        if (is_filtered)
            KERNEL_CALL(reader->isa, lightcone_gather_values)(reader->buffer, value_size,
                                                              reader->indices, count, column->data);
    }
    table_resize(rows, count);
    if (is_filtered)
        measure_bounds(reader);
    return true;
}

bool block_reader_load_block(struct block_reader *reader, const struct snapshot *snapshot,
                             const struct snapshot_block *block, struct error *error)
{
    if (block == reader->block)
        return true;
    if (snapshot != reader->snapshot) {
        table_cursor_free(reader->cursor);
        reader->cursor = table_cursor_new(snapshot->reader);
        reader->snapshot = snapshot;
    }
    reader->block = read_rows(reader, block, error) ? block : nullptr;
    return reader->block != nullptr;
}

size_t block_reader_select_rows(struct block_reader *reader, const struct replica *replica,
                                const struct sky_region *region, const int32_t **indices)
{
    const size_t row_count = reader->rows.row_count;
    const enum overlap overlap =
        row_count ? replica_classify_box(replica, region, &reader->bounds) : OVERLAP_NONE;
    *indices = nullptr;
    if (overlap <= OVERLAP_FULL)
        return overlap ? row_count : 0;
    *indices = reader->indices;
    return KERNEL_CALL(reader->isa, lightcone_select_rows)(
        replica->axes, &region->limits, overlap == OVERLAP_ANGLE, reader->positions, row_count,
        reader->indices);
}
