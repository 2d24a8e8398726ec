#include "galmap/paint/catalogue.h"

#include "catalogue_internal.h"
#include "painter_internal.h"
#include "painter_table.h"
#include "satellites.h"

static void add_input_column(struct paint_operator *paint, const char *name)
{
    const struct column *column = table_find_column(paint->halos, name);
    if (column && !table_find_column(&paint->input_schema, name))
        table_add_column(&paint->input_schema, &column->quantity);
}

/* The columns of the halos that the GPU reads. */
static void create_input_schema(struct paint_operator *paint)
{
    static const char *const names[] = {"id", "flags", "dm_mass", SATELLITE_SOURCE_COLUMN};
    static const char *const slice_names[] = {"x", "y", "z"};
    const struct paint_model *model = paint->painter->model;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        add_input_column(paint, names[i]);
    for (size_t i = 0; i < model->input_count; i++)
        add_input_column(paint, model->inputs[i].name);
    for (size_t i = 0; i < COUNT_OF(slice_names) && paint->histograms->slice_column; i++)
        add_input_column(paint, slice_names[i]);
}

struct paint_operator *paint_operator_new(const struct context *context,
                                          const struct painter *painter, const struct table *halos,
                                          int64_t first_row,
                                          const struct string_list *copied_columns, double box_size,
                                          struct error *error)
{
    AUTO_RELEASE(paint_operator_free)
    struct paint_operator *paint = NEW(struct paint_operator, 1);
    *paint = (struct paint_operator){painter, halos, copied_columns, .first_row = first_row};
    AUTO_CLEANUP(table_free) struct table schema = {};
    paint_operator_add_output_columns(paint, &schema);
    paint->histograms = histogram_set_new(&schema, box_size);
    if (context->device) {
        create_input_schema(paint);
        paint->gpu_painter = gpu_painter_new(
            context, painter, table_find_column(halos, SATELLITE_SOURCE_COLUMN), error);
        if (!paint->gpu_painter)
            return nullptr;
    }
    return MOVE_POINTER(paint);
}

void paint_operator_free(struct paint_operator *paint)
{
    if (!paint)
        return;
    gpu_painter_free(paint->gpu_painter);
    table_free(&paint->input_schema);
    histogram_set_free(paint->histograms);
    free(paint);
}

const struct table *paint_operator_get_input_schema(const struct paint_operator *paint)
{
    return &paint->input_schema;
}

const struct string_list *paint_operator_get_source_columns(const struct paint_operator *paint)
{
    return paint->copied_columns;
}

void paint_operator_add_output_columns(const struct paint_operator *paint, struct table *galaxies)
{
    for (size_t i = 0; i < paint->copied_columns->count; i++)
        table_add_column(
            galaxies, &table_find_column(paint->halos, paint->copied_columns->items[i])->quantity);
    painter_add_output_columns(paint->painter, galaxies);
}

size_t paint_operator_get_accumulator_count(const struct paint_operator *paint)
{
    return paint->histograms->accumulator_count + PAINT_FLAG_COMBINATION_COUNT;
}

/* Returns the address of the batch's first row in a column of the halos. */
static void *get_halo_values(const struct paint_operator *paint, const struct batch *batch,
                             const char *name)
{
    const struct column *column = table_find_column(paint->halos, name);
    return (char *)column->data +
           (size_t)(batch->rows.first - paint->first_row) * column_get_row_size(column);
}

static bool read_batch(void *source, struct batch *batch, struct error *)
{
    const struct paint_operator *paint = source;
    for (size_t i = 0; i < batch->inputs.column_count; i++) {
        const struct column *column = &batch->inputs.columns[i];
        memcpy(column->data, get_halo_values(paint, batch, column->quantity.name),
               (size_t)batch->rows.count * column_get_row_size(column));
    }
    for (size_t i = 0; i < paint->copied_columns->count; i++) {
        const char *name = paint->copied_columns->items[i];
        table_find_column(batch->outputs, name)->data = get_halo_values(paint, batch, name);
    }
    return true;
}

const struct batch_source paint_batch_source = {.read_batch = read_batch};

