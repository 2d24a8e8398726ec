#include "galmap/stages/loaded_map.h"

#include "array_job.h"
#include "fit_pass.h"
#include "galmap/core/string.h"
#include "galmap/fit/campaign_output.h"
#include "galmap/fit/operator.h"
#include "galmap/io/memory_table.h"
#include "paths.h"

/* Enough to alternate between known and free redshifts, or between methods. */
constexpr int MAX_CACHED_FIT_COUNT = 4;

static const struct array_stage array_fit_stage = {
    .stage = &fit_stage,
    .input_key = "photometry",
    .base_yaml = "fit: {som: none, output: none, photometry: {path: " MEMORY_TABLE_PATH "}}",
    .excluded_keys =
        (const char *const[]){"stop", "som", "output", "photometry", "pdfs", "compare", "campaign",
                              "path", "hdu", "id_is_text", "carry", nullptr},
};

/* The models for one set of options. */
struct cached_fit {
    char *options_yaml;
    struct array_job job;
    struct fit_pass pass;
    struct file_versions inputs; /* the map, and any calibration and prior */
};

struct loaded_map {
    char *path;
    struct context context; /* of `header` */
    struct som_map header;
    struct file_versions version;
    struct cached_fit *fits[MAX_CACHED_FIT_COUNT]; /* the most recently used first, or nullptr */
    struct device *device;
};

static void cached_fit_free(struct cached_fit *fit)
{
    if (!fit)
        return;
    fit_pass_free(&fit->pass);
    array_job_free(&fit->job);
    file_versions_free(&fit->inputs);
    free(fit->options_yaml);
    free(fit);
}
DEFINE_AUTO_RELEASE(struct cached_fit, cached_fit_free)

struct loaded_map *loaded_map_open(const struct context *context, const char *path,
                                   struct error *error)
{
    AUTO_RELEASE(loaded_map_free) struct loaded_map *map = NEW_ZEROED(struct loaded_map, 1);
    map->path = string_format("%s", path);
    map->context = (struct context){.thread_count = context->thread_count, .isa = context->isa};
    file_versions_add(&map->version, path);
    return som_map_load(&map->context, map->path, SOM_LOAD_CELLS, &map->header, error)
               ? MOVE_POINTER(map)
               : nullptr;
}

void loaded_map_free(struct loaded_map *map)
{
    for (int i = 0; i < MAX_CACHED_FIT_COUNT; i++)
        cached_fit_free(map->fits[i]);
    device_free(map->device);
    som_map_free(&map->header);
    file_versions_free(&map->version);
    free(map->path);
    free(map);
}

const struct string_list *loaded_map_get_bands(const struct loaded_map *map)
{
    return &map->header.library.bands.names;
}

const struct double_array *loaded_map_get_redshifts(const struct loaded_map *map)
{
    return &map->header.cells.redshifts;
}

static struct cached_fit *create_fit(const struct context *context, const struct loaded_map *map,
                                     const char *options_yaml, struct error *error)
{
    AUTO_RELEASE(cached_fit_free) struct cached_fit *fit = NEW_ZEROED(struct cached_fit, 1);
    struct array_job *job = &fit->job;
    fit->options_yaml = string_format("%s", options_yaml);
    if (!array_job_parse_options(job, context, &array_fit_stage, options_yaml, error))
        return nullptr;
    struct fit_options *options = job->options;
    options->first_map.map_path = map->path;
    if (photometry_has_redshift_table(options->photometry)) {
        error_set(error, "redshift.path applies only to a job on files; pass a column instead");
        return nullptr;
    }
    fit->inputs = paths_read_input_versions(&job->context, fit_stage.name);
    fit->pass.options = options;
    const uint64_t seed = (uint64_t)job->parameters.options.seed;
    return fit_pass_load_maps(&job->context, &fit->pass, seed, error) ? MOVE_POINTER(fit) : nullptr;
}

/* Moves the fit for these options to map->fits[0], and creates it unless it is cached. */
static bool select_fit(const struct context *context, struct loaded_map *map,
                       const char *options_yaml, struct error *error)
{
    int index = 0;
    while (index + 1 < MAX_CACHED_FIT_COUNT && map->fits[index] &&
           strcmp(map->fits[index]->options_yaml, options_yaml) != 0)
        index++;
    struct cached_fit *fit = map->fits[index];
    if (!fit || strcmp(fit->options_yaml, options_yaml) != 0 ||
        !file_versions_check(&fit->inputs, &(struct error){})) {
        fit = create_fit(context, map, options_yaml, error);
        if (!fit)
            return false;
        cached_fit_free(map->fits[index]);
    }
    for (; index > 0; index--)
        map->fits[index] = map->fits[index - 1];
    map->fits[0] = fit;
    return true;
}

/* Drops everything that is borrowed from the caller. */
static void end_call(struct cached_fit *fit)
{
    photometry_reader_close(MOVE_POINTER(fit->pass.reader));
    fit->job.context = (struct context){.thread_count = 1, .isa = fit->job.context.isa};
}

bool loaded_map_prepare_fit(const struct context *context, struct loaded_map *map,
                            const char *options_yaml, struct error *error)
{
    if (!file_versions_check(&map->version, &(struct error){}))
        return error_set(error, "%s: has changed since the map was opened; open it again",
                         map->path);
    if (!select_fit(context, map, options_yaml, error))
        return false;
    struct array_job *job = &map->fits[0]->job;
    struct fit_pass *pass = &map->fits[0]->pass;
    if (array_job_begin_call(job, context, &map->device, error) &&
        fit_pass_open_photometry(&job->context, pass, error) &&
        fit_pass_fit_zero_points(&job->context, pass, pass->campaign->map_fits, error) &&
        fit_campaign_prepare_pass(pass->campaign, pass->reader, error))
        return true;
    end_call(map->fits[0]);
    return false;
}

bool loaded_map_fit(struct loaded_map *map, struct table *properties, struct error *error)
{
    const struct context *context = &map->fits[0]->job.context;
    struct fit_pass *pass = &map->fits[0]->pass;
    if (fit_pass_run(context, pass, properties, error) &&
        device_end_stage(context, fit_stage.name, error))
        fit_campaign_log_summary(pass->campaign, 0, pass->options->photometry);
    end_call(map->fits[0]);
    return !error->status;
}
