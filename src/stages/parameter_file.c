#include "parameter_file.h"

#include <math.h>

#include "galmap/io/file.h"
#include "galmap/kernels/isa.h"
#include "galmap/parallel/comm.h"

constexpr int MAX_PARAMETER_FILE_BYTES = 4 << 20;

const struct stage *const all_stages[MAX_STAGES + 1] = {
    &mock_stage,       &features_stage,  &train_stage,   &paint_stage,
    &clustering_stage, &lightcone_stage, &library_stage, &som_stage,
    &observe_stage,    &calibrate_stage, &fit_stage,     &export_stage,
};

static const struct param stop_params[] = {
    {"wall_time", PARAM_DOUBLE, offsetof(struct stop_options, wall_time),
     "Save a checkpoint and stop before the job has run this long; by default there is no limit",
     .unit = "seconds", .max = INFINITY},
    {"file", PARAM_STRING, offsetof(struct stop_options, file),
     "Save a checkpoint and stop when this file exists", "galmap.stop"},
    {"checkpoint_interval", PARAM_DOUBLE, offsetof(struct stop_options, checkpoint_interval),
     "Time between checkpoints; a crash loses the work since the last one", "300", "seconds",
     .max = INFINITY},
    {},
};

#define OFFSET(field) offsetof(struct job_options, field)
static const struct param job_params[] = {
    {"seed", PARAM_INTEGER, OFFSET(seed), "The seed of all random numbers", "1"},
    {"device", PARAM_CHOICE, OFFSET(device),
     "Where to compute. `auto` uses GPUs for a large stage if every rank has one, and CPUs "
     "otherwise",
     "auto", .choices = (const char *const[]){"auto", "cpu", "gpu", nullptr}},
    {"simd", PARAM_CHOICE, OFFSET(simd),
     "The CPU's instruction set; `auto` selects the widest that every rank supports", "auto",
     .choices = (const char *const[]){"auto", "baseline", "avx2", "avx512", nullptr}},
    {"stop", PARAM_BLOCK, OFFSET(stop),
     "When to save checkpoints, and when to stop a job early so that --resume can continue it",
     .block = &(const struct param_block){stop_params, sizeof(struct stop_options)}},
    {},
};
const struct param_block job_options_block = {job_params, sizeof(struct job_options)};

/* All ranks use one instruction set, or results would depend on which node had which rows. */
bool job_options_select_isa(struct context *context, const struct job_options *options,
                            struct error *error)
{
    const int *choice = &options->simd;
    double widest = isa_detect_widest();
    comm_allreduce_min_array(context->comm, &widest, 1);
    context->isa = *choice == SIMD_AUTO ? (enum isa)widest : (enum isa)(*choice - 1);
    return context->isa <= widest ||
           param_set_error(context->settings, choice, error,
                           "this processor does not support %s; choose auto",
                           isa_get_name(context->isa));
}

/* The top-level keys, followed by an optional block for each stage. */
static const struct param_block *create_root_block(struct memory_pool *pool)
{
    struct param *params =
        memory_pool_add_block(pool, NEW_ZEROED(struct param, COUNT_OF(job_params) + MAX_STAGES));
    struct param *section = mempcpy(params, job_params, sizeof job_params - sizeof *job_params);
    for (size_t i = 0; all_stages[i]; i++)
        section[i] = (struct param){all_stages[i]->name, PARAM_OPTIONAL_BLOCK,
                                    OFFSET(sections) + i * sizeof(void *), all_stages[i]->summary,
                                    .block = all_stages[i]->block};
    struct param_block *block = memory_pool_add_block(pool, NEW(struct param_block, 1));
    *block = (struct param_block){params, sizeof(struct job_options)};
    return block;
}

bool parameter_file_parse_document(struct parameter_file *file, const struct yaml_value *document,
                                   struct error *error)
{
    return settings_parse_document(&file->settings, create_root_block(&file->settings.pool),
                                   &file->options, document, error);
}

bool parameter_file_read(const struct context *context, struct parameter_file *file,
                         const char *path, const struct string_list *overrides, struct error *error)
{
    size_t size = 0;
    AUTO_FREE char *root_text = comm_is_root(context->comm)
                                    ? file_read_all(path, MAX_PARAMETER_FILE_BYTES, &size, error)
                                    : nullptr;
    if (!comm_check_error(context->comm, error))
        return false;
    AUTO_FREE char *text = comm_allgather(context->comm, root_text, size, 1, &size);
    struct memory_pool *pool = &file->settings.pool;
    const struct yaml_value *document = yaml_parse_text(pool, text, size, path, true, error);
    for (size_t i = 0; document && i < overrides->count; i++)
        document = yaml_apply_override(pool, document, overrides->items[i], error);
    if (document)
        parameter_file_parse_document(file, document, error);
    /* An environment variable in a path may be unset on some ranks only. */
    return comm_check_error(context->comm, error);
}

void parameter_file_free(struct parameter_file *file)
{
    settings_free(&file->settings);
}
