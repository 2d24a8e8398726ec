/* What every output records about the stage that wrote it. */
#pragma once

#include <stdint.h>

#include "galmap/core/context.h"
#include "galmap/io/file_versions.h"

/* context->provenance, for the running stage. The strings are borrowed. */
struct provenance {
    const char *section; /* The stage's section of the parameter file. */
    int64_t seed;
    int64_t fingerprint;     /* A hash of the build, the parameters and the input files. */
    bool is_resuming;        /* Continue from a checkpoint that has this fingerprint. */
    const char *device_name; /* Written to /Code/Device. */
    const struct file_versions *inputs; /* Those of the fingerprint, on the root; optional. */
};

/* Collective. Whether `path` is a complete output, or a checkpoint, with the context's fingerprint.
 */
bool provenance_matches_output(const struct context *context, const char *path);
bool provenance_matches_checkpoint(const struct context *context, const char *path);

/* The path of an output's checkpoint. The caller frees it. */
char *provenance_get_checkpoint_path(const char *output_path);
