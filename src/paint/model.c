#include "galmap/paint/model.h"

#include <gsl/gsl_statistics_double.h>

#include "galmap/forest/predictor.h"
#include "scaling.h"

const float paint_quantile_levels[PAINT_QUANTILE_COUNT] = {0.16f, 0.5f, 0.84f};

struct paint_model *paint_model_new(const struct context *context, struct table *training_set,
                                    const struct string_list *inputs,
                                    const struct string_list *targets)
{
    struct paint_model *model = NEW(struct paint_model, 1);
    *model = (struct paint_model){.training_set = *training_set,
                                  .input_count = inputs->count,
                                  .target_count = targets->count,
                                  .painted_target_count = targets->count,
                                  .format_version = PAINT_MODEL_FORMAT_VERSION};
    *training_set = (struct table){};
    const struct table *table = &model->training_set;
    const size_t row_count = table->row_count;
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count) if (row_count > 10000)
    for (size_t i = 0; i < inputs->count + targets->count; i++)
        if (i < inputs->count) {
            const struct column *column = table_find_column(table, inputs->items[i]);
            model->inputs[i] = scaling_create_input(context->isa, column, row_count);
        } else {
            const struct column *column =
                table_find_column(table, targets->items[i - inputs->count]);
            struct paint_target *target = &model->targets[i - inputs->count];
            *target = scaling_create_target(context->isa, column, row_count);
            memcpy(target->calibrated_levels, paint_quantile_levels, sizeof paint_quantile_levels);
        }

    const struct column *mass_column = table_find_column(table, "dm_mass");
    if (mass_column) {
        const struct paint_input mass = scaling_create_input(context->isa, mass_column, row_count);
        model->has_mass = true;
        model->mass_range = mass.range;
        free(mass.values);
    }
    return model;
}

void paint_model_free(struct paint_model *model)
{
    if (!model)
        return;
    for (size_t i = 0; i < model->input_count; i++)
        free(model->inputs[i].values);
    for (size_t t = 0; t < model->target_count; t++)
        free(model->targets[t].values);
    for (size_t f = 0; f < model->forest_count; f++)
        forest_free(&model->forests[f].forest);
    free(model->forests);
    table_free(&model->training_set);
    free(model);
}

struct paint_forest *paint_model_add_forest(struct paint_model *model)
{
    RESIZE(model->forests, model->forest_count + 1);
    model->forests[model->forest_count] = (struct paint_forest){};
    return &model->forests[model->forest_count++];
}

void paint_model_allgather_forests(const struct context *context, struct paint_model *model)
{
    for (size_t f = 0; f < model->forest_count; f++)
        forest_allgather(context, &model->forests[f].forest);
}

double paint_model_estimate_memory(const struct paint_model *model)
{
    double byte_count = 0;
    for (size_t f = 0; f < model->forest_count; f++) {
        const struct forest *forest = &model->forests[f].forest;
        byte_count += forest_estimate_memory(forest->tree_count * forest->row_count,
                                             (size_t)forest->leaf_offsets[forest->tree_count],
                                             model->forests[f].target_count);
    }
    return byte_count;
}

double paint_clamp_redshift(const struct paint_snapshots *snapshots, double redshift)
{
    double min_redshift, max_redshift;
    gsl_stats_minmax(&min_redshift, &max_redshift, snapshots->redshifts, 1, snapshots->count);
    return fmin(fmax(redshift, min_redshift), max_redshift);
}

bool paint_is_reserved_name(const char *name)
{
    const char *names[] = {"id", "flags", "source_id", "host_id", "dm_mass", "x",
                           "y",  "z",     "vx",        "vy",      "vz"};
    return string_list_contains(&(struct string_list){COUNT_OF(names), names}, name);
}

bool paint_is_estimate_name(const char *name, const char *target)
{
    const char *suffixes[] = {"", "_mean", "_p16", "_p50", "_p84"};
    const size_t length = strlen(target);
    return !strncmp(name, target, length) &&
           string_list_contains(&(struct string_list){COUNT_OF(suffixes), suffixes}, name + length);
}
