/* A stage is one section of the parameter file, and the work that it describes. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/params.h"
#include "galmap/device/device.h"

constexpr int MAX_STAGES = 16;

struct stage;

/* The stages that one command runs, in order, with their parsed options. */
struct job {
    uint64_t seed;
    size_t stage_count;
    const struct stage *stages[MAX_STAGES];
    const void *options[MAX_STAGES];
};

/* In bytes. */
struct resource_estimate {
    double memory_per_rank, output_size;
};

/* The functions are collective, and `options` is the struct of `block`. */
struct stage {
    const char *name;
    const char *summary;
    const struct param_block *block;
    /* Optional. Rejects contradictory parameters before any stage starts; opens no file. */
    bool (*check)(const struct context *context, const void *options, struct error *error);
    /* Optional. Checks the headers of the inputs that the earlier `pending` stages will not write,
     * so that a misnamed column is rejected before they run. */
    bool (*check_headers)(const struct context *context, const void *options,
                          const struct string_list *pending, struct error *error);
    /* Optional, for --dry-run if the inputs exist. Opens and checks them, within seconds. */
    bool (*estimate)(const struct context *context, const void *options,
                     struct resource_estimate *estimate, struct error *error);
    /* Optional. The block of another section that the result depends on in this job, or nullptr. */
    const char *(*get_dependency_key)(const void *options, const struct job *job);
    /* Optional, and local. A rough estimate of one core's time, in addition to a typical cost for
     * each byte of input, from which `device: auto` decides whether to start CUDA. */
    double (*estimate_extra_seconds)(const struct context *context, const void *options);
    bool (*run)(const struct context *context, const void *options, const struct job *job,
                struct error *error);
    bool has_checkpoints; /* SIGTERM then requests a stop instead of terminating the process */
    bool commits_outputs_together; /* with one call of hdf5_writer_commit_all */
    bool has_gpu_kernels;
};

extern const struct stage mock_stage, features_stage, train_stage, paint_stage, clustering_stage,
    lightcone_stage, library_stage, som_stage, observe_stage, calibrate_stage, fit_stage,
    export_stage;

/* Collective. Rejects missing keys, and calls stage->check. */
bool stage_check_options(const struct context *context, const struct stage *stage,
                         const void *options, struct error *error);

/* Collective. Whether the stage should use a GPU if there is one. */
bool stage_prefers_gpu(const struct context *context, const struct stage *stage,
                       const void *options, enum device_choice choice);

/* The options of `stage` if the job runs it, else nullptr. The globs of its inputs that already
 * exist are expanded. */
static inline const void *job_get_options(const struct job *job, const struct stage *stage)
{
    for (size_t i = 0; i < job->stage_count; i++)
        if (job->stages[i] == stage)
            return job->options[i];
    return nullptr;
}
