#include "halo_reader.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "conversion.h"
#include "galmap/core/log.h"
#include "galmap/io/table_scan.h"
#include "galmap/parallel/comm.h"
#include "merger_tree/tree_file.h"
#include "snapshot.h"
#include "source_file.h"
#include "transforms.h"

/* A converter, with its input columns in the scan and its output column. */
struct column_binding {
    struct column_converter converter;
    struct column *output;
    size_t input_count, scan_columns[MAX_TRANSFORM_INPUTS];
    enum value_type input_type;
    size_t valid_count; /* in the last batch, before the first invalid value */
};

struct halo_reader {
    struct halo_source *source;
    struct table_scan *scan;
    struct table halos;
    size_t binding_count;
    struct column_binding *bindings;
    /* Used if source->scale_column is set. */
    struct snapshot_choice snapshot;
    size_t scale_scan_column;
    uint32_t *selected_rows; /* the rows of the last batch in the selected snapshot */
};

/* Does nothing for a column without a transform, such as a generated `id`. */
static bool bind_column(struct halo_reader *reader, struct column *column, struct error *error)
{
    const struct column_transform *transform =
        source_find_transform(reader->source, column->quantity.name);
    if (!transform)
        return true;
    struct column_binding binding = {.output = column, .input_type = column->quantity.type};
    if (!converter_init(&binding.converter, reader->source, transform, error))
        return false;
    if (binding.input_type == TYPE_FLOAT && binding.converter.has_double_inputs)
        binding.input_type = TYPE_DOUBLE;
    if (binding.input_type == TYPE_UINT32 || transform->kind == TRANSFORM_EQUALS_PREVIOUS)
        binding.input_type = TYPE_INT64;
    for (int i = 0; i < MAX_TRANSFORM_INPUTS && transform->inputs[i].name; i++)
        binding.scan_columns[binding.input_count++] = table_scan_add_column(
            reader->scan, source_make_request(transform->inputs[i], binding.input_type));
    reader->bindings[reader->binding_count++] = binding;
    return true;
}

/* Collective. TRANSFORM_EQUALS_PREVIOUS needs the row before this rank's first. Only Subfind uses
 * it, and HDF5 extents are in rows, so `first_row` is a row index. */
static bool read_previous_inputs(struct halo_reader *reader, int64_t first_row, struct error *error)
{
    for (size_t i = 0; i < reader->binding_count && first_row > 0; i++) {
        struct column_converter *converter = &reader->bindings[i].converter;
        if (converter->transform.kind != TRANSFORM_EQUALS_PREVIOUS)
            continue;
        const struct column_request request = {converter->transform.inputs[0].name, TYPE_INT64,
                                               &converter->previous_input};
        table_reader_read_rows(reader->source->reader, (struct range){first_row - 1, 1}, &request,
                               1, error);
    }
    return comm_check_error(reader->source->context->comm, error);
}

/* An overestimate of this rank's halo count, which is free because untouched pages are not
 * resident. 0 for merger trees, where most rows belong to other snapshots. */
static size_t estimate_capacity(const struct halo_source *source)
{
    if (merger_tree_is_catalogue(source))
        return 0;
    const struct range rows =
        comm_get_local_range(source->context->comm, halo_source_get_row_count(source));
    return (size_t)MIN(rows.count * 9 / 8, INT32_MAX);
}

struct halo_reader *halo_reader_new(struct halo_source *source, const struct table *schema,
                                    struct error *error)
{
    const struct range part =
        comm_get_local_range(source->context->comm, table_scan_get_extent(source->reader));
    AUTO_RELEASE(halo_reader_free) struct halo_reader *reader = NEW(struct halo_reader, 1);
    *reader = (struct halo_reader){
        .source = source,
        .scan = table_scan_new(source->reader, part),
        .halos = {.capacity = estimate_capacity(source)},
        .bindings = NEW(struct column_binding, schema->column_count),
        .snapshot = {1 / (1 + source->options->redshift), NAN},
    };
    if (source->scale_column)
        reader->scale_scan_column = table_scan_add_column(
            reader->scan, (struct column_request){source->scale_column, TYPE_FLOAT});
    for (size_t i = 0; i < schema->column_count; i++)
        table_add_column(&reader->halos, &schema->columns[i].quantity);
    for (size_t i = 0; i < schema->column_count; i++)
        if (!bind_column(reader, &reader->halos.columns[i], error))
            return nullptr;
    return read_previous_inputs(reader, part.first, error) ? MOVE_POINTER(reader) : nullptr;
}

