#include "stage.h"

#include "galmap/parallel/comm.h"
#include "paths.h"

/* Starting CUDA takes about as long as a node's cores need for this much of one core's work. */
constexpr double MIN_GPU_JOB_SECONDS = 20;
constexpr double TYPICAL_SECONDS_PER_INPUT_BYTE = 1e-8;

bool stage_check_options(const struct context *context, const struct stage *stage,
                         const void *options, struct error *error)
{
    for (const struct setting *s = nullptr;
         (s = settings_get_next(context->settings, stage->name, s));)
        if (s->is_missing)
            return error_set(error, "%s: %s is missing; add it (%s)", s->location, s->key,
                             s->param->help);
    return !stage->check || stage->check(context, options, error);
}

/* The devices round differently, so the choice must not depend on the ranks or threads. */
bool stage_prefers_gpu(const struct context *context, const struct stage *stage,
                       const void *options, enum device_choice choice)
{
    if (!stage->has_gpu_kernels || choice != DEVICE_AUTO)
        return stage->has_gpu_kernels && choice == DEVICE_GPU;
    double seconds = 0;
    if (comm_is_root(context->comm)) {
        seconds = TYPICAL_SECONDS_PER_INPUT_BYTE * paths_get_input_size(context, stage->name);
        if (stage->estimate_extra_seconds)
            seconds += stage->estimate_extra_seconds(context, options);
    }
    comm_broadcast(context->comm, &seconds, sizeof seconds);
    return seconds >= MIN_GPU_JOB_SECONDS;
}
