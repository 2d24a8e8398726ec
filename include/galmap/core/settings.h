/* A parameter file, parsed against the parameter schema. */
#pragma once

#include "galmap/core/params.h"
#include "galmap/core/yaml_document.h"

/* One key of the schema, specified or not. A block immediately precedes its keys. */
struct setting {
    const struct param *param;
    void *field;
    size_t size;
    const char *key;                /* "train.halos.path" */
    const char *name;               /* the last component of `key`; nullptr for a list item */
    int depth;                      /* 0 at the top level */
    const char *location;           /* "FILE:LINE", of its block if it is not specified */
    const struct yaml_value *value; /* specified or default, else nullptr */
    bool is_specified;
    bool is_missing; /* required, and absent from a block that is in use */
};

/* Initialise with {}. */
struct settings {
    struct memory_pool pool; /* owns the document and all parsed values */
    const struct param_block *root_block;
    struct setting *items;
    size_t count;
};

/* Fills `values`, the struct of `root_block`. Missing keys are only marked, because a section that
 * does not run may be incomplete. */
bool settings_parse_document(struct settings *settings, const struct param_block *root_block,
                             void *values, const struct yaml_value *document, struct error *error);

void settings_free(struct settings *settings);

/* Iterates over the top-level settings and those of `section`, which may be nullptr:
 *
 *     for (const struct setting *s = nullptr; (s = settings_get_next(settings, section, s));)
 */
const struct setting *settings_get_next(const struct settings *settings, const char *section,
                                        const struct setting *previous);

/* Whether it contains other settings. */
bool setting_is_block(const struct setting *setting);

/* Returns a parameter file that repeats `section`, with the defaults as comments. The caller frees
 * it. */
char *settings_format_yaml(const struct settings *settings, const char *section);