void halo_reader_free(struct halo_reader *reader)
{
    if (!reader)
        return;
    table_scan_free(reader->scan);
    table_free(&reader->halos);
    free(reader->bindings);
    free(reader->selected_rows);
    free(reader);
}

struct table_scan *halo_reader_get_scan(const struct halo_reader *reader)
{
    return reader->scan;
}

/* Returns a copy of values[rows[0]], ..., values[rows[count - 1]]. */
static void *gather_values(const void *values, size_t value_size, const uint32_t *rows,
                           size_t count)
{
    char *gathered = memory_new(count, value_size);
    for (size_t i = 0; i < count; i++)
        copy_value(gathered + i * value_size, (const char *)values + rows[i] * value_size,
                   value_size);
    return gathered;
}

/* Stores `count` rows of the last batch in the output column, from `first_row` on. They are
 * reader->selected_rows if `is_filtered`, and else all rows. */
static void convert_column(const struct halo_reader *reader, struct column_binding *binding,
                           size_t first_row, size_t count, bool is_filtered)
{
    const void *inputs[MAX_TRANSFORM_INPUTS] = {};
    void *gathered[MAX_TRANSFORM_INPUTS] = {};
    for (size_t i = 0; i == 0 || i < binding->input_count; i++) {
        inputs[i] = table_scan_get_values(reader->scan, binding->scan_columns[i]);
        if (is_filtered)
            inputs[i] = gathered[i] = gather_values(inputs[i], type_get_size(binding->input_type),
                                                    reader->selected_rows, count);
    }
    const size_t row_size = column_get_row_size(binding->output);
    void *results = (char *)binding->output->data + first_row * row_size;
    binding->valid_count = count;
    if (binding->output->quantity.type == TYPE_FLOAT) {
        binding->valid_count =
            converter_compute_values(&binding->converter, inputs, results, count);
    } else if (binding->output->quantity.type == TYPE_UINT32) {
        for (size_t i = 0; i < count; i++)
            ((uint32_t *)results)[i] = (uint32_t)((const int64_t *)inputs[0])[i];
    } else if (binding->output->quantity.type == TYPE_DOUBLE) {
        for (size_t i = 0; i < count; i++)
            ((double *)results)[i] = binding->converter.factor * ((const double *)inputs[0])[i];
    } else {
        memcpy(results, inputs[0], count * row_size);
    }
    for (size_t i = 0; i < binding->input_count; i++)
        free(gathered[i]);
}

/* Attributes `error` to row `row` of the last batch, of `row_count` rows. Returns false. */
static bool add_error_location(struct halo_reader *reader, size_t row, size_t row_count,
                               struct error *error)
{
    return table_scan_add_error_location(
        reader->scan, table_scan_get_row_count(reader->scan) - (int64_t)(row_count - row), error);
}

/* Updates the snapshot choice from the last batch and fills reader->selected_rows. If the choice
 * changes, discards the rows read so far. */
static bool select_snapshot_rows(struct halo_reader *reader, size_t row_count,
                                 size_t *selected_count, struct error *error)
{
    const float *scales = table_scan_get_values(reader->scan, reader->scale_scan_column);
    const size_t invalid_row = converter_find_out_of_range(scales, row_count, FLT_MIN, FLT_MAX);
    if (invalid_row < row_count) {
        error_set(error, "the scale factor is %g, but must be positive", scales[invalid_row]);
        return add_error_location(reader, invalid_row, row_count, error);
    }
    if (snapshot_update_choice_strided(&reader->snapshot, scales, row_count, sizeof *scales))
        table_resize(&reader->halos, 0);

    RESIZE(reader->selected_rows, row_count);
    const float selected_scale = (float)reader->snapshot.selected_time;
    size_t count = 0;
    for (size_t i = 0; i < row_count; i++) {
        reader->selected_rows[count] = (uint32_t)i;
        count += scales[i] == selected_scale;
    }
    *selected_count = count;
    return true;
}

