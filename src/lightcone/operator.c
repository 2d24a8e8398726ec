/* The source copies each batch's galaxies from the snapshots, and the operator projects them. */
#include "block_reader.h"
#include "plan.h"

/* The order of lightcone_quantities. The painted columns follow. */
enum output_column {
    OUTPUT_ID,
    OUTPUT_HALO_ID,
    OUTPUT_REPLICA,
    OUTPUT_SNAPSHOT,
    OUTPUT_RA,
    OUTPUT_DEC,
    OUTPUT_COSMOLOGICAL_REDSHIFT,
    OUTPUT_REDSHIFT,
    OUTPUT_PAINTED,
};
static_assert(OUTPUT_PAINTED == LIGHTCONE_GALAXY_COLUMN_COUNT);

struct lightcone_schemas lightcone_schemas_create(const struct snapshot_series *series)
{
    static const char *const input_names[] = {"x", "y", "z", "vx", "vy", "vz"};
    struct lightcone_schemas schemas = {};
    for (size_t i = 0; i < COUNT_OF(input_names); i++)
        table_add_column(&schemas.inputs,
                         &(struct quantity){input_names[i], i < 3 ? TYPE_DOUBLE : TYPE_FLOAT});
    for (size_t i = 0; i < OUTPUT_PAINTED; i++)
        table_add_column(&schemas.outputs, &lightcone_quantities[i]);
    for (size_t i = 0; i < series->output_columns.count; i++)
        table_add_column(
            &schemas.outputs,
            &table_find_column(&series->columns, series->output_columns.items[i])->quantity);
    for (size_t i = 0; i < schemas.outputs.column_count; i++)
        if (i < OUTPUT_RA || i >= OUTPUT_PAINTED)
            string_list_add(&schemas.source_columns, schemas.outputs.columns[i].quantity.name);
    return schemas;
}

void lightcone_schemas_free(struct lightcone_schemas *schemas)
{
    table_free(&schemas->inputs);
    table_free(&schemas->outputs);
    string_list_free(&schemas->source_columns);
}

static struct sky_vectors get_vectors(const struct batch *batch)
{
    const struct column *columns = batch->inputs.columns;
    return (struct sky_vectors){{columns[0].data, columns[1].data, columns[2].data},
                                {columns[3].data, columns[4].data, columns[5].data}};
}

static struct sky_coordinates get_coordinates(const struct batch *batch)
{
    const struct column *columns = batch->outputs->columns;
    return (struct sky_coordinates){columns[OUTPUT_RA].data, columns[OUTPUT_DEC].data,
                                    columns[OUTPUT_COSMOLOGICAL_REDSHIFT].data,
                                    columns[OUTPUT_REDSHIFT].data};
}

struct column_copy {
    const char *source; /* in the block reader */
    size_t output_index, value_size;
};

struct cursor {
    const struct lightcone *cone;
    struct block_reader reader;
    const float *velocities[3];
    size_t copy_count;
    struct column_copy *copies;
};

static void *create_cursor(const void *source)
{
    const struct lightcone *cone = source;
    const struct snapshot_series *series = cone->series;
    const struct string_list *names = &series->output_columns;
    struct cursor *cursor = NEW(struct cursor, 1);
    *cursor = (struct cursor){
        cone, block_reader_create(series, cone->isa, series->columns.column_count),
        .copy_count = 1 + names->count, .copies = NEW(struct column_copy, 1 + names->count)};
    const struct table *rows = &cursor->reader.rows;
    for (int axis = 0; axis < 3; axis++)
        cursor->velocities[axis] = table_get_floats(rows, (const char *[]){"vx", "vy", "vz"}[axis]);
    for (size_t i = 0; i < cursor->copy_count; i++) {
        const struct column *column = table_find_column(rows, i ? names->items[i - 1] : "id");
        cursor->copies[i] = (struct column_copy){
            column->data, i ? OUTPUT_PAINTED + i - 1 : OUTPUT_HALO_ID, column_get_row_size(column)};
    }
    return cursor;
}

static void free_cursor(void *opaque_cursor)
{
    struct cursor *cursor = opaque_cursor;
    block_reader_free(&cursor->reader);
    free(cursor->copies);
    free(cursor);
}

/* Consecutive rows of a batch, from one block in one replica. */
struct row_run {
    const struct replica *replica;
    int32_t shell;
    const int32_t *indices; /* in the block; nullptr if they are consecutive */
    size_t first_index;     /* if `indices` is nullptr */
    size_t first_row, row_count;
};

