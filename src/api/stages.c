/* The functions of galmap.h that run stages. Its handles are those of the module `stages`. */
#include "context.h"
#include "galmap/core/temporary_files.h"
#include "galmap/stages/job.h"
#include "galmap/stages/loaded_forest.h"
#include "galmap/stages/loaded_map.h"
#include "table.h"

enum galmap_status galmap_run(struct galmap_context *context, const char *parameter_path)
{
    api_begin_call(context);
    AUTO_FREE struct temporary_files *files = NEW_ZEROED(struct temporary_files, 1);
    files->scratch_directory = getenv("TMPDIR");
    context->context.temporary_files = files;
    const struct job_command command = {.parameter_path = parameter_path,
                                        .thread_count = context->requested_thread_count};
    api_lock_files();
    if (!context->error.status)
        job_run_command(&context->context, &command, &context->error);
    api_unlock_files();
    temporary_files_unlink_all(files);
    temporary_files_free(files);
    return api_end_call(context);
}

typedef bool table_function(const struct context *context, void *model, const char *options,
                            struct table *output, struct error *error);

static enum galmap_status process_table(struct galmap_context *call, table_function *process,
                                        void *model, const struct galmap_table *input,
                                        const char *options, struct galmap_table *result)
{
    api_begin_call(call);
    AUTO_CLEANUP(api_free_view) struct memory_table view = {};
    AUTO_CLEANUP(table_free) struct table output = {};
    call->context.memory_table = &view;
    stop_monitor_begin_loading(&call->context);
    call->stop_monitor.next_poll_time = 0; /* there is no checkpoint to reach first */
    const bool is_complete =
        !call->error.status && api_view_table(input, &view, &call->error) &&
        process(&call->context, model, options ? options : "", &output, &call->error);
    stop_monitor_end_loading(&call->context);
    *result = is_complete ? api_export_table(&output) : (struct galmap_table){};
    return api_end_call(call);
}

static const char *get_name(const struct string_list *names, size_t index)
{
    return index < names->count ? names->items[index] : nullptr;
}

enum galmap_status galmap_forest_open(struct galmap_context *context, const char *path,
                                      struct galmap_forest **forest)
{
    api_begin_call(context);
    api_lock_files();
    *forest = context->error.status
                  ? nullptr
                  : (void *)loaded_forest_open(&context->context, path, &context->error);
    api_unlock_files();
    return api_end_call(context);
}

void galmap_forest_close(struct galmap_forest *forest)
{
    if (forest)
        loaded_forest_free((void *)forest);
}

const char *galmap_forest_get_input(const struct galmap_forest *forest, size_t index)
{
    return get_name(loaded_forest_get_inputs((const void *)forest), index);
}

static bool paint_table(const struct context *context, void *forest, const char *options,
                        struct table *galaxies, struct error *error)
{
    return loaded_forest_paint(context, forest, options, galaxies, error);
}

enum galmap_status galmap_forest_paint(struct galmap_context *context, struct galmap_forest *forest,
                                       const struct galmap_table *halos, const char *options,
                                       struct galmap_table *galaxies)
{
    return process_table(context, paint_table, forest, halos, options, galaxies);
}

enum galmap_status galmap_map_open(struct galmap_context *context, const char *path,
                                   struct galmap_map **map)
{
    api_begin_call(context);
    api_lock_files();
    *map = context->error.status
               ? nullptr
               : (void *)loaded_map_open(&context->context, path, &context->error);
    api_unlock_files();
    return api_end_call(context);
}

void galmap_map_close(struct galmap_map *map)
{
    api_lock_files();
    if (map)
        loaded_map_free((void *)map);
    api_unlock_files();
}

const char *galmap_map_get_band(const struct galmap_map *map, size_t index)
{
    return get_name(loaded_map_get_bands((const void *)map), index);
}

const double *galmap_map_get_redshifts(const struct galmap_map *map, size_t *count)
{
    const struct double_array *redshifts = loaded_map_get_redshifts((const void *)map);
    *count = redshifts->count;
    return redshifts->items;
}

static bool fit_table(const struct context *context, void *map, const char *options,
                      struct table *properties, struct error *error)
{
    api_lock_files();
    const bool is_prepared = loaded_map_prepare_fit(context, map, options, error);
    api_unlock_files();
    return is_prepared && loaded_map_fit(map, properties, error);
}

enum galmap_status galmap_map_fit(struct galmap_context *context, struct galmap_map *map,
                                  const struct galmap_table *photometry, const char *options,
                                  struct galmap_table *properties)
{
    return process_table(context, fit_table, map, photometry, options, properties);
}