static void count_flags(const uint32_t *flags, size_t row_count, int64_t *counts)
{
    for (size_t i = 0; i < row_count; i++)
        if (flags[i])
            counts[flags[i] % PAINT_FLAG_COMBINATION_COUNT]++;
}

static void *create_workspace(const void *)
{
    return paint_workspace_new();
}

static void free_workspace(void *workspace)
{
    paint_workspace_free(workspace);
}

static bool process_batch(const void *model, void *workspace, struct batch *output, struct error *)
{
    const struct paint_operator *paint = model;
    const struct range rows = {output->rows.first - paint->first_row, output->rows.count};
    struct table *galaxies = output->outputs;
    int64_t *accumulators = output->accumulators;
    const struct paint_batch batch =
        painter_create_batch(paint->painter, paint->halos, rows, galaxies, 0);
    painter_process_batch(paint->painter, workspace, &batch);
    satellite_copy_galaxies(paint->painter->model, paint->halos, rows, galaxies);
    histogram_set_accumulate_rows(paint->histograms, paint->painter->isa, galaxies, accumulators);
    count_flags(batch.flags, batch.row_count, accumulators + paint->histograms->accumulator_count);
    return true;
}

static size_t get_scratch_size(const void *model, size_t row_count)
{
    const struct paint_operator *paint = model;
    return gpu_painter_get_scratch_size(paint->gpu_painter, row_count);
}

/* A GPU has the copied columns that the histograms need among its inputs. */
static int launch_histograms(const struct paint_operator *paint, const struct batch *batch)
{
    struct table galaxies = *batch->outputs;
    AUTO_FREE struct column *columns = galaxies.columns = NEW(struct column, galaxies.column_count);
    for (size_t i = 0; i < galaxies.column_count; i++) {
        const struct column *column = &batch->outputs->columns[i];
        columns[i] = *(column->data ? column
                                    : table_find_column(&batch->inputs, column->quantity.name)
                                          ?: column);
    }
    return histogram_set_launch_rows(paint->histograms, &galaxies, batch->accumulators,
                                     batch->stream);
}

static int launch_batch(const void *model, const struct batch *batch)
{
    const struct paint_operator *paint = model;
    const struct paint_batch columns = painter_create_batch(
        paint->painter, &batch->inputs, (struct range){0, batch->rows.count}, batch->outputs, 0);
    const struct column *satellites = table_find_column(&batch->inputs, SATELLITE_SOURCE_COLUMN);
    int status = gpu_painter_launch_batch(paint->gpu_painter, &columns,
                                          satellites ? satellites->data : nullptr, batch->scratch,
                                          batch->stream);
    status = status ?: launch_histograms(paint, batch);
    return status
               ?: gpu_launch_flag_counts(columns.flags, columns.row_count,
                                         batch->accumulators + paint->histograms->accumulator_count,
                                         batch->stream);
}

const struct batch_operator paint_batch_operator = {
    .create_workspace = create_workspace,
    .free_workspace = free_workspace,
    .process_batch = process_batch,
    .get_scratch_size = get_scratch_size,
    .launch_batch = launch_batch,
};

void paint_operator_log_flags(const struct context *context, const struct paint_operator *paint,
                              const int64_t *accumulators, int64_t halo_count)
{
    static const char *const descriptions[] = {
        "have no merger tree",
        "are above the training range of dm_mass",
        "are below the complete training range of dm_mass, and mostly draw no galaxy",
        "have an input other than dm_mass outside the training range",
        "have a missing input value",
    };
    const int64_t *counts = accumulators + paint->histograms->accumulator_count;
    for (size_t bit = 0; bit < COUNT_OF(descriptions); bit++) {
        int64_t flagged_count = 0;
        for (size_t flags = 0; flags < PAINT_FLAG_COMBINATION_COUNT; flags++)
            flagged_count += flags >> bit & 1 ? counts[flags] : 0;
        if (flagged_count)
            log_info(context, "flag %d: %lld halos (%.3g%%) %s", 1 << bit, (long long)flagged_count,
                     100 * (double)flagged_count / (double)halo_count, descriptions[bit]);
    }
}
