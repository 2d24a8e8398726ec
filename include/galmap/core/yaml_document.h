/* A YAML document as a tree with source locations. Its nodes belong to a memory pool. */
#pragma once

#include <stddef.h>

#include "galmap/core/error.h"
#include "galmap/core/memory.h"

enum yaml_kind {
    YAML_KIND_EMPTY,
    YAML_KIND_SCALAR,
    YAML_KIND_LIST,
    YAML_KIND_MAPPING,
};

struct yaml_value {
    enum yaml_kind kind;
    const char *location; /* "FILE:LINE" */
    const char *text;     /* of a scalar */
    size_t entry_count;
    struct yaml_entry *entries;
    size_t expanded_node_count; /* of this subtree, with aliases expanded */
};

struct yaml_entry {
    const struct yaml_value *key; /* nullptr in a list */
    const struct yaml_value *value;
};

/* Locations are "SOURCE:LINE" if `is_file`, else `source` alone. Returns nullptr on failure. */
const struct yaml_value *yaml_parse_text(struct memory_pool *pool, const char *text, size_t size,
                                         const char *source, bool is_file, struct error *error);

/* Returns a copy of `root` with `value` at `path`, such as "section.key", or nullptr on failure. */
const struct yaml_value *yaml_set_value(struct memory_pool *pool, const struct yaml_value *root,
                                        const char *path, const struct yaml_value *value,
                                        struct error *error);

/* Returns a copy of `root` with "section.key=value" applied, or nullptr on failure. */
const struct yaml_value *yaml_apply_override(struct memory_pool *pool,
                                             const struct yaml_value *root, const char *assignment,
                                             struct error *error);

/* Returns nullptr if the mapping has no such key. */
const struct yaml_entry *yaml_find_entry(const struct yaml_value *mapping, const char *key);

/* Appends `value` to *text as one line of YAML. */
void yaml_append_value(char **text, const struct yaml_value *value);
