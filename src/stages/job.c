#include "galmap/stages/job.h"

#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "galmap/core/version.h"
#include "galmap/io/provenance.h"
#include "galmap/kernels/isa.h"
#include "galmap/parallel/affinity.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/stop_monitor.h"
#include "parameter_file.h"
#include "paths.h"
#include "resume.h"

struct job_state {
    struct context context; /* without a device or provenance, which belong to a stage */
    struct parameter_file parameters;
    struct job job;
    const char *section_names[MAX_STAGES]; /* of job.stages */
    struct device *device;
    bool has_opened_device;
};

static void job_state_free(struct job_state *state)
{
    device_free(state->device);
    parameter_file_free(&state->parameters);
}

bool job_find_stage(const char *name, const struct stage **stage, struct error *error)
{
    const char *nearest = "run";
    for (size_t i = 0; (*stage = all_stages[i]); i++) {
        if (!strcmp((*stage)->name, name))
            return true;
        nearest = string_find_nearest(name, (const char *[]){nearest, (*stage)->name}, 2);
    }
    return !strcmp(name, "run") ||
           error_set(error, "there is no stage '%s'; did you mean '%s'?", name, nearest);
}

static bool select_stages(struct job_state *state, const struct job_command *command,
                          struct error *error)
{
    const struct job_options *options = &state->parameters.options;
    struct job *job = &state->job;
    job->seed = (uint64_t)options->seed;
    for (size_t i = 0; all_stages[i]; i++)
        if (options->sections[i] && (!command->stage || command->stage == all_stages[i])) {
            job->stages[job->stage_count] = all_stages[i];
            job->options[job->stage_count] = options->sections[i];
            state->section_names[job->stage_count++] = all_stages[i]->name;
        }
    if (job->stage_count > 0)
        return true;
    if (command->stage)
        return error_set(error, "%s: has no '%s' section; `galmap %s --help` lists its keys",
                         command->parameter_path, command->stage->name, command->stage->name);
    return error_set(error, "%s: has no section for any stage; `galmap --help` lists them",
                     command->parameter_path);
}

static void set_sigterm_deferral(const struct context *context, const struct stage *stage)
{
    if (context->stop_monitor)
        context->stop_monitor->defers_sigterm = stage->has_checkpoints;
}

/* Expands the inputs of stage `index`, except those that the stages from `first_pending` to
 * index - 1 will write. */
static bool expand_inputs(struct job_state *state, size_t first_pending, size_t index,
                          const void **unavailable_field, struct error *error)
{
    const struct string_list pending = {index - first_pending,
                                        state->section_names + first_pending};
    return paths_expand_globs(&state->context, &state->parameters.settings.pool,
                              state->section_names[index], &pending, unavailable_field, error);
}

static bool check_stages(struct job_state *state, const char *parameter_path, struct error *error)
{
    const struct context *context = &state->context;
    const struct job *job = &state->job;
    for (size_t i = 0; i < job->stage_count; i++)
        if (!stage_check_options(context, job->stages[i], job->options[i], error))
            return false;
    if (!paths_check_sections(context,
                              &(struct string_list){job->stage_count, state->section_names},
                              parameter_path, error))
        return false;
    for (size_t i = 1; i < job->stage_count; i++) {
        const struct stage *stage = job->stages[i];
        const struct string_list pending = {i, state->section_names};
        const void *unavailable_field;
        if (stage->check_headers &&
            !(expand_inputs(state, 0, i, &unavailable_field, error) &&
              stage->check_headers(context, job->options[i], &pending, error)))
            return false;
    }
    return true;
}

static bool open_device(struct job_state *state, struct error *error)
{
    if (state->has_opened_device)
        return true;
    state->has_opened_device = true;
    return device_open(&state->context, &state->parameters.options.device, &state->device, error);
}

static bool confirm_device(struct job_state *state, struct error *error)
{
    return device_confirm_start(&state->context, &state->parameters.options.device, &state->device,
                                error);
}

static bool estimate_stage(struct job_state *state, size_t index, struct error *error)
{
    const struct context *context = &state->context;
    const struct stage *stage = state->job.stages[index];
    AUTO_FREE char *yaml = settings_format_yaml(context->settings, stage->name);
    log_info(context, "%s: the parameters, with defaults as comments, are\n%s", stage->name, yaml);
    const void *unavailable_field;
    if (!expand_inputs(state, 0, index, &unavailable_field, error))
        return false;
    if (unavailable_field) {
        log_info(context, "%s: no estimate, since an earlier stage writes its input", stage->name);
    } else if (stage->estimate) {
        struct resource_estimate estimate = {};
        if (!stage->estimate(context, state->job.options[index], &estimate, error))
            return false;
        const int rank_count = comm_get_size(context->comm);
        log_info(context,
                 "%s: on %d rank%s, needs about %.3g GB of memory per rank, and writes about "
                 "%.3g GB",
                 stage->name, rank_count, rank_count > 1 ? "s" : "",
                 estimate.memory_per_rank * 1e-9, estimate.output_size * 1e-9);
    }
    return true;
}

/* Also expands the available inputs of later stages, which this one may read through
 * job_get_options. */
static bool resolve_stage_inputs(struct job_state *state, size_t index, struct error *error)
{
    const void *unavailable_field;
    for (size_t later = index + 1; later < state->job.stage_count; later++)
        if (!expand_inputs(state, index, later, &unavailable_field, error))
            return false;
    return expand_inputs(state, index, index, &unavailable_field, error) &&
           (!unavailable_field ||
            param_set_error(state->context.settings, unavailable_field, error,
                            "no earlier stage wrote this file; check the path"));
}

