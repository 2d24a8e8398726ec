/* The parameter file: top-level keys, and one section for each stage. */
#pragma once

#include "galmap/core/settings.h"
#include "galmap/device/device.h"
#include "stage.h"

/* In execution order; ends with nullptr. */
extern const struct stage *const all_stages[];

struct stop_options {
    double wall_time, checkpoint_interval;
    const char *file;
};

constexpr int SIMD_AUTO = 0;

struct job_options {
    int64_t seed;
    enum device_choice device;
    int simd; /* SIMD_AUTO, or 1 + an enum isa */
    struct stop_options stop;
    const void *sections[MAX_STAGES]; /* as in all_stages; nullptr if absent from the file */
};

/* The keys that belong to no stage. */
extern const struct param_block job_options_block;

/* Collective. Sets context->isa. */
bool job_options_select_isa(struct context *context, const struct job_options *options,
                            struct error *error);

/* Initialise with {}. It must not be moved, because `settings` points into it. */
struct parameter_file {
    struct settings settings;
    struct job_options options;
};

/* Collective. The root reads `path`; every rank applies `overrides` and parses the result. */
bool parameter_file_read(const struct context *context, struct parameter_file *file,
                         const char *path, const struct string_list *overrides,
                         struct error *error);

/* Local. The nodes of `document` must belong to file->settings.pool. */
bool parameter_file_parse_document(struct parameter_file *file, const struct yaml_value *document,
                                   struct error *error);

void parameter_file_free(struct parameter_file *file);
