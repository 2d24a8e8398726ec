#include "painter_table.h"

#include "galmap/core/string.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/table_exchange.h"
#include "painter_internal.h"

static char *format_quantile_suffix(float level)
{
    return string_format("p%02d", (int)lroundf(100 * level));
}

static float *get_suffixed_column(const struct table *galaxies, const char *target,
                                  const char *suffix)
{
    AUTO_FREE char *name = string_format("%s_%s", target, suffix);
    return table_get_floats(galaxies, name);
}

float *painter_get_mean_column(const struct table *galaxies, const char *target)
{
    return get_suffixed_column(galaxies, target, "mean");
}

float *painter_get_quantile_column(const struct table *galaxies, const char *target, float level)
{
    AUTO_FREE char *suffix = format_quantile_suffix(level);
    return get_suffixed_column(galaxies, target, suffix);
}

void painter_add_output_columns(const struct painter *painter, struct table *galaxies)
{
    table_add_column(galaxies, quantity_get(galaxy_quantities, "flags"));
    if (painter->options.has_draws && painter->model->forest_count == 1)
        table_add_column(galaxies, quantity_get(galaxy_quantities, "source_id"));
    for (size_t t = 0; t < painter->model->painted_target_count; t++) {
        const struct quantity *target =
            &table_find_column(&painter->model->training_set, painter->model->targets[t].name)
                 ->quantity;
        if (painter->options.has_draws)
            table_add_column(galaxies, target);
        if (painter->options.has_means)
            table_add_suffixed_column(galaxies, target, "mean",
                                      "the forest's mean, given that it is not zero");
        for (size_t q = 0; q < painter->quantile_count; q++) {
            AUTO_FREE char *suffix = format_quantile_suffix(painter->transform.quantile_levels[q]);
            table_add_suffixed_column(galaxies, target, suffix,
                                      "that percentile among such halos, zeros included");
        }
    }
}

struct paint_batch painter_create_batch(const struct painter *painter, const struct table *halos,
                                        struct range rows, const struct table *galaxies,
                                        int64_t first_output_row)
{
    const struct paint_model *model = painter->model;
    const struct column *halo_flags = table_find_column(halos, "flags");
    const float *masses = table_get_floats(halos, "dm_mass");
    int64_t *source_ids = table_get_int64s(galaxies, "source_id");
    struct paint_batch batch = {
        .row_count = (size_t)rows.count,
        .ids = table_get_int64s(halos, "id") + rows.first,
        .halo_flags = halo_flags ? (const uint32_t *)halo_flags->data + rows.first : nullptr,
        .dm_mass = masses ? masses + rows.first : nullptr,
        .flags = (uint32_t *)table_find_column(galaxies, "flags")->data + first_output_row,
        .source_ids = source_ids ? source_ids + first_output_row : nullptr,
    };
    for (size_t i = 0; i < model->input_count; i++)
        batch.inputs[i] = table_get_floats(halos, model->inputs[i].name) + rows.first;
    for (size_t t = 0; t < model->painted_target_count; t++) {
        const char *name = model->targets[t].name;
        float **estimates = batch.estimates[t];
        if (painter->options.has_draws)
            estimates[PAINT_ESTIMATE_DRAW] = table_get_floats(galaxies, name) + first_output_row;
        if (painter->options.has_means)
            estimates[PAINT_ESTIMATE_MEAN] =
                painter_get_mean_column(galaxies, name) + first_output_row;
        for (size_t q = 0; q < painter->quantile_count; q++)
            estimates[PAINT_ESTIMATE_FIRST_QUANTILE + q] =
                painter_get_quantile_column(galaxies, name, painter->transform.quantile_levels[q]) +
                first_output_row;
    }
    return batch;
}

struct table painter_predict_table(const struct context *context, struct paint_model *model,
                                   const struct painter_options *options, const struct table *halos)
{
    paint_model_allgather_forests(context, model);
    struct painter *painter = painter_new(context, model, options);

    const struct range local_rows = comm_get_local_range(context->comm, (int64_t)halos->row_count);
    const int64_t batch_size =
        painter_choose_batch_size(options, local_rows.count, context->thread_count);
    struct table galaxies = {.row_count = (size_t)local_rows.count};
    painter_add_output_columns(painter, &galaxies);
#pragma omp parallel num_threads(context->thread_count)
    {
        struct paint_workspace *workspace = paint_workspace_new();
#pragma omp for schedule(dynamic) nowait
        for (int64_t offset = 0; offset < local_rows.count; offset += batch_size) {
            const struct range rows = {local_rows.first + offset,
                                       MIN(local_rows.count - offset, batch_size)};
            const struct paint_batch batch =
                painter_create_batch(painter, halos, rows, &galaxies, offset);
            painter_process_batch(painter, workspace, &batch);
        }
        paint_workspace_free(workspace);
    }
    painter_free(painter);
    table_allgather_rows(context, &galaxies);
    return galaxies;
}
