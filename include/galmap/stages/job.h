/* Execution of the stages in a parameter file. */
#pragma once

#include "galmap/core/arrays.h"
#include "galmap/core/context.h"
#include "galmap/core/error.h"

struct stage;

struct job_command {
    const struct stage *stage; /* nullptr runs every stage that has a section */
    const char *parameter_path;
    struct string_list overrides; /* "section.key=value" */
    int thread_count;             /* 0 chooses it from the CPU affinity */
    bool is_dry_run, is_resuming;
};

/* Sets *stage to the stage called `name`, or to nullptr for "run". */
bool job_find_stage(const char *name, const struct stage **stage, struct error *error);

/* Collective. Uses the comm, log, stop_monitor and temporary_files of `caller_context`; the command
 * and the parameter file determine the other fields. */
bool job_run_command(const struct context *caller_context, const struct job_command *command,
                     struct error *error);