static bool run_stage_on_device(struct job_state *state, size_t index, bool is_resuming,
                                struct device *device, struct error *error)
{
    const struct job *job = &state->job;
    const struct stage *stage = job->stages[index];
    struct context context = state->context;
    context.device = device;
    const char *dependency_key =
        stage->get_dependency_key ? stage->get_dependency_key(job->options[index], job) : nullptr;
    AUTO_CLEANUP(file_versions_free)
    struct file_versions inputs = paths_read_input_versions(&context, stage->name);
    const struct provenance provenance = {
        .inputs = &inputs,
        .section = stage->name,
        .seed = (int64_t)job->seed,
        .fingerprint = paths_compute_fingerprint(&context, stage->name, dependency_key),
        .is_resuming = is_resuming,
        .device_name = device_get_name(context.device),
    };
    context.provenance = &provenance;
    if (is_resuming && stage->commits_outputs_together && !resume_recover_commit(&context, error))
        return false;
    if (is_resuming && resume_is_finished(&context)) {
        log_info(&context, "%s: finished already", stage->name);
        resume_remove_stale_files(&context);
        return true;
    }
    const struct string_list remaining = {job->stage_count - index, state->section_names + index};
    if (is_resuming && !resume_check_checkpoints(&context, &remaining, error))
        return false;
    resume_remove_completion_marker(&context);

    const double start_time = clock_get_seconds();
    set_sigterm_deferral(&context, stage);
    if (stage->has_checkpoints)
        stop_monitor_begin_loading(&context);
    const bool is_complete = stage->run(&context, job->options[index], job, error);
    stop_monitor_end_loading(&context);
    if (!is_complete || !device_end_stage(&context, stage->name, error))
        return false;
    double peak_bytes = (double)memory_get_peak_usage();
    comm_allreduce_max_array(context.comm, &peak_bytes, 1);
    log_info(&context, "%s: done in %.2f s, with at most %.0f MB a rank", stage->name,
             clock_get_seconds() - start_time, peak_bytes * 1e-6);

    if (index + 1 == job->stage_count)
        return true;
    if (!resume_write_completion_marker(&context, error))
        return false;
    stop_monitor_record_progress(&context);
    AUTO_FREE char *reason = stop_monitor_get_reason(&context, 0);
    return !reason ||
           error_set_checkpoint(error, "stopped before %s, because %s; continue with --resume",
                                state->section_names[index + 1], reason);
}

static bool run_stage(struct job_state *state, size_t index, bool is_resuming, struct error *error)
{
    if (!resolve_stage_inputs(state, index, error))
        return false;
    const bool is_gpu_preferred =
        stage_prefers_gpu(&state->context, state->job.stages[index], state->job.options[index],
                          state->parameters.options.device);
    /* Checkpoints and outputs record their device, so --resume must know it before it reads them.
     */
    if (is_gpu_preferred &&
        !(open_device(state, error) && (!is_resuming || confirm_device(state, error))))
        return false;
    if (is_gpu_preferred && state->device) {
        /* CUDA starts while the stage loads its models. If it fails to, the stage is repeated. */
        struct error stage_error = {};
        if (run_stage_on_device(state, index, is_resuming, state->device, &stage_error))
            return true;
        if (stage_error.status == STATUS_FAILED && !confirm_device(state, error))
            return false;
        if (state->device)
            return error_merge(error, &stage_error);
    }
    return run_stage_on_device(state, index, is_resuming, nullptr, error);
}

bool job_run_command(const struct context *caller_context, const struct job_command *command,
                     struct error *error)
{
    AUTO_CLEANUP(job_state_free) struct job_state state = {.context = *caller_context};
    struct context *context = &state.context;
    const struct job_options *options = &state.parameters.options;
    context->settings = &state.parameters.settings;
    if (!parameter_file_read(context, &state.parameters, command->parameter_path,
                             &command->overrides, error) ||
        !select_stages(&state, command, error) || !job_options_select_isa(context, options, error))
        return false;
    if (context->stop_monitor) {
        context->stop_monitor->stop_file = options->stop.file;
        context->stop_monitor->wall_time = options->stop.wall_time;
        context->stop_monitor->checkpoint_interval = options->stop.checkpoint_interval;
    }
    set_sigterm_deferral(context, state.job.stages[0]);
    context->thread_count = affinity_choose_thread_count(context, command->thread_count);
    if (!check_stages(&state, command->parameter_path, error))
        return false;

    const int rank_count = comm_get_size(context->comm);
    log_info(context, "galmap %s (%s): %d rank%s of %d thread%s, %s", version_number,
             version_revision, rank_count, rank_count > 1 ? "s" : "", context->thread_count,
             context->thread_count > 1 ? "s" : "", isa_get_name(context->isa));
    if (options->device == DEVICE_GPU &&
        !(open_device(&state, error) && (!command->is_dry_run || confirm_device(&state, error))))
        return false;
    for (size_t i = 0; i < state.job.stage_count; i++)
        if (command->is_dry_run ? !estimate_stage(&state, i, error)
                                : !run_stage(&state, i, command->is_resuming, error))
            return false;
    if (command->is_dry_run)
        log_info(context, "dry run: all checks passed, and nothing was written");
    return true;
}