/* The binding with the earliest invalid value among the last `count` rows, or nullptr. */
static const struct column_binding *find_invalid_column(const struct halo_reader *reader,
                                                        size_t count)
{
    const struct column_binding *earliest = nullptr;
    for (size_t i = 0; i < reader->binding_count; i++)
        if (reader->bindings[i].valid_count < (earliest ? earliest->valid_count : count))
            earliest = &reader->bindings[i];
    return earliest;
}

bool halo_reader_append_batch(struct halo_reader *reader, size_t row_count, struct error *error)
{
    const struct halo_source *source = reader->source;
    size_t count = row_count;
    if (source->scale_column && !select_snapshot_rows(reader, row_count, &count, error))
        return false;
    const bool is_filtered = count < row_count;
    const size_t first_row = reader->halos.row_count;
    if (first_row + count > INT32_MAX)
        return error_set(error, "%s: a rank can store at most %d halos; use more ranks",
                         source_get_path(source), INT32_MAX);
    table_resize(&reader->halos, first_row + count);
#pragma omp parallel for schedule(dynamic) num_threads(source->context->thread_count)
    for (size_t i = 0; i < reader->binding_count; i++)
        convert_column(reader, &reader->bindings[i], first_row, count, is_filtered);

    const struct column_binding *invalid = find_invalid_column(reader, count);
    if (!invalid)
        return true;
    const size_t index = invalid->valid_count;
    const float *values = invalid->output->data;
    converter_set_error(&invalid->converter, values[first_row + index], error);
    return add_error_location(reader, is_filtered ? reader->selected_rows[index] : index, row_count,
                              error);
}

/* Collective. Discards this rank's rows if another rank has a better snapshot. */
static bool resolve_snapshot(struct halo_reader *reader, struct error *error)
{
    struct halo_source *source = reader->source;
    if (!snapshot_reduce_choice(source->context, &reader->snapshot))
        table_resize(&reader->halos, 0);
    if (!snapshot_check_scale_factor(&reader->snapshot, source_get_path(source), error))
        return false;
    source->info.redshift = 1 / reader->snapshot.selected_time - 1;
    return true;
}

/* Collective. Sets each id to its global row index. */
static void generate_ids(const struct context *context, const struct table *halos)
{
    int64_t *ids = table_get_int64s(halos, "id");
    const int64_t first_row = comm_exscan_sum(context->comm, (int64_t)halos->row_count);
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t i = 0; i < halos->row_count; i++)
        ids[i] = first_row + (int64_t)i;
}

bool halo_reader_finish(struct halo_reader *reader, struct table *halos, struct error *error)
{
    const struct halo_source *source = reader->source;
    const struct context *context = source->context;
    struct table_scan *scan = reader->scan;
    struct progress progress =
        progress_begin(context, "reading", "rows", halo_source_get_row_count(source));
    const bool is_scan_shared =
        comm_allreduce_sum(context->comm, table_scan_get_row_count(scan)) > 0;
    for (size_t row_count; (row_count = table_scan_read_batch(scan, error)) &&
                           halo_reader_append_batch(reader, row_count, error);)
        progress_update(&progress, table_scan_get_row_count(scan) * comm_get_size(context->comm));
    if (!table_scan_check_error(scan, error) ||
        (source->scale_column && !resolve_snapshot(reader, error)))
        return false;
    for (size_t i = 0; i < reader->binding_count; i++)
        if (!converter_check_range(&reader->bindings[i].converter, source, error))
            return false;
    progress.total_count = comm_allreduce_sum(context->comm, table_scan_get_row_count(scan));
    if (!is_scan_shared)
        progress_end(&progress);

    if (table_find_column(&reader->halos, "id") && !source_find_transform(source, "id"))
        generate_ids(context, &reader->halos);
    *halos = reader->halos;
    reader->halos = (struct table){};
    return true;
}
