#include "array_job.h"

#include <unistd.h>

#include "galmap/core/string.h"
#include "galmap/io/memory_table.h"

static const char SOURCE_NAME[] = "options";

/* No stage writes a smaller row. */
constexpr double MIN_OUTPUT_ROW_BYTES = 32;

/* The keys that an option may have, and where each belongs in a parameter file. */
struct option_keys {
    struct string_list names, paths;
};

static void option_keys_free(struct option_keys *keys)
{
    string_list_free(&keys->names);
    string_list_free(&keys->paths);
}

static bool is_excluded(const struct array_stage *definition, const char *key)
{
    for (const char *const *excluded = definition->excluded_keys; *excluded; excluded++)
        if (!strcmp(*excluded, key))
            return true;
    return false;
}

static void add_keys(struct memory_pool *pool, const struct array_stage *definition,
                     const struct param_block *block, const char *prefix, struct option_keys *keys)
{
    for (const struct param *param = block->params; param->key; param++) {
        const char *path = memory_pool_add_block(
            pool, string_format("%s%s%s", prefix, *prefix ? "." : "", param->key));
        if (!strcmp(param->key, definition->input_key)) {
            add_keys(pool, definition, param->block, path, keys);
        } else if (!is_excluded(definition, param->key) &&
                   !string_list_contains(&keys->names, param->key)) {
            string_list_add(&keys->names, param->key);
            string_list_add(&keys->paths, path);
        }
    }
}

static const struct yaml_value *create_document(struct memory_pool *pool,
                                                const struct array_stage *definition,
                                                const struct yaml_value *options,
                                                struct error *error)
{
    AUTO_CLEANUP(option_keys_free) struct option_keys keys = {};
    add_keys(pool, definition, &job_options_block, "", &keys);
    add_keys(pool, definition, definition->stage->block, definition->stage->name, &keys);
    const struct yaml_value *document = yaml_parse_text(
        pool, definition->base_yaml, strlen(definition->base_yaml), SOURCE_NAME, false, error);
    for (size_t i = 0; document && i < options->entry_count; i++) {
        const char *name = options->entries[i].key->text;
        const size_t index = string_list_find(&keys.names, name);
        if (is_excluded(definition, name))
            error_set(error, "the option '%s' applies only to a job on files; remove it", name);
        else if (index == keys.names.count)
            error_set(error, "%s has no option '%s'; did you mean '%s'?", definition->stage->name,
                      name, string_find_nearest(name, keys.names.items, keys.names.count));
        if (error->status)
            return nullptr;
        document = yaml_set_value(pool, document, keys.paths.items[index],
                                  options->entries[i].value, error);
    }
    return document;
}

bool array_job_parse_options(struct array_job *job, const struct context *context,
                             const struct array_stage *definition, const char *options_yaml,
                             struct error *error)
{
    struct parameter_file *parameters = &job->parameters;
    struct memory_pool *pool = &parameters->settings.pool;
    const struct yaml_value *options =
        yaml_parse_text(pool, options_yaml, strlen(options_yaml), SOURCE_NAME, false, error);
    if (!options)
        return false;
    if (options->kind != YAML_KIND_MAPPING && options->kind != YAML_KIND_EMPTY)
        return error_set(error, "the options must be a YAML mapping, such as {seed: 1}");
    const struct yaml_value *document = create_document(pool, definition, options, error);
    if (!document || !parameter_file_parse_document(parameters, document, error))
        return false;
    job->stage = definition->stage;
    for (size_t i = 0; all_stages[i]; i++)
        if (all_stages[i] == job->stage)
            job->options = (void *)parameters->options.sections[i];
    job->context = *context;
    job->context.settings = &parameters->settings;
    return job_options_select_isa(&job->context, &parameters->options, error) &&
           stage_check_options(&job->context, job->stage, job->options, error);
}

/* A failed allocation would end the caller's process. */
static bool check_row_count(int64_t row_count, struct error *error)
{
    const double memory_size = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return MIN_OUTPUT_ROW_BYTES * (double)row_count < memory_size ||
           error_set(error,
                     "the results of %lld rows do not fit in the %.3g GB of memory; run the job on "
                     "files instead",
                     (long long)row_count, memory_size * 1e-9);
}

bool array_job_begin_call(struct array_job *job, const struct context *context,
                          struct device **device, struct error *error)
{
    const enum isa isa = job->context.isa;
    job->context = *context;
    job->context.isa = isa;
    job->context.settings = &job->parameters.settings;
    if (!check_row_count(context->memory_table->row_count, error))
        return false;
    const enum device_choice *choice = &job->parameters.options.device;
    if (!stage_prefers_gpu(&job->context, job->stage, job->options, *choice))
        return true;
    if (!*device && !(device_open(&job->context, choice, device, error) &&
                      device_confirm_start(&job->context, choice, device, error)))
        return false;
    job->context.device = *device;
    return true;
}

void array_job_free(struct array_job *job)
{
    parameter_file_free(&job->parameters);
}