static void copy_rows(const struct cursor *cursor, const struct row_run *run, struct batch *batch)
{
    const struct lightcone *cone = cursor->cone;
    const struct column *outputs = batch->outputs->columns;
    const float *positions[3], *velocities[3];
    for (int axis = 0; axis < 3; axis++) {
        positions[axis] = cursor->reader.positions[axis] + run->first_index;
        velocities[axis] =
            cursor->velocities[axis] ? cursor->velocities[axis] + run->first_index : nullptr;
    }
    const struct sky_vectors vectors = get_vectors(batch);
    KERNEL_CALL(cone->isa, lightcone_transform_rows)(
        run->replica->axes, positions, cone->series->has_velocities ? velocities : nullptr,
        run->indices, run->row_count, &vectors, run->first_row);
    for (const struct column_copy *copy = cursor->copies;
         copy < cursor->copies + cursor->copy_count; copy++)
        KERNEL_CALL(cone->isa, lightcone_gather_values)(
            copy->source + run->first_index * copy->value_size, copy->value_size, run->indices,
            run->row_count,
            (char *)outputs[copy->output_index].data + run->first_row * copy->value_size);
    int64_t *replicas = outputs[OUTPUT_REPLICA].data;
    int32_t *snapshots = outputs[OUTPUT_SNAPSHOT].data;
    const int64_t replica = run->replica->index;
    const int32_t shell = run->shell;
    for (size_t row = run->first_row, end = row + run->row_count; row < end; row++) {
        replicas[row] = replica;
        snapshots[row] = shell;
    }
}

/* Copies the rows that the segment and the batch share. */
static bool read_segment(struct cursor *cursor, const struct segment *segment, struct batch *batch,
                         struct error *error)
{
    const struct lightcone *cone = cursor->cone;
    const struct shell *shell = &cone->shells[segment->shell];
    const struct snapshot *snapshot = &cone->series->snapshots[segment->shell];
    if (!block_reader_load_block(&cursor->reader, snapshot, &snapshot->blocks[segment->block],
                                 error))
        return false;
    /* These rows are relative to the batch. */
    int64_t row = segment->first_row - batch->rows.first;
    const int64_t end_row = MIN(row + segment->row_count, batch->rows.count);
    for (size_t i = segment->first_replica; i < shell->replica_count && row < end_row; i++) {
        struct row_run run = {&cone->replicas[shell->replicas[i]], segment->shell,
                              .first_row = MAX(row, 0)};
        const size_t skipped_count = run.first_row - row;
        row += (int64_t)block_reader_select_rows(&cursor->reader, run.replica, &shell->region,
                                                 &run.indices);
        if (row <= (int64_t)run.first_row)
            continue;
        run.row_count = MIN(row, end_row) - run.first_row;
        if (run.indices)
            run.indices += skipped_count;
        else
            run.first_index = skipped_count;
        copy_rows(cursor, &run, batch);
    }
    return row >= end_row ||
           error_set(error, "%s: changed while it was being read; rerun the job", snapshot->path);
}

static int compare_row_with_segment(const void *row, const void *element)
{
    const struct segment *segment = element;
    const int64_t offset = *(const int64_t *)row - segment->first_row;
    return (offset >= segment->row_count) - (offset < 0);
}

static bool read_batch(void *opaque_cursor, struct batch *batch, struct error *error)
{
    struct cursor *cursor = opaque_cursor;
    const struct lightcone *cone = cursor->cone;
    const struct range rows = batch->rows;
    int64_t *ids = batch->outputs->columns[OUTPUT_ID].data;
    for (int64_t i = 0; i < rows.count; i++)
        ids[i] = rows.first + i;
    for (const struct segment *segment = bsearch(&rows.first, cone->segments, cone->segment_count,
                                                 sizeof *segment, compare_row_with_segment);
         segment < cone->segments + cone->segment_count &&
         segment->first_row < rows.first + rows.count;
         segment++)
        if (!read_segment(cursor, segment, batch, error))
            return false;
    return true;
}

const struct batch_source lightcone_batch_source = {create_cursor, read_batch, free_cursor};

static bool process_batch(const void *model, void *, struct batch *batch, struct error *)
{
    const struct lightcone *cone = model;
    const struct sky_vectors vectors = get_vectors(batch);
    const struct sky_coordinates coordinates = get_coordinates(batch);
    KERNEL_CALL(cone->isa, lightcone_project_rows)(&cone->redshift_series, &vectors,
                                                   (size_t)batch->rows.count, &coordinates);
    return true;
}

static int launch_batch(const void *model, const struct batch *batch)
{
    const struct lightcone *cone = model;
    const struct sky_vectors vectors = get_vectors(batch);
    const struct sky_coordinates coordinates = get_coordinates(batch);
    return gpu_launch_lightcone_projection(&cone->redshift_series, &vectors,
                                           (size_t)batch->rows.count, &coordinates, batch->stream);
}

const struct batch_operator lightcone_batch_operator = {.process_batch = process_batch,
                                                        .launch_batch = launch_batch};
