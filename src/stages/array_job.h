/* The parameters of one stage whose input is context->memory_table, on a single rank. */
#pragma once

#include "parameter_file.h"

struct array_stage {
    const struct stage *stage;
    const char *input_key; /* the block that describes the input, such as "halos" */
    const char *base_yaml; /* a parameter file with the required keys that concern files */
    const char *const *excluded_keys; /* those that need files; ends with nullptr */
};

/* Initialise with {}. It must not be moved. */
struct array_job {
    struct context context;
    struct parameter_file parameters;
    const struct stage *stage;
    void *options; /* of the stage */
};

/* `options_yaml` is one mapping with keys of the top level, of the stage's section and of its input
 * block. The caller frees `job`, also on failure. */
bool array_job_parse_options(struct array_job *job, const struct context *context,
                             const struct array_stage *definition, const char *options_yaml,
                             struct error *error);

/* Sets job->context for one call. *device is the caller's GPU, which is opened on first use. */
bool array_job_begin_call(struct array_job *job, const struct context *context,
                          struct device **device, struct error *error);

void array_job_free(struct array_job *job);
