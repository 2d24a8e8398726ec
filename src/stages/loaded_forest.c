#include "galmap/stages/loaded_forest.h"

#include "array_job.h"
#include "galmap/core/string.h"
#include "galmap/io/memory_table.h"
#include "galmap/paint/model_file.h"
#include "paint_pass.h"

static const struct array_stage array_paint_stage = {
    .stage = &paint_stage,
    .input_key = "halos",
    .base_yaml =
        "paint: {forest: none, output: none, halos: {path: " MEMORY_TABLE_PATH ", format: table}}",
    .excluded_keys =
        (const char *const[]){"stop", "forest", "output", "halos", "path", "format", "hdu",
                              "merger_trees", "partial", "snapshot", "scale_factors", nullptr},
};

struct loaded_forest {
    char *path;
    struct paint_model *model;
    struct paint_training_metadata metadata;
    struct string_list input_names;
    struct paint_cache cache;
    struct device *device;
};

struct loaded_forest *loaded_forest_open(const struct context *context, const char *path,
                                         struct error *error)
{
    AUTO_RELEASE(loaded_forest_free)
    struct loaded_forest *forest = NEW_ZEROED(struct loaded_forest, 1);
    forest->path = string_format("%s", path);
    const struct paint_model *model = forest->model =
        paint_model_read_file(context, forest->path, &forest->metadata, error);
    if (!model)
        return nullptr;
    for (size_t i = 0; i < model->input_count; i++)
        if (!paint_is_time_input(model, model->inputs[i].name))
            string_list_add(&forest->input_names, model->inputs[i].name);
    return MOVE_POINTER(forest);
}

void loaded_forest_free(struct loaded_forest *forest)
{
    paint_cache_free(&forest->cache);
    device_free(forest->device);
    string_list_free(&forest->input_names);
    paint_model_free(forest->model);
    free(forest->path);
    free(forest);
}

const struct string_list *loaded_forest_get_inputs(const struct loaded_forest *forest)
{
    return &forest->input_names;
}

bool loaded_forest_paint(const struct context *context, struct loaded_forest *forest,
                         const char *options_yaml, struct table *galaxies, struct error *error)
{
    AUTO_CLEANUP(array_job_free) struct array_job job = {};
    if (!array_job_parse_options(&job, context, &array_paint_stage, options_yaml, error))
        return false;
    struct paint_options *options = job.options;
    options->forest = forest->path;
    const struct paint_task task = {options, .model = forest->model, .metadata = &forest->metadata};
    AUTO_CLEANUP(paint_pass_free)
    struct paint_pass pass = {&forest->cache, (uint64_t)job.parameters.options.seed, galaxies};
    return array_job_begin_call(&job, context, &forest->device, error) &&
           paint_pass_prepare(&job.context, &task, 0, &pass, error) &&
           paint_pass_run(&job.context, &pass, nullptr, error) &&
           device_end_stage(&job.context, paint_stage.name, error);
}
